"""One stream's detection state, from scores to incidents. It does no I/O and reads no clock."""
