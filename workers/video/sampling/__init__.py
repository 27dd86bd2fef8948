"""Frames to samples: motion, crops and tamper detection."""
