"""An object rule: an entry's conditions, resolved against one stream's rules."""

from dataclasses import dataclass, field
from datetime import datetime

import shapely
from scipy.special import expit, logit

from schemas.conditions import Conditions
from schemas.rules import Rules
from schemas.schedules import Schedule
from workers.detection.detection_model import DetectionModel
from workers.detection.incidents.thresholds import get_min_durations, get_sensitivities
from workers.detection.object_rules.subject_matcher import SubjectMatcher
from workers.tracking.geometry import Line, build_region

MIN_CONFIDENCE = 0.92
"""The confidence at which a track counts, at sensitivity 0.5."""
SENSITIVITY_RANGE = 4.0
"""From sensitivity 0 to 1, the log-odds that a track's confidence and its match must reach fall by this much."""


@dataclass(frozen=True)
class ObjectRule:
    """Two instances are equal if the state of one is valid for the other."""

    label: str
    conditions: Conditions
    region: shapely.Geometry | None
    line: Line | None
    min_duration_s: float
    region_name: str | None
    line_name: str | None
    threshold_offset: float = field(compare=False)
    matcher: SubjectMatcher | None = field(compare=False)
    stream_schedule: Schedule | None = field(compare=False)
    definitions_version: int = field(compare=False)

    @property
    def min_confidence(self) -> float:
        return float(expit(logit(MIN_CONFIDENCE) + self.threshold_offset))

    def is_armed(self, wall_time: datetime | None) -> bool:
        schedule = self.stream_schedule
        is_stream_armed = wall_time is None or schedule is None or schedule.includes_time(wall_time)
        return is_stream_armed and self.conditions.is_scheduled(wall_time)


def resolve_rule(label: str, model: DetectionModel, rules: Rules, default_sensitivity: float) -> ObjectRule:
    conditions = model.definitions.get_conditions(label)
    vertices = rules.find_region(conditions.region) if conditions.region else None
    line = rules.find_line(conditions.line) if conditions.line else None
    if conditions.trigger == "entry" and ((conditions.region and not vertices) or (conditions.line and not line)):
        # An object that is already in the frame may enter the undefined region at any time.
        conditions = conditions.model_copy(update={"trigger": "presence"})
    offset = SENSITIVITY_RANGE * (0.5 - float(get_sensitivities([label], rules, default_sensitivity)[0]))
    return ObjectRule(
        label=label,
        conditions=conditions,
        region=build_region(rules, conditions.region),
        line=line,
        min_duration_s=float(get_min_durations([label], model.definitions, rules)[0]),
        region_name=next((name for name, each in rules.regions.items() if each is vertices), None),
        line_name=next((name for name, each in rules.lines.items() if each is line), None),
        threshold_offset=offset if conditions.max_count is None else -offset,  # Fewer tracks make an absence likelier.
        matcher=model.subject_matchers.get(label),
        stream_schedule=rules.schedule,
        definitions_version=model.definitions.version,
    )
