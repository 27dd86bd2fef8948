"""Embeddings of normal footage, and the novelty of an observation relative to them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from schemas.base import Float32Array
from schemas.errors import InputError
from workers.detection.observations import Observation
from workers.types import SPEED_BAND_COUNT

STORED_KEYS = {"views": "embeddings", "speeds": "speeds", "nights": "night_flags"}
"""The field of `EmbeddingBank` for each safetensors key. The keys are part of the profile and calibration formats."""
MIN_NOVELTY_ROWS = 16
EXCLUSION_ROWS = 6
"""Rows this close in time are too correlated to measure the variation of normal footage."""
SAME_SCENE_DISTANCE = 0.12
"""A full frame within this cosine distance of a row shows the same scene."""
MIN_DISTANCE_SPREAD = 0.003
"""Keeps a bank of a still scene from scoring every flicker as extreme."""
SPEED_EPSILON = 0.03
LOG_SPEED_SPREAD = 0.12
MAX_PERSPECTIVE_LOG_RATIO = 0.4
"""A band's normal log speed is at most this far below that of the fastest band."""
MAX_SPEED_SCORE = 8.0


@dataclass(frozen=True)
class EmbeddingBank:
    """Rows are in time order."""

    embeddings: np.ndarray
    """(rows, 2, dim), float16: the full frame, then the crop or the full frame again."""
    speeds: np.ndarray
    """(rows, bands)."""
    night_flags: np.ndarray

    @classmethod
    def from_observations(cls, observations: Sequence[Observation]) -> Self:
        return cls(
            np.array([observation.vectors[[0, -1]] for observation in observations], np.float16),
            np.array([observation.motion.speeds for observation in observations], np.float32),
            np.array([observation.motion.night for observation in observations], np.float32),
        )

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        bank = cls(**{name: arrays.get(key, np.zeros(())) for key, name in STORED_KEYS.items()})
        expected_shapes = (*bank.night_flags.shape, 2), (*bank.night_flags.shape, SPEED_BAND_COUNT)
        if bank.embeddings.ndim != 3 or (bank.embeddings.shape[:2], bank.speeds.shape) != expected_shapes:
            shapes = {key: array.shape for key, array in bank.to_arrays().items()}
            raise InputError(f"the profile is damaged: its arrays of normal footage have inconsistent shapes {shapes}")
        return bank

    def to_arrays(self) -> dict[str, np.ndarray]:
        return {key: getattr(self, name) for key, name in STORED_KEYS.items()}

    def __len__(self) -> int:
        return len(self.speeds)

    def __add__(self, other: EmbeddingBank) -> EmbeddingBank:
        return EmbeddingBank(*(np.concatenate([array, getattr(other, name)]) for name, array in vars(self).items()))

    def __getitem__(self, rows: slice | np.ndarray) -> EmbeddingBank:
        return EmbeddingBank(self.embeddings[rows], self.speeds[rows], self.night_flags[rows])

    def sample_evenly(self, max_rows: int) -> EmbeddingBank:
        return self[np.linspace(0, len(self) - 1, min(max_rows, len(self))).round().astype(int)]


class NoveltyModel:
    """Scores k-nearest-neighbour distance and speed, in units of the variation of normal footage."""

    def __init__(self, bank: EmbeddingBank) -> None:
        self._vectors = bank.embeddings[:, 0].astype(np.float32)
        self._night_flags = set(bank.night_flags.tolist())
        self._neighbour_count = max(1, len(bank) // 100)
        rows = np.arange(len(bank))
        similarities = np.where(np.abs(rows[:, None] - rows) <= EXCLUSION_ROWS, -1, self._vectors @ self._vectors.T)
        median_distance, self._distance_limit = np.percentile(self._compute_knn_distance(similarities), [50, 95])
        self._distance_spread = max((self._distance_limit - median_distance) / 1.64, MIN_DISTANCE_SPREAD)
        log_speeds = np.log(np.percentile(bank.speeds, 97, axis=0) + SPEED_EPSILON)
        self._log_speed_limits = np.maximum(log_speeds, log_speeds.max() - MAX_PERSPECTIVE_LOG_RATIO)

    def matches_scene(self, frame_vector: Float32Array) -> bool:
        return bool(1 - (self._vectors @ frame_vector).max() < SAME_SCENE_DISTANCE)

    def has_lighting(self, observation: Observation) -> bool:
        """Check for rows in the observation's lighting mode, since daytime rows do not describe the night."""
        return observation.motion.night in self._night_flags

    def score_novelty(self, observation: Observation) -> float:
        """Return 0 at the limit of normal footage, and a negative value within it."""
        distance = self._compute_knn_distance(self._vectors @ observation.vectors[0])
        appearance_score = (distance - self._distance_limit) / self._distance_spread
        log_speeds = np.log(np.add(observation.motion.speeds, SPEED_EPSILON))
        speed_score = (log_speeds - self._log_speed_limits).max() / LOG_SPEED_SPREAD
        return float(max(appearance_score, -3) + np.clip(speed_score, -3, MAX_SPEED_SCORE)) / 2

    def _compute_knn_distance(self, similarities: np.ndarray) -> np.ndarray:
        nearest = np.partition(similarities, -self._neighbour_count)[..., -self._neighbour_count :]
        return np.asarray(1 - nearest.mean(axis=-1))
