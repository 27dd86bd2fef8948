"""Packets to frames, with timestamps."""
