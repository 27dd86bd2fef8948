"""Stillness as evidence against classes that involve motion. Motion is too common to be evidence for them."""

import math
from collections.abc import Iterable

import numpy as np

from schemas.graphs import Graph
from workers.detection.observations import Observation
from workers.detection.signals.protocol import SignalOutput

STILLNESS_PENALTY = 0.5
"""In log-odds. It falls linearly to zero as the moving share of the frame reaches `FULL_MOTION_SHARE`."""
FULL_MOTION_SHARE = 0.02
DECAY_TIME_CONSTANT_S = 1.5


class MotionSignal:
    def __init__(self, graphs: Iterable[Graph]) -> None:
        self._class_weights = np.array([graph.motion for graph in graphs], np.float32)
        self._motion_share = 0.0
        self._previous_t = -math.inf

    def update(self, observation: Observation) -> SignalOutput:
        decay = math.exp((self._previous_t - observation.t) / DECAY_TIME_CONSTANT_S)
        self._motion_share = max(observation.motion.moving_fraction, self._motion_share * decay)
        self._previous_t = observation.t
        penalty = STILLNESS_PENALTY * max(0.0, 1 - self._motion_share / FULL_MOTION_SHARE)
        return SignalOutput(self._class_weights * -penalty)
