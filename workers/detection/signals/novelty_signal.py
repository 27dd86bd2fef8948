"""Scores the `unusual` class by the distance from normal footage: the profile's, or else the camera's own."""

import math

from workers.detection.calibration.baseline import Baseline, Calibration
from workers.detection.detection_model import DetectionModel
from workers.detection.observations import Observation
from workers.detection.signals.protocol import SignalOutput

EXPOSURE_SETTLING_S = 3.0
"""Auto-exposure oscillates for about this long after the lights or the infrared switch."""
PROFILE_THRESHOLD = 1.0
BASELINE_THRESHOLD = 2.5
"""The novelty at which the log-odds are zero. A camera's baseline has fewer rows than a profile, so it is higher."""
DISABLED_LOG_ODDS = -12.0


class NoveltySignal:
    def __init__(self, model: DetectionModel, calibration: Calibration) -> None:
        self._model = model
        self._calibration = calibration
        self._is_known_scene = False
        self._previous_night: float | None = None
        self._lighting_changed_s = -math.inf

    def update(self, observation: Observation) -> SignalOutput:
        if (index := self._model.unusual_index) is None:
            return SignalOutput()
        if self._previous_night not in (None, observation.motion.night):
            self._lighting_changed_s = observation.t
        self._previous_night = observation.motion.night
        is_settled = observation.t - self._lighting_changed_s >= EXPOSURE_SETTLING_S
        baseline, novelty = self._calibration.get_baseline(observation), self._model.profile_novelty
        self._is_known_scene = self._is_known_scene or self._matches_profile(observation, baseline)
        if novelty and self._is_known_scene and novelty.has_lighting(observation):
            if is_settled:
                return SignalOutput(novelty.score_novelty(observation) - PROFILE_THRESHOLD, "replace", index)
        elif not self._model.unusual_requested:
            return SignalOutput(DISABLED_LOG_ODDS, "replace", index)
        elif is_settled and (novelty := baseline.get_novelty_model()):
            return SignalOutput(novelty.score_novelty(observation) - BASELINE_THRESHOLD, "max", index)
        return SignalOutput()

    def _matches_profile(self, observation: Observation, baseline: Baseline) -> bool:
        """Also try the camera's last normal frame: after an edit, a gap or a restart, an event may hide the scene."""
        novelty = self._model.profile_novelty
        vectors = [observation.vectors[0], *([baseline.bank.embeddings[-1, 0]] if baseline.bank else [])]
        return novelty is not None and any(map(novelty.matches_scene, vectors))
