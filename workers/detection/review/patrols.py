"""Opens incidents for events that review found and watch did not."""

import math
from itertools import compress

from schemas.reviews import CONFIRMING_EVIDENCE, Verdict
from workers.detection.incidents.hysteresis import CLOSE_AFTER_S
from workers.detection.incidents.state import IncidentState
from workers.detection.results import IncidentUpdate
from workers.detection.review.scheduler import ReviewScheduler
from workers.detection.review.window_buffer import WindowSummary
from workers.detection.stream_detector import StreamDetector

PATROL_MARGIN = 0.5
"""Patrols are frequent, and each can be a false alert, so one must exceed the opening threshold by this much."""
MAX_MERGE_GAP_S = 150.0
"""Consecutive patrols that find the same class within this interval report one incident."""


class PatrolTracker:
    def __init__(self, detector: StreamDetector, scheduler: ReviewScheduler) -> None:
        self._detector = detector
        self._incidents = detector.incidents
        self._scheduler = scheduler
        self._candidates: dict[str, IncidentState] = {}
        """By label: the incident that the next patrol can extend. Its `end_s` is None until it is reported."""
        self._last_reported: dict[str, tuple[IncidentState, float | None]] = {}
        """By label: the last incident that only patrols reported, and the crossing time in its last window."""

    def discard_unreported(self, label: str) -> None:
        """Drop a candidate that has not reached the minimum duration, because watch has reported the event first."""
        if (state := self._candidates.get(label)) and state.incident.end_s is None:
            del self._candidates[label]

    def apply_verdict(self, summary: WindowSummary, verdict: Verdict) -> list[IncidentUpdate]:
        if (label := self._select_label(summary, verdict)) is None:
            return []
        model, thresholds, trigger = self._detector.model, self._detector.thresholds, self._detector.trigger
        crossing_s = trigger.get_crossing_times().get(label, math.inf)
        is_still_crossed = crossing_s <= summary.to_s + CLOSE_AFTER_S
        if (is_still_crossed and label in self._incidents.open) or self._is_reported(summary, label):
            return []
        state = self._candidates.get(label)
        is_ongoing = is_still_crossed and (state is None or state.incident.end_s is None)
        if state is None:
            id_time_s = crossing_s if is_ongoing else summary.crossing_times.get(label, summary.from_s)
            state = self._candidates[label] = self._incidents.create_state(
                label, id_time_s, summary.from_s, summary.frames[-1].t, model, thresholds
            )
            state.incident.source, state.peak, state.snapshot = "patrol", summary.peaks[label], summary.jpeg
        if summary.to_s - state.incident.start_s < thresholds.min_duration_s[model.labels.index(label)]:
            return []
        state.add_verdict(summary.to_s, verdict)
        updates = [state.create_update("opened")] if state.incident.end_s is None else []
        if is_ongoing:  # The class is above its closing threshold, so the trigger can detect the end.
            trigger.open_interval(label, summary.from_s)
            self._incidents.open[label] = self._candidates.pop(label)
            self._scheduler.cancel_reviews(state)
            return updates
        state.set_end(summary.to_s)
        self._last_reported[label] = state, summary.crossing_times.get(label)
        return [*updates, state.create_update("closed" if updates else "updated")]

    def _select_label(self, summary: WindowSummary, verdict: Verdict) -> str | None:
        """Update the candidates, and return the class that `verdict` supports best, preferring a candidate's."""
        excess = {
            label: summary.peaks[label] + verdict.evidence[label] - opening
            for label, opening in zip(self._detector.model.labels, self._detector.thresholds.opening, strict=True)
            if label in summary.peaks and verdict.evidence.get(label, 0) >= CONFIRMING_EVIDENCE
        }
        self._match_last_reported(summary)
        self._candidates = {label: state for label, state in self._candidates.items() if excess.get(label, -1) >= 0}
        labels = [label for label in excess if label in self._candidates or excess[label] >= PATROL_MARGIN]
        return max(labels, key=lambda label: (label in self._candidates, excess[label]), default=None)

    def _match_last_reported(self, summary: WindowSummary) -> None:
        """Decide which incidents the window continues: by crossing time where both have one, else by the gap."""
        for label, (state, crossing_s) in self._last_reported.items():
            both_crossed = crossing_s is not None and label in summary.crossing_times
            end_s = state.incident.end_s or 0.0
            is_separate = summary.from_s - end_s > (CLOSE_AFTER_S if both_crossed else MAX_MERGE_GAP_S) or any(
                other.label == label and end_s < other.start_s < summary.from_s for other in self._incidents.closed
            )
            if both_crossed and summary.crossing_times[label] == crossing_s:
                self._candidates.setdefault(label, state)
            elif self._candidates.get(label) is state and is_separate:
                del self._candidates[label]

    def _is_reported(self, summary: WindowSummary, label: str) -> bool:
        """Check for an overlapping incident of a related class, or one that opened later in the same crossing."""
        model, crossing_s = self._detector.model, summary.crossing_times.get(label)
        related_labels = set(compress(model.labels, model.related_classes[model.labels.index(label)]))
        same_crossing_id = None if crossing_s is None else self._incidents.create_id(label, crossing_s)
        return any(
            incident.id == same_crossing_id
            or (
                incident.label in related_labels
                and incident.start_s <= summary.to_s + CLOSE_AFTER_S
                and (incident.end_s is None or incident.end_s >= summary.from_s - CLOSE_AFTER_S)
            )
            for incident in [*self._incidents.closed, *(state.incident for state in self._incidents.open.values())]
        )
