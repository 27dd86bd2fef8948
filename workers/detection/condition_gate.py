"""Enforces the schedules and regions of the classes that are scored on the whole frame."""

import math
from datetime import datetime

import numpy as np
from numpy.typing import NDArray

from schemas.rules import Rules
from workers.detection.detection_model import DetectionModel
from workers.detection.observations import Observation
from workers.tracking.geometry import build_region, compute_overlap

MIN_REGION_OVERLAP = 0.25
"""The overlap at which the crop of the motion is in a region. A crop is a square with a margin, so it is not 0.5."""
REGION_HOLD_S = 3.0
"""Motion elsewhere disables a class this long after the last motion in its region. Stillness does not disable it."""


class ConditionGate:
    def __init__(self, model: DetectionModel, rules: Rules) -> None:
        self._conditions = [model.definitions.get_conditions(label) for label in model.labels]
        regions = {index: build_region(rules, each.region) for index, each in enumerate(self._conditions)}
        self._regions = {index: region for index, region in regions.items() if region is not None}
        self._last_inside_s = np.full(len(self._conditions), -math.inf)
        self._is_outside = np.zeros(len(self._conditions), np.bool_)

    def update(self, observation: Observation, wall_time: datetime | None) -> NDArray[np.bool_]:
        """Return whether each class's conditions hold, (classes,). Schedules are ignored if `wall_time` is None."""
        t, box = observation.t, observation.crop_box
        for index, region in self._regions.items() if box or observation.motion.moving_fraction else ():
            if box and compute_overlap(region, box) >= MIN_REGION_OVERLAP:
                self._last_inside_s[index] = t
            # Motion without a crop covers most of the frame.
            self._is_outside[index] = box is not None and t - self._last_inside_s[index] > REGION_HOLD_S
        is_scheduled = [each.is_scheduled(wall_time) for each in self._conditions]
        return np.array(is_scheduled, np.bool_) & ~self._is_outside
