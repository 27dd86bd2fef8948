"""Maps stream time to the slots and sample intervals of `schemas.sampling`."""

import math

from schemas.sampling import SAMPLES_PER_S, SLOTS_PER_S


def get_slot_index(t: float) -> int:
    """Return the slot that contains `t`, with a tolerance for rounding. Only the first frame of a slot is sampled."""
    return math.floor(t * SLOTS_PER_S + 1e-3)


def get_sample_index(t: float) -> int:
    return get_slot_index(t) // (SLOTS_PER_S // SAMPLES_PER_S)
