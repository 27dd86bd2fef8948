"""Line crossings. Each is its own occurrence."""

from typing import override

from workers.detection.object_rules.candidates import Candidate
from workers.detection.object_rules.evaluator import Occurrence, RuleEvaluator, Scene
from workers.detection.object_rules.rule import ObjectRule
from workers.tracking.geometry import Line, compute_signed_distance, get_bottom_centre, intersects_line

DEAD_BAND = 0.1
"""A track has changed sides once it is this fraction of its size past the line."""
CROSSING_DURATION_S = 2.0
MAX_CONFIRMATION_S = 3.0
"""A crossing is discarded if its track is not confident and a match this long after it is due."""


class CrossingEvaluator(RuleEvaluator):
    def __init__(self, rule: ObjectRule, line: Line) -> None:
        super().__init__(rule)
        self._line = line
        self._pending: dict[Candidate, Occurrence] = {}
        self._reported: dict[Occurrence, float] = {}
        """The time at which each was reported."""

    @override
    def _find_occurrences(self, scene: Scene, is_armed: bool) -> list[Occurrence]:
        t = scene.t
        for candidate in self._candidates.values():
            if direction := self._detect_crossing(candidate):
                self._pending.pop(candidate, None)
                if is_armed and candidate.is_inside and self.rule.conditions.direction in ("any", direction):
                    self._pending[candidate] = Occurrence(t, t, [candidate.track], direction)
        for candidate, occurrence in list(self._pending.items()):
            overdue_s = t - occurrence.start_s - self.rule.min_duration_s
            if not is_armed or overdue_s > MAX_CONFIRMATION_S:
                del self._pending[candidate]
            elif overdue_s >= 0 and candidate.is_confident and candidate.is_match and candidate.track.is_visible:
                self._reported[self._pending.pop(candidate)] = t
        self._reported = {each: at_s for each, at_s in self._reported.items() if t - at_s < CROSSING_DURATION_S}
        for occurrence in self._reported:
            occurrence.last_s = t
        self.is_pending = bool(self._pending)
        return list(self._reported)

    def _detect_crossing(self, candidate: Candidate) -> str | None:
        """Return the direction in which `candidate` has just crossed the line between its ends."""
        track = candidate.track
        previous = candidate.line_anchor = candidate.line_anchor or get_bottom_centre(track.box)
        point = get_bottom_centre(track.box)
        before, after = (compute_signed_distance(self._line, each, track.aspect_ratio) for each in (previous, point))
        if abs(after) < DEAD_BAND * track.size or not track.is_visible:
            return None
        candidate.line_anchor = point
        if before * after >= 0 or not intersects_line(self._line, previous, point):
            return None
        return "forward" if after > 0 else "backward"
