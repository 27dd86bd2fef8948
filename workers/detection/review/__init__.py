"""Review windows, their schedule and their effect on scores."""
