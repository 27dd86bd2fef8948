"""Plans the rectangles of a frame that the object detector searches, and the scale of each."""

import math
from collections.abc import Iterable, Sequence
from itertools import combinations
from typing import NamedTuple, Self

MIN_INPUT_AREA_PX = 448 * 336
"""DETR reports many false objects on smaller inputs."""
MAX_INPUT_AREA_PX = 640 * 480
OBJECT_SIDE_PX = 96
"""A region is downscaled until the longer side of its smallest object has this length."""
MIN_REGION_SIDE_PX = 288
"""In source pixels. It gives the detector context, and limits upscaling."""
MOTION_MARGIN = 0.4
OBJECT_MARGIN = 0.15
MAX_REGION_COUNT = 3
FULL_REGION_FRACTION = 0.6
"""A region that covers more of the watched area than this is extended to all of it."""


class Rectangle(NamedTuple):
    """In pixels of the source frame."""

    left: float
    top: float
    right: float
    bottom: float

    @property
    def width(self) -> float:
        return self.right - self.left

    @property
    def height(self) -> float:
        return self.bottom - self.top

    @property
    def area(self) -> float:
        return self.width * self.height

    @property
    def longer_side(self) -> float:
        return max(self.width, self.height)

    @property
    def centre(self) -> tuple[float, float]:
        return (self.left + self.right) / 2, (self.top + self.bottom) / 2

    @classmethod
    def from_rectangles(cls, rectangles: Iterable[Self]) -> Self:
        lefts, tops, rights, bottoms = zip(*rectangles, strict=True)
        return cls(min(lefts), min(tops), max(rights), max(bottoms))

    def compute_overlap(self, other: Self) -> float:
        width = min(self.right, other.right) - max(self.left, other.left)
        height = min(self.bottom, other.bottom) - max(self.top, other.top)
        return max(width, 0) * max(height, 0)

    def resize_within(self, width: float, height: float, bounds: Self) -> Rectangle:
        """Return a rectangle of this size, in whole pixels, with the nearest centre that keeps it inside `bounds`."""
        width, height = min(width, bounds.width), min(height, bounds.height)
        left = min(max(self.centre[0] - width / 2, bounds.left), bounds.right - width)
        top = min(max(self.centre[1] - height / 2, bounds.top), bounds.bottom - height)
        return Rectangle(round(left), round(top), round(left + width), round(top + height))

    def add_margin(self, fraction: float, bounds: Self, min_side: float = 0) -> Rectangle:
        margin = 2 * fraction * self.longer_side
        return self.resize_within(max(self.width + margin, min_side), max(self.height + margin, min_side), bounds)


class SearchRegion(NamedTuple):
    rectangle: Rectangle
    scale: float
    """Detector input pixels per source pixel."""


def create_region(rectangle: Rectangle, scale: float = 1.0) -> SearchRegion:
    """Limit `scale` to the input sizes at which the detector is both reliable and fast."""
    input_area = min(max(rectangle.area * scale**2, MIN_INPUT_AREA_PX), MAX_INPUT_AREA_PX)
    return SearchRegion(rectangle, math.sqrt(input_area / rectangle.area))


def plan_regions(targets: Sequence[Rectangle], objects: Sequence[Rectangle], bounds: Rectangle) -> list[SearchRegion]:
    """Return disjoint regions that contain `targets`, and cut none of the known `objects`."""
    if not targets:
        return []
    subjects = [*objects, *(target for target in targets if not any(map(target.compute_overlap, objects)))]

    def compute_scale(rectangle: Rectangle) -> float:
        sides = [subject.longer_side for subject in subjects if subject.compute_overlap(rectangle)]
        return OBJECT_SIDE_PX / max(min(sides, default=0), OBJECT_SIDE_PX)

    padded_objects = [each.add_margin(OBJECT_MARGIN, bounds) for each in objects]
    padded_targets = [target.add_margin(MOTION_MARGIN, bounds, MIN_REGION_SIDE_PX) for target in targets]
    union = _grow_rectangle(Rectangle.from_rectangles(padded_targets), padded_objects, bounds)
    rectangles = [union]
    if union.area * compute_scale(union) ** 2 > 2 * MAX_INPUT_AREA_PX:  # One input would lose too much resolution.
        rectangles = _merge_rectangles(padded_targets, padded_objects, bounds)
    return [create_region(rectangle, compute_scale(rectangle)) for rectangle in rectangles]


def _grow_rectangle(rectangle: Rectangle, objects: Sequence[Rectangle], bounds: Rectangle) -> Rectangle:
    while (grown := Rectangle.from_rectangles([rectangle, *filter(rectangle.compute_overlap, objects)])) != rectangle:
        rectangle = grown
    return bounds if rectangle.area > FULL_REGION_FRACTION * bounds.area else rectangle


def _merge_rectangles(targets: list[Rectangle], objects: Sequence[Rectangle], bounds: Rectangle) -> list[Rectangle]:
    merged: list[Rectangle] = []
    pending = list(targets)
    while pending:
        rectangle = _grow_rectangle(pending.pop(), objects, bounds)
        merged.append(rectangle)
        group = list(filter(rectangle.compute_overlap, merged))
        if len(group) < 2 and len(merged) > MAX_REGION_COUNT:
            group = list(min(combinations(merged, 2), key=lambda pair: Rectangle.from_rectangles(pair).area))
        if len(group) > 1:
            merged = [other for other in merged if other not in group]
            pending.append(Rectangle.from_rectangles(group))
    return merged
