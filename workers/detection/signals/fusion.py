"""Combines a stream's signals into smoothed log-odds."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from schemas.base import Float32Array
from workers.detection.observations import Observation
from workers.detection.signals.protocol import Signal

SMOOTHING_TIME_CONSTANT_S = 0.15
OPERATIONS: dict[str, Callable[..., Any]] = {"add": np.add, "max": np.maximum, "replace": lambda _, value: value}


def combine_signals(signals: Sequence[Signal], observation: Observation, class_count: int) -> Float32Array:
    """Update the signals and apply them in order."""
    fused = np.zeros(class_count, np.float32)
    for signal in signals:
        log_odds, operation, indices, ceiling, floor = signal.update(observation)
        fused[indices] = np.clip(OPERATIONS[operation](fused[indices], log_odds), floor, ceiling)
    return fused


class ScoreFusion:
    def __init__(self, signals: Sequence[Signal], class_count: int) -> None:
        self._signals = signals
        self._smoothed: Float32Array = np.zeros(class_count, np.float32)
        self._previous_t = -math.inf

    def update(self, observation: Observation) -> Float32Array:
        """Return the exponentially smoothed log-odds, (classes,)."""
        fused = combine_signals(self._signals, observation, len(self._smoothed))
        decay = math.exp((self._previous_t - observation.t) / SMOOTHING_TIME_CONSTANT_S)
        self._smoothed = fused + (self._smoothed - fused) * decay
        self._previous_t = observation.t
        return self._smoothed
