"""The tracks of a rule's classes, and whether each is in its region and matches its subject."""

import math
from dataclasses import dataclass, field

import shapely

from schemas.rules import Point
from workers.detection.object_rules.rule import ObjectRule
from workers.tracking.geometry import get_bottom_centre
from workers.tracking.track import Track

REGION_EXIT_S = 1.5
"""A track has left a region once it has been outside for this long, so that jitter on the outline is no exit."""
MATCH_SMOOTHING = 0.4
"""The weight of the latest crop in a track's match."""
MAX_CROP_LOG_ODDS = 3.0
MIN_MATCH_LOG_ODDS = 0.5
MATCH_HYSTERESIS = 0.75


@dataclass(eq=False)
class Candidate:
    track: Track
    is_confident: bool = False
    is_inside: bool = False
    is_match: bool = False
    since_s: float | None = None
    """When it began to be both inside and a match."""
    was_outside: bool = False
    entered_s: float | None = None
    """When an entry rule first counted it, since `since_s`."""
    attended_s: float = -math.inf
    near_since_s: dict[int, float] = field(default_factory=dict)
    """By the track id of each person who is near it."""
    line_anchor: Point | None = None
    """Its last position that was clearly on one side of the line."""
    _last_inside_s: float = -math.inf
    _crop_count: int = 0
    _was_lying: bool = False
    _match_log_odds: float = 0.0

    def update(self, rule: ObjectRule, t: float) -> None:
        track = self.track
        self.is_confident = track.confidence >= rule.min_confidence
        self.is_inside = rule.region is None or bool(shapely.intersects_xy(rule.region, *get_bottom_centre(track.box)))
        self._update_match(rule, t)
        if self.is_inside:
            self._last_inside_s = t
        has_left = t - self._last_inside_s > REGION_EXIT_S
        self.was_outside |= has_left
        if has_left or not self.is_match:
            self.since_s = self.entered_s = None
        elif self.since_s is None:
            self.since_s = t

    def _update_match(self, rule: ObjectRule, t: float) -> None:
        vector = self.track.detection.vector
        if rule.matcher is None:
            self.is_match = True
        elif vector is not None and self.track.last_seen_s == t:
            log_odds = min(max(rule.matcher.score_crop(vector), -MAX_CROP_LOG_ODDS), MAX_CROP_LOG_ODDS)
            if self.track.is_lying != self._was_lying:  # The detector may lose the person before the mean catches up.
                self._was_lying, self._match_log_odds = self.track.is_lying, max(self._match_log_odds, 0.0)
            self._match_log_odds += MATCH_SMOOTHING * (log_odds - self._match_log_odds)
            self._crop_count += 1
            threshold = MIN_MATCH_LOG_ODDS + rule.threshold_offset / 2 - MATCH_HYSTERESIS * self.is_match
            self.is_match = self._crop_count > 1 and self._match_log_odds >= threshold
