"""Rules on tracked objects. They are discrete: each opens and closes its own incidents."""
