"""Matches detections to tracks with Norfair, which is configured for long and irregular intervals.

An object can move further than its own width between searches, so the cost is a likelihood under its Kalman filter,
and not an IoU. Variances are in units of the object's size squared.
"""

import sys
from collections.abc import Sequence
from typing import cast

import norfair
import numpy as np
from norfair.kalman_filter import KalmanFilter
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment

from workers.tracking.geometry import get_centre
from workers.tracking.track import scale_box
from workers.types import DetectedObject

CLASS_GROUPS = {
    **dict.fromkeys(["car", "truck", "bus"], "vehicle"),
    **dict.fromkeys(["bicycle", "motorcycle"], "two-wheeler"),
    **dict.fromkeys(["backpack", "handbag", "suitcase"], "bag"),
    **dict.fromkeys(["bird", "cat", "dog", "horse", "sheep", "cow", "bear"], "animal"),
}
"""Detectors confuse the classes of one group, so a track can change between them."""
MEASUREMENT_VARIANCE = 0.1**2
ACCELERATION_VARIANCE = 0.4**2
INITIAL_SPEED_VARIANCE = 1.0**2
FAST_INITIAL_SPEED_VARIANCE = 3.0**2
FAST_GROUPS = frozenset({"vehicle", "two-wheeler"})
LOG_SIDE_DEVIATIONS = np.array([0.4, 0.2])
"""The standard deviation of the change in a box's log width and log height."""
MAX_SHAPE_COST = 4.0
"""A box changes shape abruptly when a person falls or is partly occluded."""
SCORE_COST = 6.0
MAX_COST = 10.0
MAX_PREDICTION_S = 1.5


class Associator(norfair.Tracker):
    """Its tracked objects never expire: the caller removes them from `tracked_objects`."""

    def __init__(self) -> None:
        filter_factory = norfair.FilterPyKalmanFilterFactory(R=MEASUREMENT_VARIANCE)
        super().__init__("euclidean", MAX_COST, sys.maxsize, 0, filter_factory=filter_factory, past_detections_length=0)
        self.distance_function = _LikelihoodDistance()

    def associate_objects(self, objects: Sequence[DetectedObject], aspect_ratio: float) -> None:
        """Match or create a tracked object for each of `objects`, which becomes its `last_detection.data`."""
        detections = []
        for each in objects:
            box, group = scale_box(each.box, aspect_ratio), CLASS_GROUPS.get(each.label, each.label)
            sides = np.maximum(np.subtract(box[2:], box[:2]), 1e-3)
            detections.append(norfair.Detection(np.array([get_centre(box)]), data=each, label=group, embedding=sides))
        self.update(detections)
        for tracked in self.tracked_objects:
            tracked.hit_counter = 1
            if tracked.age == 0:
                speed = FAST_INITIAL_SPEED_VARIANCE if tracked.label in FAST_GROUPS else INITIAL_SPEED_VARIANCE
                _get_filter(tracked).P = np.diag(np.repeat([MEASUREMENT_VARIANCE, speed], 2))

    def match_dets_and_objs(self, costs: NDArray[np.float64], max_cost: float) -> tuple[list[int], list[int]]:
        """Minimize the total cost. Norfair's greedy matching swaps objects that move side by side."""
        rows, columns = linear_sum_assignment(np.minimum(costs, max_cost))
        is_match = costs[rows, columns] < max_cost
        return rows[is_match].tolist(), columns[is_match].tolist()


def set_interval(tracked: norfair.TrackedObject, interval_s: float) -> None:
    """Set the time by which the next update advances the filter of `tracked`."""
    _get_filter(tracked).F = np.kron([[1, interval_s], [0, 1]], np.eye(2))
    noise = [[interval_s**3 / 3, interval_s**2 / 2], [interval_s**2 / 2, interval_s]]
    _get_filter(tracked).Q = ACCELERATION_VARIANCE * np.kron(noise, np.eye(2))


def stop_filter(tracked: norfair.TrackedObject) -> None:
    """Predict that `tracked` stays at its last detection, from which it may start to move in any direction."""
    tracked.filter.x[:, 0] = [*tracked.last_detection.points[0], 0, 0]
    _get_filter(tracked).P = np.diag(np.repeat([MEASUREMENT_VARIANCE, INITIAL_SPEED_VARIANCE / 4], 2))


def _get_filter(tracked: norfair.TrackedObject) -> KalmanFilter:
    return cast(KalmanFilter, tracked.filter)


class _LikelihoodDistance(norfair.Distance):
    def get_distances(
        self,
        objects: Sequence[norfair.TrackedObject],
        candidates: Sequence[norfair.Detection],  # type: ignore[override]
    ) -> NDArray[np.float64]:
        """Return the negative log-likelihoods, (candidates, objects)."""
        if not objects:
            return np.empty((len(candidates), 0))
        sides = np.array([each.embedding for each in candidates])[:, None]
        tracked_sides = np.array([each.last_detection.embedding for each in objects])
        offsets = np.array([each.points for each in candidates]) - np.array([each.estimate[0] for each in objects])
        variances = np.array([_get_filter(each).P[0, 0] for each in objects]) + MEASUREMENT_VARIANCE
        squared_distances = (offsets**2).sum(axis=2) / np.maximum(sides, tracked_sides).max(axis=2) ** 2
        costs = squared_distances / (2 * variances) + np.log(variances / MEASUREMENT_VARIANCE)
        log_ratios = np.log(sides / tracked_sides)
        costs += np.minimum(((log_ratios / LOG_SIDE_DEVIATIONS) ** 2).sum(axis=2) / 2, MAX_SHAPE_COST)
        costs += log_ratios.sum(axis=2) ** 2 / 2  # A fall keeps the box's area, and another object does not.
        costs += SCORE_COST * np.array([[1 - each.data.score] for each in candidates])
        is_same_group = np.array([[each.label] for each in candidates]) == [each.label for each in objects]
        return np.where(is_same_group, costs, MAX_COST)
