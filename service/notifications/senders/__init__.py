"""One sender for each channel kind."""
