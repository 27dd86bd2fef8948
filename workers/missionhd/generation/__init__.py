"""Graph generation for phrases that the library lacks."""
