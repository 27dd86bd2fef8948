"""The state that every kind of object rule has."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import NamedTuple

from workers.detection.object_rules.candidates import Candidate
from workers.detection.object_rules.rule import ObjectRule
from workers.tracking.track import Track
from workers.tracking.tracker import ObjectTracker


class Scene(NamedTuple):
    t: float
    tracker: ObjectTracker
    is_healthy: bool
    is_searched: bool
    """False while the frame has changes that the detector has not seen."""


@dataclass(eq=False)
class Occurrence:
    """A period during which a rule is met. Each is one incident."""

    start_s: float
    last_s: float
    tracks: list[Track]
    """The objects that meet the rule now."""
    crossing: str | None = None
    """The direction, if it is a line crossing."""


class RuleEvaluator(ABC):
    def __init__(self, rule: ObjectRule) -> None:
        self.rule = rule
        self.is_pending = False
        """Whether the rule is partly met."""
        self._candidates: dict[int, Candidate] = {}
        self._armed_since_s = math.inf

    def update(self, scene: Scene, is_armed: bool) -> list[Occurrence]:
        """Return the current occurrences. One that continues is the same instance as before."""
        self._armed_since_s = min(self._armed_since_s, scene.t) if is_armed else math.inf
        self._candidates = {
            track.id: self._candidates.get(track.id) or Candidate(track)
            for track in scene.tracker.tracks
            if track.label in self.rule.conditions.objects
        }
        for candidate in self._candidates.values():
            candidate.update(self.rule, scene.t)
        return self._find_occurrences(scene, is_armed)

    @abstractmethod
    def _find_occurrences(self, scene: Scene, is_armed: bool) -> list[Occurrence]: ...
