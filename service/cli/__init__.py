"""The `watchword` command. Imports that only a command's body needs are lazy, so that `--help` is fast."""
