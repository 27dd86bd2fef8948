"""The batch commands `scan`, `eval` and `learn`, which process files and need no Redis."""
