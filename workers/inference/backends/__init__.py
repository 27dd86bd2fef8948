"""Encoder back ends."""
