"""The analysis of one file, shared by `scan`, uploads and "try it". It does no I/O."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from datetime import datetime
from itertools import groupby

from schemas.incidents import Incident, Score
from schemas.reviews import Verdict
from schemas.rules import Rules
from schemas.settings import DetectionSettings
from workers.detection.detection_model import DetectionModel
from workers.detection.results import DetectionResult, ScoreAdjustment
from workers.detection.review.score_adjustment import adjust_scores
from workers.detection.stream_analyzer import StreamAnalyzer
from workers.video.pool.messages import FileEnded


class FileAnalysis(StreamAnalyzer):
    """A `StreamAnalyzer` for a stream that ends. It keeps score adjustments, but no scores.

    Call `process_sample` for each sample and then `end_file`, and answer every window with `apply_verdict`. Once
    `is_complete`, pass the scores through `adjust_scores`.
    """

    def __init__(
        self,
        stream_id: str,
        model: DetectionModel,
        rules: Rules,
        settings: DetectionSettings,
        start_time: datetime | None = None,
    ) -> None:
        super().__init__(stream_id, model, rules, settings, start_time=start_time)
        self.ended: FileEnded | None = None
        self.adjustments: list[ScoreAdjustment] = []

    @property
    def is_complete(self) -> bool:
        """Whether the file has ended and every window has a verdict."""
        return self.ended is not None and not self.pending_window_ids

    def end_file(self, ended: FileEnded) -> DetectionResult:
        """Close the open incidents. Every update from here on has passed through `clamp_incident`."""
        self.ended = ended
        return self._clamp_incidents(self.interrupt())

    def apply_verdict(self, verdict: Verdict) -> DetectionResult:
        result = super().apply_verdict(verdict)
        self.adjustments += result.adjustments
        return self._clamp_incidents(result)

    def adjust_scores(self, scores: Iterable[Score]) -> list[Score]:
        """Apply the verdicts to any time-ordered part of the file's scores. It is thread-safe once `is_complete`.

        The classes can change part-way through an upload, so each run with the same classes is adjusted separately.
        """
        adjusted_scores = []
        for labels, group in groupby(scores, key=lambda score: score.classes.keys()):
            run = list(group)
            applicable = [
                adjustment
                for adjustment in self.adjustments
                if adjustment.from_s <= run[-1].t + 1 and adjustment.to_s >= run[0].t
                if adjustment.classes and adjustment.classes.keys() <= labels
            ]
            adjusted_scores += adjust_scores(run, applicable)
        return adjusted_scores

    def clamp_incident(self, incident: Incident) -> Incident:
        """Limit `end_s` to the end of the last decoded frame, unless the incident starts later."""
        if self.ended and incident.end_s and incident.start_s <= self.ended.end_s < incident.end_s:
            return incident.model_copy(update={"end_s": self.ended.end_s})
        return incident

    def _clamp_incidents(self, result: DetectionResult) -> DetectionResult:
        result.updates = [replace(update, incident=self.clamp_incident(update.incident)) for update in result.updates]
        return result


@dataclass
class ResultCollector:
    """Accumulates the results of an analysis in memory. The dictionaries are keyed by incident id."""

    scores: list[Score] = field(default_factory=list)
    incidents: dict[str, Incident] = field(default_factory=dict)
    """The latest state of each incident."""
    alerts: dict[str, Incident] = field(default_factory=dict)
    """The first state of each incident that watch opened."""
    snapshots: dict[str, bytes] = field(default_factory=dict)

    def add_result(self, result: DetectionResult) -> None:
        if result.score:
            self.scores.append(result.score)
        for update in result.updates:
            self.incidents[update.incident.id] = update.incident
            if update.incident.source == "watch":
                self.alerts.setdefault(update.incident.id, update.incident)
            if update.snapshot:
                self.snapshots[update.incident.id] = update.snapshot
