"""Decoding, sampling, motion and clips. Never imports torch."""
