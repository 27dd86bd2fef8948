"""The watch worker."""
