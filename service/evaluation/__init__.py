"""Labelled video datasets, and the detection metrics computed on them."""
