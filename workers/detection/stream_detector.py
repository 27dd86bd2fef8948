"""Turns one stream's observations into log-odds and incidents, and calibrates on its normal footage."""

import math
from datetime import datetime
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from schemas.rules import Rules
from workers.detection.calibration.baseline import Calibration
from workers.detection.condition_gate import ConditionGate
from workers.detection.detection_model import DetectionModel
from workers.detection.incidents.hysteresis import HysteresisTrigger
from workers.detection.incidents.state import get_wall_time
from workers.detection.incidents.thresholds import compute_thresholds
from workers.detection.incidents.tracker import IncidentTracker
from workers.detection.marks import EmbeddedMark
from workers.detection.observations import Observation
from workers.detection.results import IncidentUpdate
from workers.detection.signals.novelty_signal import DISABLED_LOG_ODDS
from workers.detection.signals.stream_signals import StreamSignals
from workers.types import VerificationRequest

MIN_PEAK_INCREASE = 0.01


class Detection(NamedTuple):
    observation: Observation
    log_odds: dict[str, float]
    max_excess: float
    """The maximum over the classes of the log-odds minus the opening threshold."""
    updates: list[IncidentUpdate]
    verification_request: VerificationRequest | None
    is_learnable: NDArray[np.bool_]
    """(classes,): false where a schedule, a region or a minimum duration could keep a real event from opening."""


class StreamDetector:
    """Detects the classes in `model.labels`. `start_time` is the UTC time of t = 0, which schedules need."""

    def __init__(
        self,
        model: DetectionModel,
        rules: Rules,
        default_sensitivity: float,
        calibration: Calibration,
        incidents: IncidentTracker,
        start_time: datetime | None,
    ) -> None:
        self.model = model
        self.thresholds = compute_thresholds(model, rules, default_sensitivity)
        self.trigger = HysteresisTrigger()
        self.incidents = incidents
        self.marks: tuple[EmbeddedMark, ...] = ()
        self._schedule = rules.schedule
        self._start_time = start_time
        self._gate = ConditionGate(model, rules)
        self._default_sensitivity = default_sensitivity
        self._calibration = calibration
        self._signals = self._create_signals()

    def process_observation(self, observation: Observation, jpeg: bytes) -> Detection:
        t, labels = observation.t, self.model.labels
        is_enabled = self._gate.update(observation, get_wall_time(self._start_time, t))
        log_odds = np.where(is_enabled, self._signals.fusion.update(observation), np.float32(DISABLED_LOG_ODDS))
        is_armed = self.is_armed(t)
        can_open = self._signals.scheduler.can_open & is_armed
        opened, closed = self.trigger.update(t, labels, log_odds, self.thresholds, self.model.related_classes, can_open)
        updates = [self.incidents.close_incident(interval) for interval in closed]
        for interval in opened:
            self.incidents.open[interval.label] = self.incidents.create_state(
                interval.label, interval.crossing_s, interval.start_s, t, self.model, self.thresholds
            )
        log_odds_by_label = dict(zip(labels, log_odds.tolist(), strict=True))
        updates += self._update_peaks(observation, log_odds_by_label, jpeg)
        excess = log_odds - self.thresholds.opening
        is_open = np.array([label in self.incidents.open for label in labels])
        request = self._signals.request_verification(observation, jpeg, np.where(is_armed, excess, -np.inf), is_open)
        is_pending = (self.thresholds.min_duration_s > 0) & (log_odds >= self.thresholds.closing) & ~is_open
        is_learnable = is_enabled & is_armed & ~is_pending
        return Detection(observation, log_odds_by_label, float(excess.max()), updates, request, is_learnable)

    def update_calibration(self, detection: Detection, is_healthy: bool) -> None:
        """Learn from the observation. The baseline takes nothing from an incident unless it is dismissed."""
        observation, states = detection.observation, self.incidents.open.values()
        # The result for a file must not depend on the latency of verdicts.
        is_confirmed = self.incidents.origin is not None and any(state.status == "confirmed" for state in states)
        self._signals.learn_observation(
            observation, detection.is_learnable, self.thresholds.opening, bool(states), is_healthy and not is_confirmed
        )
        if is_healthy and (self.incidents.has_only_dismissed() if states else detection.max_excess < 0):
            self._calibration.get_baseline(observation).add_observation(observation)

    def reconfigure(self, model: DetectionModel, rules: Rules) -> list[IncidentUpdate]:
        """Switch to `model` and `rules`, and close the incidents of classes that no longer exist."""
        if model is not self.model:
            self.model = model
            self._signals = self._create_signals()
        self._schedule = rules.schedule
        self._gate = ConditionGate(model, rules)
        self.thresholds = compute_thresholds(model, rules, self._default_sensitivity)
        return [self.incidents.close_incident(interval) for interval in self.trigger.close_except(model.labels)]

    def interrupt(self) -> list[IncidentUpdate]:
        """Reset the signals and close every incident."""
        self._signals = self._create_signals()
        return [self.incidents.close_incident(interval) for interval in self.trigger.close_except([])]

    def is_armed(self, t: float) -> bool:
        wall_time = get_wall_time(self._start_time, t)
        return wall_time is None or self._schedule is None or self._schedule.includes_time(wall_time)

    def _create_signals(self) -> StreamSignals:
        return StreamSignals(self.model, self._calibration, lambda: self.marks)

    def _update_peaks(self, observation: Observation, log_odds: dict[str, float], jpeg: bytes) -> list[IncidentUpdate]:
        updates = []
        for label, state in self.incidents.open.items():
            if log_odds[label] > state.peak + MIN_PEAK_INCREASE:
                is_new = state.peak == -math.inf
                paths = self.model.scorer.get_strongest_paths(observation.vectors.mean(axis=0), label)
                if state.update_peak(round(observation.t, 3), log_odds[label], jpeg, paths) or is_new:
                    updates.append(state.create_update("opened" if is_new else "updated"))
        return updates
