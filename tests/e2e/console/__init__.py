"""A package, so that pytest closes the shared browser before it runs a test of another directory."""
