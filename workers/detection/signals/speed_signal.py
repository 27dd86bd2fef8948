"""Recent speed as evidence for a class that ends with a person lying down. A fall is faster than lying down to rest."""

from collections import deque
from collections.abc import Iterable

import numpy as np

from schemas.graphs import Graph
from workers.detection.observations import Observation
from workers.detection.signals.protocol import SignalOutput

WINDOW_S = 3.0
SPEED_RANGE = (0.25, 0.55)
"""In heights of the largest motion crop per second, so that it depends less on the distance from the camera."""
EVIDENCE_RANGE = (-1.0, 1.0)


class SpeedSignal:
    def __init__(self, graphs: Iterable[Graph]) -> None:
        self._applies = np.array([graph.precondition == "lying_person" and graph.motion > 0 for graph in graphs], bool)
        self.is_candidate = np.zeros_like(self._applies)
        """A candidate keeps its highest speed, since a person who has fallen stops moving."""
        self._peak_speeds = np.zeros(len(self._applies), np.float32)
        self._recent: deque[tuple[float, float, float]] = deque()
        """Time, speed and crop height."""

    def update(self, observation: Observation) -> SignalOutput:
        if not self._applies.any():
            return SignalOutput()
        _, top, _, bottom = observation.crop_box or (0, 0, 0, 0)
        self._recent.append((observation.t, max(observation.motion.speeds), bottom - top))
        while observation.t - self._recent[0][0] > WINDOW_S:
            self._recent.popleft()
        _, speed, height = map(max, zip(*self._recent, strict=True))
        self._peak_speeds = np.maximum(self._peak_speeds * self.is_candidate, speed / (height or 1))
        evidence = np.interp(self._peak_speeds, SPEED_RANGE, EVIDENCE_RANGE).astype(np.float32)
        return SignalOutput(evidence * self._applies)
