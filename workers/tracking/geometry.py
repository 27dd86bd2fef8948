"""Geometry of boxes, regions and lines, in fractions of the frame."""

import math

import shapely

from schemas.rules import Point, Rules
from workers.types import Box

type Line = tuple[Point, Point]


def build_region(rules: Rules, name: str | None) -> shapely.Geometry | None:
    """Return the region `name`, or None if it is undefined. A self-intersecting outline is repaired."""
    vertices = rules.find_region(name) if name else None
    return shapely.make_valid(shapely.Polygon(vertices)) if vertices else None


def compute_overlap(region: shapely.Geometry, box: Box) -> float:
    """Return the area of the intersection, as a fraction of the smaller of the two areas."""
    rectangle = shapely.box(*box)
    return float(rectangle.intersection(region).area / max(min(rectangle.area, region.area), 1e-9))


def compute_iou(first: Box, second: Box) -> float:
    rectangles = shapely.box(*first), shapely.box(*second)
    return float(shapely.intersection(*rectangles).area / max(shapely.union(*rectangles).area, 1e-9))


def get_centre(box: Box) -> Point:
    return (box[0] + box[2]) / 2, (box[1] + box[3]) / 2


def get_bottom_centre(box: Box) -> Point:
    return (box[0] + box[2]) / 2, min(box[3], 1.0)


def contains_point(box: Box, point: Point) -> bool:
    return box[0] <= point[0] <= box[2] and box[1] <= point[1] <= box[3]


def compute_gap(first: Box, second: Box) -> float:
    """Return the shortest distance between two boxes, which is 0 if they overlap."""
    return math.hypot(*(max(first[axis] - second[axis + 2], second[axis] - first[axis + 2], 0) for axis in (0, 1)))


def compute_signed_distance(line: Line, point: Point, aspect_ratio: float) -> float:
    """Return the distance in frame heights. It is positive to the right of a line drawn from the top down."""
    (x1, y1), (x2, y2) = line
    cross_product = (y2 - y1) * (point[0] - x1) - (x2 - x1) * (point[1] - y1)
    return cross_product * aspect_ratio / math.hypot((x2 - x1) * aspect_ratio, y2 - y1)


def intersects_line(line: Line, start: Point, end: Point) -> bool:
    return bool(shapely.LineString(line).intersects(shapely.LineString([start, end])))
