"""Object tracking and geometry. It does no I/O and reads no clock."""
