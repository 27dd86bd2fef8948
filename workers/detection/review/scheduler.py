"""Decides when a stream needs a review. It uses only the stream's clock, never the latency of verdicts."""

import math
from collections.abc import Iterable
from weakref import WeakKeyDictionary

from schemas.sampling import SAMPLE_INTERVAL_S
from schemas.settings import ReviewMode
from workers.detection.incidents.state import IncidentState

STRIDE_S = 2.0
"""The interval between the windows of `--review all`, each of which overlaps the previous one by half."""
FIRST_WINDOW_S = 1.45
MIN_WINDOW_INTERVAL_S = 0.9
NEAR_THRESHOLD_MARGIN = 1.25
"""A file is reviewed where its log-odds come this close to the opening threshold."""
NEAR_THRESHOLD_INTERVAL_S = 30.0
EXCESS_DECAY_PER_SAMPLE = 0.25
PATROL_INTERVAL_S = 60.0
MIN_INCIDENT_INTERVAL_S = 1.5
MAX_INCIDENT_INTERVAL_S = 120.0
ESCALATION_LOG_ODDS = 1.5


class ReviewScheduler:
    def __init__(self, mode: ReviewMode, is_live: bool) -> None:
        self.mode = mode
        self._is_live = is_live
        self._t: float | None = None
        self._start_s = 0.0
        self._watched_s = 0.0
        self._reviewed_s = 0.0
        self._reviewed_to_s = 0.0
        self._recent_excess = -math.inf
        self._last_window_s = -math.inf
        self._last_window_excess = -math.inf
        self._moved_since_window = False
        self._incident_schedules = WeakKeyDictionary[IncidentState, tuple[float, float]]()
        """The time of each incident's next review, and its peak at the last one."""

    @property
    def reviewed_share(self) -> float:
        return min(1.0, self._reviewed_s / self._watched_s) if self._watched_s else 0.0

    def record_sample(self, t: float, max_excess: float, has_motion: bool) -> None:
        if self._t is None:
            self._start_s = t
        self._watched_s += SAMPLE_INTERVAL_S if self._t is None else t - self._t
        self._t = t
        self._moved_since_window |= has_motion
        self._recent_excess = max(max_excess, min(self._recent_excess, 0.0) - EXCESS_DECAY_PER_SAMPLE)

    def record_window(self, t: float) -> None:
        self._last_window_s = t
        self._last_window_excess = self._recent_excess
        self._moved_since_window = False

    def record_coverage(self, from_s: float, to_s: float) -> None:
        self._reviewed_s += max(0.0, to_s - max(from_s, min(self._reviewed_to_s, to_s)))
        self._reviewed_to_s = max(self._reviewed_to_s, to_s)

    def claim_incident_review(self, state: IncidentState, t: float) -> bool:
        """Return whether the incident is due for review and, if so, schedule the next one.

        It is due at once, then with exponential backoff, and whenever its peak has risen by `ESCALATION_LOG_ODDS`.
        """
        if self._is_live and state.status == "confirmed":
            return False
        due_s, reviewed_peak = self._incident_schedules.get(state, (0.0, 0.0))
        has_escalated = state.peak >= reviewed_peak + ESCALATION_LOG_ODDS
        if t < due_s and not (has_escalated and t - self._last_window_s >= MIN_INCIDENT_INTERVAL_S):
            return False
        interval_s = min(MAX_INCIDENT_INTERVAL_S, max(MIN_INCIDENT_INTERVAL_S, 3 * (t - state.incident.alert_s)))
        self._incident_schedules[state] = t + interval_s, state.peak
        return True

    def cancel_reviews(self, state: IncidentState) -> None:
        self._incident_schedules[state] = math.inf, math.inf

    def is_routine_review_due(self, t: float) -> bool:
        """Check for a window that no incident requires. A camera in `auto` mode uses `is_patrol_due` instead."""
        if t - self._start_s < FIRST_WINDOW_S:
            return False
        if self.mode == "all":
            return t - self._last_window_s >= STRIDE_S - 0.1
        unreviewed_s = t - max(self._last_window_s, self._start_s)
        is_overdue = unreviewed_s >= PATROL_INTERVAL_S * (1 if self._moved_since_window else 5)
        return not self._is_live and (is_overdue or self._is_near_threshold_review_due(t))

    def is_patrol_due(self) -> bool:
        if self.mode != "auto" or self._t is None or self._t - self._start_s < FIRST_WINDOW_S:
            return False
        return self._t - self._last_window_s >= (STRIDE_S if self._moved_since_window else PATROL_INTERVAL_S)

    def interrupt(self, open_incidents: Iterable[IncidentState]) -> bool:
        """Return whether a final window is due, for an unreviewed incident or the time since the last window."""
        t, self._t = self._t, None
        if t is None:
            return False
        if any(state not in self._incident_schedules for state in open_incidents):
            return True
        if self.mode == "all":
            return t - self._last_window_s >= MIN_WINDOW_INTERVAL_S
        return not self._is_live and self._is_near_threshold_review_due(t)

    def _is_near_threshold_review_due(self, t: float) -> bool:
        """Near the threshold, review periodically, and sooner if the excess has risen since the last window."""
        elapsed_s = t - self._last_window_s
        has_risen = self._last_window_excess + 0.5 < min(self._recent_excess, 0.5)
        interval_s = MIN_WINDOW_INTERVAL_S if has_risen else NEAR_THRESHOLD_INTERVAL_S
        return self._recent_excess > -NEAR_THRESHOLD_MARGIN and elapsed_s >= interval_s
