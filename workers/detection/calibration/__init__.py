"""Per-camera models of normal footage."""
