"""Evidence, in log-odds, from whether the objects that a class implies are present.

The detector loses people who lie down or overlap, so a miss lowers a score and never vetoes it.
"""

from collections.abc import Callable
from itertools import combinations, product

from schemas.graphs import Precondition
from workers.tracking.geometry import compute_gap, compute_iou
from workers.tracking.track import scale_box
from workers.types import Box, ObjectDetections

MIN_SCORE = 0.5
PEOPLE = frozenset({"person"})
VEHICLES = frozenset({"car", "truck", "bus", "motorcycle", "bicycle"})
MISSING_OBJECT_EVIDENCE = -1.0
APART_EVIDENCE = -0.5
LYING_EVIDENCE = 1.5
NOT_LYING_EVIDENCE = -0.5
MIN_LYING_ASPECT = 1.3
MAX_UPRIGHT_ASPECT = 0.8
"""A person's box, as its width divided by its height in pixels."""
MOVING_VEHICLE_EVIDENCE = -2.0
MIN_STOPPED_IOU = 0.7

type Check = Callable[[ObjectDetections, ObjectDetections | None], float]
"""Takes the detections, and those of the candidate's previous verification."""


def _check_person(current: ObjectDetections, _: ObjectDetections | None) -> float:
    return 0.0 if _select_boxes(current, PEOPLE) else MISSING_OBJECT_EVIDENCE


def _check_people_together(current: ObjectDetections, _: ObjectDetections | None) -> float:
    if not (boxes := _select_boxes(current, PEOPLE)):
        return MISSING_OBJECT_EVIDENCE
    within_reach = (
        compute_gap(first, second) <= max(first[3] - first[1], second[3] - second[1]) / 2
        for first, second in combinations(boxes, 2)
    )
    return 0.0 if any(within_reach) else APART_EVIDENCE


def _check_lying_person(current: ObjectDetections, _: ObjectDetections | None) -> float:
    aspects = [(right - left) / (bottom - top) for left, top, right, bottom in _select_boxes(current, PEOPLE)]
    if (aspect := max(aspects, default=0.0)) >= MIN_LYING_ASPECT:
        return LYING_EVIDENCE
    return NOT_LYING_EVIDENCE if aspect <= MAX_UPRIGHT_ASPECT else 0.0


def _check_stopped_vehicle(current: ObjectDetections, previous: ObjectDetections | None) -> float:
    if not (boxes := _select_boxes(current, VEHICLES)):
        return MISSING_OBJECT_EVIDENCE
    pairs = product(boxes, _select_boxes(previous, VEHICLES) if previous else [])
    return 0.0 if any(compute_iou(*pair) >= MIN_STOPPED_IOU for pair in pairs) else MOVING_VEHICLE_EVIDENCE


def _select_boxes(detections: ObjectDetections, labels: frozenset[str]) -> list[Box]:
    """Return the boxes in units of the frame's height, so that both axes have the same scale."""
    boxes = [each.box for each in detections.objects if each.label in labels and each.score >= MIN_SCORE]
    return [scale_box(box, detections.aspect_ratio) for box in boxes if box[3] > box[1]]


PRECONDITIONS: dict[Precondition, tuple[frozenset[str], Check]] = {
    "person": (PEOPLE, _check_person),
    "people_together": (PEOPLE, _check_people_together),
    "lying_person": (PEOPLE, _check_lying_person),
    "stopped_vehicle": (VEHICLES, _check_stopped_vehicle),
}
"""The detector classes and the check of each precondition."""
