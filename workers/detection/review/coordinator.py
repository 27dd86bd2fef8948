"""Creates one stream's review windows, and applies their verdicts to its incidents."""

import math
from dataclasses import dataclass

from schemas.reviews import Verdict, Window
from schemas.settings import ReviewMode
from workers.detection.incidents.hysteresis import CLOSE_AFTER_S
from workers.detection.incidents.state import IncidentState, create_stable_id
from workers.detection.results import DetectionResult, IncidentUpdate
from workers.detection.review.patrols import PatrolTracker
from workers.detection.review.scheduler import ReviewScheduler
from workers.detection.review.score_adjustment import create_adjustments
from workers.detection.review.window_buffer import WindowBuffer, WindowSummary
from workers.detection.stream_detector import Detection, StreamDetector

MAX_QUESTIONS = 16
"""In `auto` mode, a window asks about this many of the highest-scoring classes, and those of open incidents."""


@dataclass
class PendingReview:
    summary: WindowSummary
    incidents: list[IncidentState]
    is_patrol: bool
    """Whether the verdict may open an incident."""
    verdict: Verdict | None = None


class ReviewCoordinator:
    def __init__(self, stream_id: str, detector: StreamDetector, mode: ReviewMode, is_live: bool) -> None:
        self.scheduler = ReviewScheduler(mode, is_live)
        self._stream_id = stream_id
        self._detector = detector
        self._buffer = WindowBuffer()
        self._patrols = PatrolTracker(detector, self.scheduler)
        self._pending: dict[str, PendingReview] = {}
        self._t = math.inf
        """The time of the last observation; infinite while the stream is interrupted."""

    @property
    def pending_window_ids(self) -> set[str]:
        return {window_id for window_id, review in self._pending.items() if review.verdict is None}

    def advance_patrols(self, detection: Detection) -> list[IncidentUpdate]:
        """Advance the stream's time to `detection`, and apply the patrol verdicts that were waiting for it."""
        self._t = detection.observation.t
        for update in detection.updates:
            if update.kind == "opened":
                self._patrols.discard_unreported(update.incident.label)
        return self._apply_patrol_verdicts()

    def schedule_windows(self, detection: Detection, jpeg: bytes, watched_jpeg: bytes | None) -> list[Window]:
        """Buffer the sample, and return the window that is due, if any."""
        if self.scheduler.mode == "off":
            return []
        t = detection.observation.t
        self._buffer.add_sample(t, detection.log_odds, jpeg, watched_jpeg, detection.observation.vectors[0])
        self.scheduler.record_sample(t, detection.max_excess, detection.observation.motion.moving_fraction > 0)
        if not watched_jpeg:
            return []
        due = [self.scheduler.claim_incident_review(state, t) for state in self._detector.incidents.open.values()]
        return self._create_windows() if any(due) or self.scheduler.is_routine_review_due(t) else []

    def create_patrol_window(self) -> Window | None:
        return next(iter(self._create_windows()), None) if self.scheduler.is_patrol_due() else None

    def apply_verdict(self, verdict: Verdict) -> DetectionResult:
        result = DetectionResult()
        if (review := self._pending.get(verdict.window_id)) is None or review.verdict is not None:
            return result
        review.verdict = verdict
        if verdict.outcome == "judged":
            self.scheduler.record_coverage(review.summary.from_s, review.summary.to_s)
            result.adjustments = create_adjustments(review.summary, verdict)
        for state in review.incidents:
            previous = state.incident
            state.add_verdict(review.summary.to_s, verdict)
            if (update := state.create_update("updated")).incident != previous:
                result.updates.append(update)
        result.updates += self._apply_patrol_verdicts()
        return result

    def interrupt(self) -> DetectionResult:
        """Create a final window if one is due. Call this before the detector closes its incidents."""
        is_due = self.scheduler.interrupt(self._detector.incidents.open.values())
        windows = self._create_windows() if is_due else []
        self._t = math.inf
        self._buffer = WindowBuffer()
        return DetectionResult(updates=self._apply_patrol_verdicts(), windows=windows)

    def _create_windows(self) -> list[Window]:
        """Return a window of the latest frames, or none if it is outside the schedule or already pending."""
        thorough, model, tracker = self.scheduler.mode == "all", self._detector.model, self._detector.incidents
        summary = self._buffer.summarize_window(thorough, self._detector.trigger.get_crossing_times())
        if summary is None or not self._detector.is_armed(summary.frames[-1].t):
            return []
        states = list(tracker.open.values())
        window_id = create_stable_id(self._stream_id, round(summary.to_s, 3), [state.incident.id for state in states])
        ranked_labels = sorted(model.graphs.keys() & summary.peaks, key=lambda label: (-summary.peaks[label], label))
        labels = {*tracker.open, *ranked_labels[: None if thorough else MAX_QUESTIONS]}
        if window_id in self._pending or not labels:
            return []
        is_patrol = not states or tracker.has_only_dismissed()
        self._pending[window_id] = PendingReview(summary.strip_images(), states, is_patrol)
        self.scheduler.record_window(summary.frames[-1].t)
        window = Window(
            id=window_id,
            stream_id=self._stream_id,
            suspicious=bool(states),
            thorough=thorough,
            frames=summary.frames,
            earlier=summary.earlier_frames,
            questions={label: graph.question for label, graph in model.graphs.items() if label in labels},
            normal=model.definitions.normal,
        )
        return [window]

    def _apply_patrol_verdicts(self) -> list[IncidentUpdate]:
        """Apply patrol verdicts in window order, once `t > to_s + CLOSE_AFTER_S`, so that watch can report first."""
        updates = []
        while self._pending:
            window_id, review = next(iter(self._pending.items()))
            if review.verdict is None or self._t <= review.summary.to_s + CLOSE_AFTER_S:
                break
            del self._pending[window_id]
            if review.verdict.outcome == "judged" and review.is_patrol:
                updates += self._patrols.apply_verdict(review.summary, review.verdict)
        return updates
