"""Tracks one stream's objects through searches that cover only part of the frame."""

from functools import cached_property
from itertools import count

import numpy as np
lazy from norfair import TrackedObject

from workers.tracking.geometry import contains_point, get_centre
from workers.tracking.track import MIN_STRONG_SCORE, MISS_TIMEOUT_S, Track
from workers.types import DetectedObject, ObjectDetections
lazy from workers.tracking.association import CLASS_GROUPS, MAX_PREDICTION_S, Associator, set_interval, stop_filter

MIN_SCORE = 0.3
MAX_COVERED_FRACTION = 0.4
MIN_DISTINCT_SCORE = 0.98
"""A detection with this score is a separate object, even if it is partly behind another."""
MAX_CONFIRMATION_DELAY_S = 1.5
"""A longer wait for the next search means a slow camera or an overloaded detector."""


class ObjectTracker:
    def __init__(self) -> None:
        self.covered_since_s: dict[str, float] = {}
        """By class: the time of the first search of the whole frame. Until then, an object may be undetected."""
        self.last_search_s = 0.0
        self._tracks: dict[TrackedObject, Track] = {}
        self._track_ids = count(1)

    @cached_property
    def _associator(self) -> Associator:
        """Created at first use, because Norfair is slow to import and most streams have no object rule."""
        return Associator()

    @property
    def tracks(self) -> list[Track]:
        return list(self._tracks.values())

    def update(self, t: float, detections: ObjectDetections | None, classes: frozenset[str]) -> None:
        """Advance to `t`. `classes` are those that the detector is reporting; tracks of other classes end."""
        self.covered_since_s = {name: since_s for name, since_s in self.covered_since_s.items() if name in classes}
        self._tracks = {
            key: track for key, track in self._tracks.items() if track.label in classes and not track.is_expired(t)
        }
        if detections is None:
            if t - self.last_search_s > MAX_CONFIRMATION_DELAY_S:
                for track in self._tracks.values():
                    track.accept_detection()
            return
        self._associator.tracked_objects = [each for each in self._associator.tracked_objects if each in self._tracks]
        self._add_detections(t, detections)
        self.last_search_s = t
        if (0, 0, 1, 1) in detections.searched_boxes:
            self.covered_since_s = dict.fromkeys(classes, t) | self.covered_since_s

    def _add_detections(self, t: float, detections: ObjectDetections) -> None:
        searched_objects = set()
        for tracked in self._associator.tracked_objects:
            track = self._tracks[tracked]
            if any(contains_point(box, get_centre(track.box)) for box in detections.searched_boxes):
                searched_objects.add(tracked)
            is_unmoved = tracked not in searched_objects and track.is_visible
            if is_unmoved or t - track.last_seen_s > MISS_TIMEOUT_S:
                stop_filter(tracked)
            set_interval(tracked, 0 if is_unmoved else min(t - self.last_search_s, MAX_PREDICTION_S))
        objects = _remove_duplicates([each for each in detections.objects if each.score >= MIN_SCORE])
        self._associator.associate_objects(objects, detections.aspect_ratio)
        for tracked in self._associator.tracked_objects:
            detection = tracked.last_detection.data
            if tracked not in self._tracks:
                if detection.score >= MIN_STRONG_SCORE:
                    self._tracks[tracked] = Track(next(self._track_ids), detection, t, detections.aspect_ratio)
            elif tracked.last_detection.age == tracked.age:
                self._tracks[tracked].add_detection(detection, t)
            elif tracked in searched_objects:
                track = self._tracks[tracked]
                track.add_miss(t, any(contains_point(each.box, get_centre(track.box)) for each in objects))


def _remove_duplicates(objects: list[DetectedObject]) -> list[DetectedObject]:
    """Remove each box that stronger ones of its class group largely cover, such as a box between two people."""
    kept: list[DetectedObject] = []
    for each in sorted(objects, key=lambda each: -each.score):
        group = CLASS_GROUPS.get(each.label, each.label)
        boxes = np.reshape(
            [other.box for other in kept if CLASS_GROUPS.get(other.label, other.label) == group], (-1, 4)
        )
        sides = np.minimum(boxes[:, 2:], each.box[2:]) - np.maximum(boxes[:, :2], each.box[:2])
        area = np.prod(np.subtract(each.box[2:], each.box[:2]))
        if each.score >= MIN_DISTINCT_SCORE or sides.clip(0).prod(axis=1).sum() <= MAX_COVERED_FRACTION * area:
            kept.append(each)
    return kept
