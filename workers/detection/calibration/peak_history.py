"""The highest log-odds that one class has recently reached on one camera, and the shift that they imply."""

import math
from dataclasses import dataclass, field
from typing import Self

import numpy as np

HORIZON_S = 86_400.0
"""Peaks expire after this much watched time. The shift aims at one false incident in that time."""
MAX_PEAKS = 64
REFERENCE_RANK = 5
"""The shift follows the peak of this rank, so fewer events than this, real or false, do not raise it."""
MIN_PEAK_COUNT = 2
MIN_AGE_S = 300.0
"""Younger peaks are not used, so that the shift cannot follow an event that grows slowly, such as smoke."""
TAIL_SCALE = 0.25
"""In log-odds: raising a threshold by this much makes normal footage exceed it e times less often."""
MAX_SHIFT = 2.5
MIN_SHIFT = -0.75
TRUSTED_MOTION_S = 1800.0
"""A negative shift has its full weight after this much motion. An empty room says little about an occupied one."""


@dataclass
class PeakHistory:
    watched_s: float = 0.0
    motion_s: float = 0.0
    peaks: list[tuple[float, float]] = field(default_factory=list)
    """The log-odds of each peak and the `watched_s` at which it occurred, in descending order."""

    def add_block(self, peak: float, duration_s: float, motion_s: float) -> None:
        self.watched_s += duration_s
        self.motion_s += motion_s
        recent = [each for each in self.peaks if self.watched_s - each[1] < HORIZON_S]
        self.peaks = sorted([*recent, (peak, self.watched_s)], reverse=True)[:MAX_PEAKS]

    def compute_shift(self) -> float:
        """Extrapolate an exponential tail to the log-odds that this camera exceeds once in `HORIZON_S`."""
        end_s = max(self.watched_s - MIN_AGE_S, self.watched_s * 2 / 3)  # A new camera cannot wait that long.
        peaks = [peak for peak, time_s in self.peaks if time_s <= end_s][:REFERENCE_RANK]
        if len(peaks) < MIN_PEAK_COUNT:
            return 0.0
        level = peaks[-1] + TAIL_SCALE * math.log(len(peaks) * max(1.0, HORIZON_S / end_s))
        return min(max(level, MIN_SHIFT * min(1.0, self.motion_s / TRUSTED_MOTION_S)), MAX_SHIFT)

    def to_array(self) -> np.ndarray:
        return np.array([(self.watched_s, self.motion_s), *self.peaks], np.float64)

    @classmethod
    def from_array(cls, array: np.ndarray) -> Self:
        (watched_s, motion_s), *peaks = map(tuple, array.tolist())
        return cls(watched_s, motion_s, peaks)
