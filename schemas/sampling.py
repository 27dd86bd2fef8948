"""The sample rate, and the intervals derived from it."""

SAMPLES_PER_S = 2
"""Full-frame samples per second of video. The detection constants were fitted at this rate."""
SAMPLE_INTERVAL_S = 1 / SAMPLES_PER_S
SLOTS_PER_S = 2 * SAMPLES_PER_S
"""Motion is measured once per slot. Even slots give full-frame samples, and odd slots give crops of any motion."""
SLOT_INTERVAL_S = 1 / SLOTS_PER_S
GAP_S = 5.0
"""Consecutive samples that are further apart than this have an unanalysed gap between them."""
