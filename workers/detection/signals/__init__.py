"""Signals, each of which turns an observation into evidence for classes."""
