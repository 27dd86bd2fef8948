"""One stream's signals under one model, and the verification of the candidates that they raise."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from schemas.base import Float32Array
from workers.detection.calibration.baseline import Calibration
from workers.detection.detection_model import DetectionModel
from workers.detection.marks import EmbeddedMark
from workers.detection.observations import Observation
from workers.detection.signals.calibrated_signal import CalibratedSignal
from workers.detection.signals.fusion import ScoreFusion
from workers.detection.signals.graph_signal import GraphSignal
from workers.detection.signals.mark_signal import MarkSignal
from workers.detection.signals.motion_signal import MotionSignal
from workers.detection.signals.novelty_signal import NoveltySignal
from workers.detection.signals.protocol import Signal
from workers.detection.signals.speed_signal import SpeedSignal
from workers.detection.signals.verification_signal import VerificationSignal
from workers.detection.verification.scheduler import VerificationScheduler
from workers.types import VerificationRequest

MAX_DISTANT_CROP_AREA = 0.3
"""As a fraction of the frame. A person in a crop this small hardly affects the frame's embedding."""


class StreamSignals:
    def __init__(
        self, model: DetectionModel, calibration: Calibration, get_marks: Callable[[], Sequence[EmbeddedMark]]
    ) -> None:
        graphs = list(model.graphs.values())
        self.scheduler = VerificationScheduler(graphs)
        self._graph_signal = GraphSignal(model.scorer)
        self._verification_signal = VerificationSignal(model)
        self._speed_signal = SpeedSignal(graphs)
        self._mark_signal = MarkSignal(model, get_marks)
        self._calibrated_signal = CalibratedSignal(
            [self._graph_signal, MotionSignal(graphs), self._speed_signal, self._verification_signal],
            model,
            calibration,
        )
        signals: list[Signal] = [  # Novelty overrides the signal before it, and marks override both.
            self._calibrated_signal,
            NoveltySignal(model, calibration),
            self._mark_signal,
        ]
        self.fusion = ScoreFusion(signals, len(model.labels))

    def learn_observation(
        self,
        observation: Observation,
        is_learnable: NDArray[np.bool_],
        opening_thresholds: Float32Array,
        has_open_incident: bool,
        is_normal: bool,
    ) -> None:
        """Calibrate. An event that a mark suppresses counts once, like an incident, and one that it boosts does not."""
        signal, marks = self._calibrated_signal, self._mark_signal
        has_suppressed_event = bool((marks.is_suppressed & (signal.calibrated_log_odds >= opening_thresholds)).any())
        has_event = has_open_incident or has_suppressed_event
        signal.learn_observation(observation, is_learnable & ~marks.is_boosted, has_event, is_normal)

    def request_verification(
        self, observation: Observation, jpeg: bytes, excess: Float32Array, is_open: NDArray[np.bool_]
    ) -> VerificationRequest | None:
        """Call this after `fusion.update`. `excess` is the log-odds minus the opening threshold."""
        signal = self._verification_signal
        excess = excess - np.minimum(signal.evidence, 0)
        if (box := observation.crop_box) and (box[2] - box[0]) * (box[3] - box[1]) <= MAX_DISTANT_CROP_AREA:
            excess += self._graph_signal.crop_lead * signal.needs_lying_person
        request = self.scheduler.update(observation, jpeg, excess, is_open)
        signal.retain_candidates(self.scheduler.is_candidate, is_open)
        self._speed_signal.is_candidate = self.scheduler.is_candidate
        return request
