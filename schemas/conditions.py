"""Conditions: the exact parts of an entry, which are enforced without an encoder."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Annotated, Literal, Self
from zoneinfo import ZoneInfo

from pydantic import Field, StringConstraints, model_validator

from schemas.base import Model, Phrase
from schemas.limits import MAX_NAME_CHARS
from schemas.schedules import Period, Schedule

MAX_NAMED_OVERLAPS = 3
GeometryName = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=MAX_NAME_CHARS)]
"""The name of a region or a line. Names are compared with `normalize_geometry_name`."""
ObjectClass = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=MAX_NAME_CHARS)]


class _ExactConditions(Model):
    objects: list[ObjectClass] = Field(
        default=[], max_length=100, description="Detector classes. Empty when a graph scores the whole frame."
    )
    match_subject: bool = Field(
        default=False, description="Whether an object counts only if its crop matches `subject`, as for “a red car”."
    )
    trigger: Literal["presence", "entry", "unattended"] = Field(
        default="presence",
        description="Which objects count: all, those that came in, or those that stay still with no person near.",
    )
    region: GeometryName | None = Field(default=None, description="A name in the stream's `rules.regions`.")
    line: GeometryName | None = Field(default=None, description="A name in the stream's `rules.lines`.")
    direction: Literal["any", "forward", "backward"] = Field(
        default="any", description="For a line drawn from the top of the frame down, `forward` is left to right."
    )
    min_count: int | None = Field(default=None, ge=0, le=10_000)
    max_count: int | None = Field(default=None, ge=0, le=10_000, description="0 means that no object is present.")
    min_duration_s: float | None = Field(
        default=None, ge=0, le=86_400, description="How long the same tracked object, the count or the event must last."
    )

    @model_validator(mode="after")
    def _validate_counts(self) -> Self:
        if self.min_count is not None and self.max_count is not None and self.min_count > self.max_count:
            raise ValueError(f"min_count {self.min_count} is greater than max_count {self.max_count}")
        return self


class Conditions(_ExactConditions):
    subject: Phrase = Field(description="What is looked for, without the words that became other fields.")
    schedule: Schedule | None = Field(default=None, description="When the entry applies. Null means always.")

    def is_scheduled(self, wall_time: datetime | None) -> bool:
        """Check `schedule` at `wall_time`. It cannot be enforced if `wall_time` is None."""
        return wall_time is None or self.schedule is None or self.schedule.includes_time(wall_time)


class ScheduleOverride(Model):
    timezone: ZoneInfo | None = Field(default=None, description="Default: the service's time zone.")
    periods: list[Period] = Field(min_length=1, max_length=100)


class ConditionOverrides(_ExactConditions):
    """Conditions in a request. A field that is omitted is derived from the entry's words."""

    subject: Phrase | None = None
    schedule: ScheduleOverride | None = None


class ConditionWarning(Model):
    label: str
    code: Literal["undefined_region", "undefined_schedule", "unenforced_clause", "overlaps_normal"]
    message: str


def build_overlap_warnings(overlaps: Mapping[str, Sequence[str]]) -> list[ConditionWarning]:
    """Create one warning for each label that has overlapping normal entries, and name the first few of them."""
    return [
        ConditionWarning(
            label=label,
            code="overlaps_normal",
            message=f"The normal entry “{'”, “'.join(entries[:MAX_NAMED_OVERLAPS])}” looks like this class, so what it "
            "describes can still raise an alert. Use a zone or a schedule, or mark such incidents as wrong.",
        )
        for label, entries in overlaps.items()
        if entries
    ]
