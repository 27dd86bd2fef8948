"""What one camera has learned, by day and by night: embeddings of its normal footage, and each class's peaks."""

import logging
from collections.abc import Sequence

import numpy as np
from cachetools import LRUCache

from schemas.errors import InputError
from schemas.limits import MAX_ENTRIES
from schemas.profiles import Manifest, Profile
from workers.detection.calibration.embedding_bank import MIN_NOVELTY_ROWS, EmbeddingBank, NoveltyModel
from workers.detection.calibration.peak_history import PeakHistory
from workers.detection.observations import Observation

log = logging.getLogger(__name__)

MAX_ROWS = 96
MIN_INTERVAL_S = 1.0
MAX_INTERVAL_S = 40.0
"""The interval between rows grows to this as the bank fills, so that a full bank spans about an hour."""
MAX_HISTORIES = 2 * (MAX_ENTRIES + 1)
"""Per lighting mode. Those of classes that were removed are kept for a while, in case they return."""
LIGHTING_MODES = ("day", "night")


class Baseline:
    """A camera's normal footage in one lighting mode."""

    def __init__(self, bank: EmbeddingBank | None = None) -> None:
        self.bank = bank
        self._last_row_s = -np.inf
        self._novelty_model: NoveltyModel | None = None

    def add_observation(self, observation: Observation) -> None:
        """Append a row, unless the last one is too recent."""
        interval_s = MIN_INTERVAL_S + (MAX_INTERVAL_S - MIN_INTERVAL_S) * (len(self.bank or ()) / MAX_ROWS) ** 3
        if abs(observation.t - self._last_row_s) < interval_s:
            return
        row = EmbeddingBank.from_observations([observation])
        self.bank = (self.bank + row)[-MAX_ROWS:] if self.bank else row
        self._last_row_s = observation.t
        self._novelty_model = None

    def get_novelty_model(self) -> NoveltyModel | None:
        if self._novelty_model is None and self.bank and len(self.bank) >= MIN_NOVELTY_ROWS:
            self._novelty_model = NoveltyModel(self.bank)
        return self._novelty_model


class Calibration:
    def __init__(self, encoder_name: str, state: bytes | None = None) -> None:
        self._encoder_name = encoder_name
        self._baselines = {mode: Baseline() for mode in LIGHTING_MODES}
        self._histories = {mode: LRUCache[str, PeakHistory](MAX_HISTORIES) for mode in LIGHTING_MODES}
        try:
            if state:
                profile = Profile.from_bytes(state)
                profile.require_encoder(encoder_name)
                self._baselines |= {
                    mode: Baseline(EmbeddingBank.from_arrays(arrays))
                    for mode in LIGHTING_MODES
                    if (arrays := profile.get_arrays(mode))
                }
                for mode, histories in self._histories.items():
                    for graph_hash, array in profile.get_arrays(f"{mode}-peaks").items():
                        histories[graph_hash] = PeakHistory.from_array(array)
        except InputError as error:
            log.warning("A camera's stored calibration is unusable, and will be learned again: %s", error)

    def get_baseline(self, observation: Observation) -> Baseline:
        return self._baselines[LIGHTING_MODES[bool(observation.motion.night)]]

    def get_histories(self, observation: Observation, graph_hashes: Sequence[str]) -> list[PeakHistory]:
        """Return each graph's history in the observation's lighting mode. An edited graph starts a new one."""
        histories = self._histories[LIGHTING_MODES[bool(observation.motion.night)]]
        return [histories.setdefault(graph_hash, PeakHistory()) for graph_hash in graph_hashes]

    def to_bytes(self) -> bytes:
        """Serialize in the profile format, which is versioned and records the encoder."""
        banks = {mode: baseline.bank for mode, baseline in self._baselines.items() if baseline.bank}
        arrays = {f"{mode}/{key}": array for mode, bank in banks.items() for key, array in bank.to_arrays().items()}
        for mode, histories in self._histories.items():
            arrays |= {f"{mode}-peaks/{key}": history.to_array() for key, history in histories.items() if history.peaks}
        return Profile(Manifest(encoder=self._encoder_name), arrays).to_bytes()
