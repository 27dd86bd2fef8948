"""The review worker."""
