"""Presence, entry, dwell, count, absence and unattended objects: rules on the set of tracks in a region.

An occurrence starts on the tracks that are visible, and continues on those that are present. So a missed detection
does not end one, and a track that has been replaced does not start one.
"""

from typing import override

from workers.detection.object_rules.candidates import Candidate
from workers.detection.object_rules.evaluator import Occurrence, RuleEvaluator, Scene
from workers.detection.object_rules.rule import ObjectRule
from workers.tracking.geometry import compute_gap

MIN_COUNT_DURATION_S = 0.9
"""A count must last for this long, because one search can report an object twice."""
MIN_ABSENCE_DURATION_S = 3.0
DEFAULT_UNATTENDED_DURATION_S = 10.0
ATTENDING_DISTANCE = 0.5
"""A person attends an object if the gap between their boxes is at most this fraction of the person's size."""
MIN_ATTENDING_S = 2.5
"""A person who is near for a shorter time is passing by."""
STARTUP_S = 0.25
"""An object that is found this soon after the first search was already there."""
ENTRY_DURATION_S = 5.0
"""An entry's occurrence lasts this long, so that an object that stays does not hide the next entry."""


class OccupancyEvaluator(RuleEvaluator):
    def __init__(self, rule: ObjectRule) -> None:
        super().__init__(rule)
        conditions = rule.conditions
        self._max_count = conditions.max_count
        self._min_count = conditions.min_count or int(self._max_count is None)
        is_count = self._max_count is not None or self._min_count > 1
        default_s = DEFAULT_UNATTENDED_DURATION_S if conditions.trigger == "unattended" else 0.0
        duration_s = rule.min_duration_s or default_s
        debounce_s = MIN_COUNT_DURATION_S if self._max_count is None else MIN_ABSENCE_DURATION_S
        self._track_duration_s = 0.0 if is_count else duration_s
        self._count_duration_s = max(duration_s, debounce_s) if is_count else 0.0
        self._met_since_s: float | None = None
        self._occurrence: Occurrence | None = None

    @override
    def _find_occurrences(self, scene: Scene, is_armed: bool) -> list[Occurrence]:
        t = scene.t
        start_times = {
            candidate: start_s
            for candidate in self._candidates.values()
            if (start_s := self._get_start_time(candidate, scene)) is not None
        }
        present = [each for each, start_s in start_times.items() if t - start_s >= self._track_duration_s]
        visible = [each for each in present if each.is_inside and (each.track.is_visible or each.track.is_lying)]
        is_met = is_armed and self._is_count_met(present, scene)
        self.is_pending = is_armed and (is_met or (self._max_count is None and bool(start_times)))
        if not (is_met and self._has_recent_entry(present, t)):
            self._met_since_s = self._occurrence = None
        elif self._occurrence:
            self._occurrence.tracks = [each.track for each in visible]
            if len(visible) >= self._min_count:
                self._occurrence.last_s = t
        elif len(visible) >= self._min_count:
            self._met_since_s = t if self._met_since_s is None else self._met_since_s
            if t - self._met_since_s >= self._count_duration_s and (scene.is_searched or self._max_count is None):
                start_s = self._met_since_s if self._count_duration_s else min(map(start_times.__getitem__, visible))
                start_s = t if self.rule.conditions.trigger == "entry" and not self._track_duration_s else start_s
                self._occurrence = Occurrence(start_s, t, [each.track for each in visible])
        return [self._occurrence] if self._occurrence else []

    def _get_start_time(self, candidate: Candidate, scene: Scene) -> float | None:
        """Return the time since which `candidate` has counted, or None if it does not count."""
        trigger, track = self.rule.conditions.trigger, candidate.track
        if candidate.since_s is None or not candidate.is_confident or not track.is_present(scene.t):
            return None
        start_s = max(candidate.since_s, self._armed_since_s)
        if trigger == "entry":
            return start_s if candidate.since_s >= self._armed_since_s and self._has_entered(candidate, scene) else None
        if trigger == "unattended":
            if self._is_attended(candidate, scene):
                candidate.attended_s = scene.t
                return None
            return max(start_s, track.still_since_s, candidate.attended_s)
        return start_s

    def _is_count_met(self, present: list[Candidate], scene: Scene) -> bool:
        if self._max_count is None:
            return len(present) >= self._min_count
        is_covered = scene.is_healthy and scene.tracker.covered_since_s.keys() >= set(self.rule.conditions.objects)
        return is_covered and self._min_count <= len(present) <= self._max_count

    def _has_entered(self, candidate: Candidate, scene: Scene) -> bool:
        track = candidate.track
        if track.first_seen_s > scene.tracker.covered_since_s.get(track.label, 0.0) + STARTUP_S:
            # A parked car that the detector finds late has not entered.
            return candidate.was_outside or track.has_moved or track.label == "person"
        # An object that moves from the first frame on may have just come into view.
        return track.has_moved if self.rule.region is None else candidate.was_outside

    def _has_recent_entry(self, present: list[Candidate], t: float) -> bool:
        if self.rule.conditions.trigger != "entry" or self._max_count is not None:
            return True
        for candidate in present:
            candidate.entered_s = t if candidate.entered_s is None else candidate.entered_s
        return any(t - (each.entered_s or 0.0) < self._count_duration_s + ENTRY_DURATION_S for each in present)

    def _is_attended(self, candidate: Candidate, scene: Scene) -> bool:
        candidate.near_since_s = {
            person.id: candidate.near_since_s.get(person.id, scene.t)
            for person in scene.tracker.tracks
            if person.label == "person" and person is not candidate.track and person.is_present(scene.t)
            if compute_gap(person.scaled_box, candidate.track.scaled_box) <= ATTENDING_DISTANCE * person.size
        }
        return any(scene.t - since_s >= MIN_ATTENDING_S for since_s in candidate.near_since_s.values())
