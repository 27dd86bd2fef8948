"""Aligns one video's scan result with its ground truth."""

from collections.abc import Sequence

import numpy as np

from schemas.datasets import LabelledInterval, LabelledVideo
from schemas.definitions import normalize_phrase
from schemas.incidents import Incident, ScanResult
from service.evaluation.ranking_metrics import Float64Array


class AlignedVideo:
    """A video split into segments, within each of which the score and the labels are constant."""

    def __init__(self, video: LabelledVideo, result: ScanResult) -> None:
        self._intervals = video.events
        self.labels = video.labels
        self.scene = video.scene
        self.events = list({(event.start_s, event.end_s): event for event in video.events}.values())
        """Deduplicated by interval: an interval with several labels is one event."""
        self._result = result
        times = np.array([score.t for score in result.scores])
        boundaries = [time for event in video.events for time in (event.start_s, event.end_s)]
        edges = np.unique(np.clip([0, *times, *boundaries, result.analysed_s], 0, result.analysed_s))
        self._starts_s = edges[:-1]
        self._score_indices = np.searchsorted(times, self._starts_s, side="right")
        self.lengths_s = np.diff(edges)
        labels = [*result.scores[0].classes, *result.scores[-1].classes]
        self.classes = {normalize_phrase(label): label for label in labels}
        self.peak_score = max(score.score for score in result.scores)
        self.true_incidents = [incident for incident in result.incidents if self._is_true_positive(incident)]
        self.false_incidents = [incident for incident in result.incidents if not self._is_true_positive(incident)]
        self.false_count = sum(not is_dismissed(incident) for incident in self.false_incidents)
        """False incidents that review did not dismiss."""

    def _is_true_positive(self, incident: Incident) -> bool:
        return any(is_overlapping(incident, event) for event in self._intervals)

    def get_scores(self, label: str | None = None) -> Float64Array:
        """Return each segment's score, overall or for `label`: the latest score emitted, or 0 before the first."""
        if label is None:
            values = [score.score for score in self._result.scores]
        else:
            phrase = self.classes.get(normalize_phrase(label), label)
            values = [score.classes.get(phrase, 0.0) for score in self._result.scores]
        return np.array([0.0, *values])[self._score_indices]

    def get_ground_truth(self, label: str | None = None) -> Float64Array:
        """Return 1 for each segment inside an event (of class `label`, if given), and 0 for the others."""
        inside = np.zeros(len(self._starts_s))
        for event in self._intervals:
            if label in (None, event.label):
                inside[(self._starts_s >= event.start_s) & (self._starts_s < event.end_s)] = 1
        return inside

    def find_detections(self, event: LabelledInterval) -> list[Incident]:
        return [found for found in self.true_incidents if not is_dismissed(found) and is_overlapping(found, event)]

    def get_event_labels(self, event: LabelledInterval) -> set[str]:
        """Return the normalised labels of the intervals that have the times of `event`."""
        span = (event.start_s, event.end_s)
        return {normalize_phrase(other.label) for other in self._intervals if (other.start_s, other.end_s) == span}

    def has_matching_label(self, event: LabelledInterval) -> bool:
        """Check whether an incident that detected `event` has one of the labels of its interval."""
        labels = self.get_event_labels(event)
        return any(normalize_phrase(incident.label) in labels for incident in self.find_detections(event))

    def compute_delays_s(self, events: Sequence[LabelledInterval] | None = None) -> list[float]:
        """Return the delay from onset to first alert for each detected event in `events`, by default all."""
        events = self.events if events is None else events
        alerts = {event: [incident.alert_s for incident in self.find_detections(event)] for event in events}
        return [max(0.0, min(times) - event.start_s) for event, times in alerts.items() if times]

    def compute_normal_s(self) -> float:
        """Return the duration outside the labelled intervals."""
        return float(self.lengths_s @ (1 - self.get_ground_truth()))


def is_overlapping(incident: Incident, event: LabelledInterval) -> bool:
    return incident.start_s < event.end_s and (incident.end_s is None or incident.end_s >= event.start_s)


def is_dismissed(incident: Incident) -> bool:
    return incident.status == "dismissed"


def get_exclusion_reason(video: LabelledVideo, result: ScanResult) -> str | None:
    """Return why `video` is excluded from the metrics, or None. Unscored footage must never count as normal."""
    if result.error or not result.scores:
        return result.error or "no frame of it was scored"
    for event in video.events:
        if event.start_s >= result.analysed_s:
            return f"its label starts at {event.start_s:g} s, but it ends at {result.analysed_s:g} s"
    return None
