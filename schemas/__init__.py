"""Data contracts shared by all processes: models, settings, limits, errors and storage access."""
