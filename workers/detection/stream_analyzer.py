"""One stream's detection and review: samples and verdicts in; scores, incidents and windows out."""

from datetime import datetime

from schemas.base import Float32Array
from schemas.reviews import Verdict, Window
from schemas.rules import Rules
from schemas.settings import DetectionSettings
from workers.detection.calibration.baseline import Calibration
from workers.detection.detection_model import DetectionModel
from workers.detection.incidents.state import get_wall_time
from workers.detection.incidents.tracker import IncidentTracker
from workers.detection.marks import EmbeddedMark
from workers.detection.object_rules.rule_set import ObjectRuleSet
from workers.detection.observations import Observation, ObservationBuilder
from workers.detection.results import DetectionResult, create_score
from workers.detection.review.coordinator import ReviewCoordinator
from workers.detection.review_subjects import SubjectMapper
from workers.detection.stream_detector import StreamDetector
from workers.types import Sample, Verification

MAX_PENDING_LOG_ODDS = -0.1
"""The highest reported log-odds of a class whose entry's minimum duration has not elapsed."""


class StreamAnalyzer:
    """On a live stream, `origin` is the UTC time of t = 0, and `state` is a result of `serialize_calibration`.

    On a recording, `start_time` is the UTC time of t = 0, if it is known. It only makes schedules apply.
    """

    def __init__(
        self,
        stream_id: str,
        model: DetectionModel,
        rules: Rules,
        settings: DetectionSettings,
        origin: datetime | None = None,
        state: bytes | None = None,
        start_time: datetime | None = None,
    ) -> None:
        self._origin = origin
        self._start_time = origin or start_time
        self._model = model
        self._rules = rules
        self._calibration = Calibration(model.encoder_name, state)
        incidents = IncidentTracker(stream_id, origin)
        self._detector = StreamDetector(
            model, rules, settings.sensitivity, self._calibration, incidents, self._start_time
        )
        self._review = ReviewCoordinator(stream_id, self._detector, settings.review, is_live=origin is not None)
        self._object_rules = ObjectRuleSet(stream_id, settings.sensitivity, origin, self._start_time)
        self._object_rules.reconfigure(model, rules)
        self._subjects = SubjectMapper()
        self._observation_builder = ObservationBuilder()
        self._is_healthy = True

    @property
    def pending_window_ids(self) -> set[str]:
        """The windows that have no verdict yet. Answer a dropped window with an unknown verdict."""
        return self._review.pending_window_ids

    @property
    def reviewed_share(self) -> float:
        return self._review.scheduler.reviewed_share

    def serialize_calibration(self) -> bytes:
        return self._calibration.to_bytes()

    def process_sample(self, sample: Sample, vectors: Float32Array) -> DetectionResult:
        self._is_healthy = sample.health == "ok"
        if (observation := self._observation_builder.add_sample(sample, vectors)) is None:
            return DetectionResult()
        return self.process_observation(observation, sample.jpeg, None if sample.is_crop else sample.watched_jpeg)

    def process_observation(
        self, observation: Observation, jpeg: bytes = b"", watched_jpeg: bytes | None = None
    ) -> DetectionResult:
        log_odds, updates = self._object_rules.process_observation(observation, jpeg, self._is_healthy)
        result = DetectionResult(observation=observation, updates=updates)
        if self._model.labels:
            log_odds = self._detect_graph_classes(observation, jpeg, watched_jpeg, result) | log_odds
        result.score = create_score(observation.t, log_odds, get_wall_time(self._origin, observation.t))
        return result

    def apply_verification(self, verification: Verification) -> None:
        """Add `verification` to the next sample's observation."""
        self._observation_builder.pending_verification = verification

    def create_patrol_window(self) -> Window | None:
        """Create a window for idle review capacity, if one is due."""
        window = self._review.create_patrol_window()
        return window and self._subjects.convert_window(window, self._detector.model)

    def apply_verdict(self, verdict: Verdict) -> DetectionResult:
        return self._review.apply_verdict(self._subjects.convert_verdict(verdict))

    def set_marks(self, marks: tuple[EmbeddedMark, ...]) -> None:
        self._detector.marks = marks

    def reconfigure(self, model: DetectionModel, rules: Rules) -> DetectionResult:
        self._model, self._rules = model, rules
        updates = self._detector.reconfigure(model, rules) + self._object_rules.reconfigure(model, rules)
        return DetectionResult(updates=updates)

    def interrupt(self) -> DetectionResult:
        """Handle a gap or the end of the stream. Open incidents close, and later verdicts still apply."""
        result = self._review.interrupt()
        result.windows = self._convert_windows(result.windows)
        result.updates += self._detector.interrupt() + self._object_rules.interrupt()
        self._observation_builder = ObservationBuilder()
        return result

    def _detect_graph_classes(
        self, observation: Observation, jpeg: bytes, watched_jpeg: bytes | None, result: DetectionResult
    ) -> dict[str, float]:
        """Add the updates and windows to `result`, and return the log-odds to report."""
        model = self._model.select_variant(get_wall_time(self._start_time, observation.t))
        if model is not self._detector.model:
            self._detector.reconfigure(model, self._rules)
        detection = self._detector.process_observation(observation, jpeg)
        result.verification_request = detection.verification_request
        result.updates += detection.updates + self._review.advance_patrols(detection)
        self._detector.update_calibration(detection, self._is_healthy)  # After the patrols, which can open incidents.
        result.windows += self._convert_windows(self._review.schedule_windows(detection, jpeg, watched_jpeg))
        return detection.log_odds | {
            label: min(detection.log_odds[label], MAX_PENDING_LOG_ODDS)
            for label, conditions in model.definitions.conditions.items()
            if conditions.min_duration_s and label in model.graphs and label not in self._detector.incidents.open
        }

    def _convert_windows(self, windows: list[Window]) -> list[Window]:
        return [self._subjects.convert_window(window, self._detector.model) for window in windows]
