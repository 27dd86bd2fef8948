"""`watchword serve`: the child processes and the private Redis."""
