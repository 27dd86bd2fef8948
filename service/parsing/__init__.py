"""Parsers for user-written input: definitions, camera lists and labels."""
