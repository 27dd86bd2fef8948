"""Graph refinement from labelled clips."""
