"""Per-stream rules: schedule, zones, masks, named regions and lines, rotation, sensitivity and minimum durations."""

from typing import Annotated, Literal

from pydantic import Field, field_validator

from schemas.base import Model, UnitInterval
from schemas.conditions import GeometryName
from schemas.definitions import Phrase, normalize_phrase
from schemas.limits import MAX_ENTRIES
from schemas.schedules import Schedule

type Point = tuple[UnitInterval, UnitInterval]
"""(x, y) as fractions of the rotated frame's width and height, from its top left corner."""
Polygon = Annotated[list[tuple[UnitInterval, UnitInterval]], Field(min_length=3, max_length=200)]
"""Vertices, in the coordinates of `Point`."""
Rotation = Literal[0, 90, 180, 270]
GENERIC_GEOMETRY_WORDS = frozenset({"the", "area", "zone", "region", "line"})


def normalize_geometry_name(name: str) -> str:
    """Return a comparison key under which "the gate line", "Gate" and "gate_line" are equal."""
    words = normalize_phrase(name).replace("_", " ").replace("-", " ").split()
    return " ".join(word for word in words if word not in GENERIC_GEOMETRY_WORDS)


def _find_geometry[Shape](shapes: dict[str, Shape], name: str) -> Shape | None:
    key = normalize_geometry_name(name)
    if not key and len(shapes) == 1:  # "The line" is the only line.
        return next(iter(shapes.values()))
    return next((shape for shape_name, shape in shapes.items() if normalize_geometry_name(shape_name) == key), None)


class Rules(Model):
    sensitivity: UnitInterval | None = Field(default=None, description="Null uses the service's sensitivity.")
    class_sensitivity: dict[Phrase, UnitInterval] = Field(default={}, max_length=MAX_ENTRIES)
    min_duration_s: dict[Phrase, Annotated[float, Field(ge=0, le=86_400)]] = Field(
        default={}, max_length=MAX_ENTRIES, description="By class: how long an event must last to open an incident."
    )
    zones: list[Polygon] = Field(default=[], max_length=50, description="If not empty, only these areas are analysed.")
    masks: list[Polygon] = Field(default=[], max_length=50, description="These areas are never analysed.")
    schedule: Schedule | None = Field(default=None, description="When incidents may open. Null means always.")
    regions: dict[GeometryName, Polygon] = Field(default={}, max_length=50, description="Areas that conditions name.")
    lines: dict[GeometryName, tuple[Point, Point]] = Field(
        default={}, max_length=50, description="Lines that conditions name, each as its start and end."
    )
    rotation: Rotation = Field(default=0, description="Degrees clockwise that turn the frame upright.")

    @field_validator("regions", "lines")
    @classmethod
    def _reject_equal_names[Shape](cls, shapes: dict[str, Shape]) -> dict[str, Shape]:
        names_by_key: dict[str, str] = {}
        for name in shapes:
            if (other := names_by_key.setdefault(normalize_geometry_name(name), name)) != name:
                raise ValueError(f"an entry cannot distinguish the names {other!r} and {name!r}: rename one")
        return shapes

    @field_validator("lines")
    @classmethod
    def _reject_zero_length(cls, lines: dict[str, tuple[Point, Point]]) -> dict[str, tuple[Point, Point]]:
        for name, (start, end) in lines.items():
            if start == end:
                raise ValueError(f"the line {name!r} has zero length: its start and end must differ")
        return lines

    def find_region(self, name: str) -> Polygon | None:
        return _find_geometry(self.regions, name)

    def find_line(self, name: str) -> tuple[Point, Point] | None:
        return _find_geometry(self.lines, name)
