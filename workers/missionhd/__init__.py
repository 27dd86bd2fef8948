"""MissionHD: one reasoning graph per class, scored and refined in hyperdimensional space."""
