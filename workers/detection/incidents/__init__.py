"""Incident thresholds, state and explanations."""
