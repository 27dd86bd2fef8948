"""The watch and review workers: the only worker code that uses storage."""
