"""The gateway, the web console and the command line."""
