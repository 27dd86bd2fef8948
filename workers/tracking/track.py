"""One tracked object, and how long it is retained while the detector does not find it."""

import math
from collections import deque

from workers.tracking.geometry import get_centre
from workers.types import Box, DetectedObject

MIN_STRONG_SCORE = 0.5
"""A weaker detection moves a track, but does not start one or make it visible."""
CONFIDENCE_WINDOW = 3
STILL_RADIUS = 0.25
"""A track is still while its centre stays within this fraction of its size."""
MIN_DISPLACEMENT = 0.6
"""A track has moved once it is this fraction of its size from where it started."""
LARGE_SIZE = 0.25
"""In frame heights. A larger object need not move further than one of this size."""
MIN_STILL_S = 0.9
MISS_TIMEOUT_S = 3.0
MIN_MISS_COUNT = 2
STILL_TIMEOUT_S = 90.0
"""Longer than the interval between searches of a still scene, so that one miss does not end a track."""
LYING_TIMEOUT_S = 120.0
MIN_LYING_ASPECT_RATIO = 1.2
EDGE_MARGIN = 0.01
UNMOVED_ODDS_RATIO = 0.2
"""The odds of a track that has never moved are multiplied by this, because most false detections are background."""


class Track:
    def __init__(self, track_id: int, detection: DetectedObject, t: float, aspect_ratio: float) -> None:
        self.id = track_id
        self.detection = detection
        self.aspect_ratio = aspect_ratio
        self.first_seen_s = self.last_seen_s = self.still_since_s = t
        self.missed_since_s: float | None = None
        """The first search without a strong detection, unless a later one had one."""
        self.has_moved = False
        self._miss_count = 0
        self._peak_score = 0.0
        """The highest mean score over `CONFIDENCE_WINDOW` consecutive searches. It is 0 after a single detection."""
        self._first_centre = self._still_centre = get_centre(self.scaled_box)
        self._scores = deque([detection.score], CONFIDENCE_WINDOW)
        self._label_scores = {detection.label: detection.score}

    @property
    def label(self) -> str:
        return max(self._label_scores, key=self._label_scores.__getitem__)

    @property
    def box(self) -> Box:
        return self.detection.box

    @property
    def scaled_box(self) -> Box:
        return scale_box(self.box, self.aspect_ratio)

    @property
    def size(self) -> float:
        """The box's longer side, in frame heights."""
        left, top, right, bottom = self.scaled_box
        return max(right - left, bottom - top, 1e-3)

    @property
    def is_visible(self) -> bool:
        """Whether the latest search of its position found it."""
        return self.missed_since_s is None

    @property
    def confidence(self) -> float:
        weighted = self._peak_score * (1 if self.has_moved else UNMOVED_ODDS_RATIO)
        return weighted / (weighted + 1 - self._peak_score)

    @property
    def still_duration_s(self) -> float:
        return self.last_seen_s - self.still_since_s

    @property
    def is_lying(self) -> bool:
        """Whether it is a person whose box is wide, and is not cut by the frame's edge."""
        left, top, right, bottom = self.scaled_box
        is_wide = right - left > MIN_LYING_ASPECT_RATIO * (bottom - top)
        return self.label == "person" and is_wide and not _touches_edge(self.box)

    def add_detection(self, detection: DetectedObject, t: float) -> None:
        self.detection, self.last_seen_s = detection, t
        self._label_scores[detection.label] = self._label_scores.get(detection.label, 0) + detection.score
        self._scores.append(detection.score)
        if math.dist(centre := get_centre(self.scaled_box), self._still_centre) > STILL_RADIUS * self.size:
            self._still_centre, self.still_since_s = centre, t
        if detection.score >= MIN_STRONG_SCORE:
            self.has_moved |= math.dist(centre, self._first_centre) > MIN_DISPLACEMENT * min(self.size, LARGE_SIZE)
            self._peak_score = max(self._peak_score, sum(self._scores) / len(self._scores))
            self.missed_since_s, self._miss_count = None, 0
        elif self.missed_since_s is None:
            self.missed_since_s = t

    def accept_detection(self) -> None:
        """Let a single detection set `confidence`, because no second search is coming soon."""
        if len(self._scores) == 1:
            self._peak_score = self.detection.score

    def add_miss(self, t: float, is_occluded: bool) -> None:
        self._scores.append(0.0)
        self._miss_count += not is_occluded
        if self.missed_since_s is None:
            self.missed_since_s = t

    def is_present(self, t: float) -> bool:
        """Check that it is visible, or is probably still there: occluded, lying down, or missed only briefly."""
        if self.missed_since_s is None or t - self.missed_since_s <= MISS_TIMEOUT_S:
            return True
        if self.is_lying:
            return t - self.missed_since_s <= LYING_TIMEOUT_S
        is_unrefuted = self.still_duration_s >= MIN_STILL_S and self._miss_count < MIN_MISS_COUNT
        return is_unrefuted and t - self.missed_since_s <= STILL_TIMEOUT_S

    def is_expired(self, t: float) -> bool:
        """Check whether it can no longer resume. A track that was still can resume for as long as it was still."""
        return not self.is_present(t) and t - self.last_seen_s > min(self.still_duration_s, STILL_TIMEOUT_S)


def scale_box(box: Box, aspect_ratio: float) -> Box:
    """Convert `box` to frame heights on both axes."""
    return box[0] * aspect_ratio, box[1], box[2] * aspect_ratio, box[3]


def _touches_edge(box: Box) -> bool:
    return min(box[0], box[1], 1 - box[2], 1 - box[3]) < EDGE_MARGIN
