"""Subtracts what a camera usually scores from other signals, and learns it in blocks of time."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from schemas.base import Float32Array
from workers.detection.calibration.baseline import Calibration
from workers.detection.calibration.peak_history import MAX_SHIFT
from workers.detection.detection_model import DetectionModel
from workers.detection.observations import Observation
from workers.detection.signals.fusion import combine_signals
from workers.detection.signals.protocol import Signal, SignalOutput
from workers.missionhd.class_parameters import hash_graph

BLOCK_S = 10.0
CLEAR_EVENT_LOG_ODDS = MAX_SHIFT + 1
"""A block that reaches this before calibration is never learned, however often it repeats."""


class CalibratedSignal:
    def __init__(self, signals: Sequence[Signal], model: DetectionModel, calibration: Calibration) -> None:
        self._signals = signals
        self._calibration = calibration
        self._graph_hashes = list(map(hash_graph, model.graphs.values()))
        self._night: float | None = None
        self._shifts = np.zeros(len(model.labels), np.float32)
        self._log_odds = self._sustained = np.full_like(self._shifts, -np.inf)
        self._start_block(math.nan)

    def _start_block(self, t: float) -> None:
        self._block_start_s = t
        self._peaks: Float32Array = np.full_like(self._shifts, -np.inf)
        self._is_normal: bool = True
        self._has_motion: bool = False

    @property
    def calibrated_log_odds(self) -> Float32Array:
        return self._log_odds - self._shifts

    def update(self, observation: Observation) -> SignalOutput:
        if observation.motion.night != self._night:
            self._night = observation.motion.night
            self._histories = self._calibration.get_histories(observation, self._graph_hashes)
            self._update_shifts()
            self._start_block(observation.t)
        previous, self._log_odds = self._log_odds, combine_signals(self._signals, observation, len(self._shifts))
        self._sustained = np.minimum(previous, self._log_odds)  # An incident needs two consecutive samples.
        return SignalOutput(self.calibrated_log_odds)

    def learn_observation(
        self, observation: Observation, is_learnable: NDArray[np.bool_], has_open_incident: bool, is_normal: bool
    ) -> None:
        """Call this after `update`. `is_learnable` is by class. A block in which `is_normal` was false is discarded.

        A block ends only while no incident is open, so an event of any length counts once, and after it is over.
        """
        t = observation.t
        self._peaks = np.where(is_learnable, np.maximum(self._peaks, self._sustained), self._peaks)
        self._is_normal &= is_normal
        self._has_motion |= observation.motion.moving_fraction > 0
        if t - self._block_start_s < BLOCK_S or has_open_incident:
            return
        if self._is_normal and self._peaks.max() < CLEAR_EVENT_LOG_ODDS:
            duration_s = t - self._block_start_s
            indices = {self._graph_hashes[index]: index for index in np.flatnonzero(self._peaks > -math.inf)}
            for index in indices.values():  # Rules with one graph share a history.
                self._histories[index].add_block(float(self._peaks[index]), duration_s, duration_s * self._has_motion)
            self._update_shifts()
        self._start_block(t)

    def _update_shifts(self) -> None:
        self._shifts = np.array([history.compute_shift() for history in self._histories], np.float32)
