"""Applies marks: suppresses samples that resemble a false incident, and raises those that resemble a real one.

All embeddings of one camera are similar, so they are compared after the scene's mean is subtracted. Suppression is
decided from uncalibrated margins, and never reaches a sample whose margin is clearly above the marked incident's.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from schemas.base import Float32Array
from schemas.definitions import normalize_phrase
from workers.detection.calibration.embedding_bank import SAME_SCENE_DISTANCE
from workers.detection.detection_model import DetectionModel
from workers.detection.marks import EmbeddedMark
from workers.detection.observations import Observation
from workers.detection.signals.protocol import SignalOutput

NOISE_ENERGY = 0.02
"""About the squared distance between two samples of an unchanged scene. It keeps their similarity near 1."""
SIMILARITY_RANGE = (0.3, 1.0)
"""Below this range, a mark has no effect. The next two ranges are interpolated over it."""
MARGIN_ALLOWANCE_RANGE = (-0.007, 0.011)
"""In cosine units: a sample is suppressed if its margin exceeds the false incident's peak by at most this."""
BOOST_RANGE = (0.0, 2.0)
"""In log-odds."""
SUPPRESSED_LOG_ODDS = -8.0


class _ScoredMark(NamedTuple):
    """A mark under the current definitions. Each array is (classes,)."""

    mark: EmbeddedMark
    is_false: np.ndarray
    is_real: np.ndarray
    peak_margins: Float32Array


class MarkSignal:
    def __init__(self, model: DetectionModel, get_marks: Callable[[], Sequence[EmbeddedMark]]) -> None:
        """`get_marks` must return the same object until the marks change."""
        self._model = model
        self._get_marks = get_marks
        self._marks: Sequence[EmbeddedMark] = ()
        self._scored_marks: list[_ScoredMark] = []
        self.is_suppressed = self.is_boosted = np.zeros(len(model.labels), np.bool_)
        """By class, for the latest observation."""

    def update(self, observation: Observation) -> SignalOutput:
        if (marks := self._get_marks()) is not self._marks:
            self._marks, self._scored_marks = marks, list(map(self._score_mark, marks))
            self.is_suppressed = self.is_boosted = np.zeros_like(self.is_suppressed)
        if not self._scored_marks:
            return SignalOutput()
        vectors = observation.vectors[[0, -1]]
        margins = self._compute_margins(vectors[None])[0]
        real_similarities, false_similarities = np.zeros((2, len(margins)), np.float32)
        for mark, is_false, is_real, peak_margins in self._scored_marks:
            similarity, is_nearer_than_scene = _compare_to_mark(vectors, mark)
            if similarity >= SIMILARITY_RANGE[0]:
                is_weaker = margins <= peak_margins + np.interp(similarity, SIMILARITY_RANGE, MARGIN_ALLOWANCE_RANGE)
                false_similarities = np.maximum(false_similarities, similarity * (is_false & is_weaker))
                real_similarities = np.maximum(real_similarities, similarity * (is_real & is_nearer_than_scene))
        boosts = np.interp(real_similarities, SIMILARITY_RANGE, BOOST_RANGE).astype(np.float32)
        self.is_suppressed, self.is_boosted = false_similarities > real_similarities, boosts > 0
        ceiling = np.where(self.is_suppressed, SUPPRESSED_LOG_ODDS, np.inf).astype(np.float32)
        return SignalOutput(boosts, ceiling=ceiling)

    def _score_mark(self, mark: EmbeddedMark) -> _ScoredMark:
        labels = np.array([normalize_phrase(label) for label in self._model.labels])
        is_marked, is_real = labels == normalize_phrase(mark.label), labels == normalize_phrase(mark.true_label or "")
        if mark.true_label is None:  # Otherwise a related class would report the same false alarm instead.
            is_marked = self._model.related_classes[:, is_marked].any(axis=1)
        return _ScoredMark(mark, is_marked & ~is_real, is_real, self._compute_margins(mark.exemplars).max(axis=0))

    def _compute_margins(self, rows: Float32Array) -> Float32Array:
        """Map (rows, 2, dim) to (rows, classes)."""
        margins = self._model.scorer.compute_margins(rows.reshape(-1, rows.shape[-1]))
        return margins.reshape(len(rows), 2, -1).mean(axis=1)


def _compare_to_mark(vectors: Float32Array, mark: EmbeddedMark) -> tuple[float, bool]:
    """Return the best exemplar's similarity, from -1 to 1, and whether an exemplar is nearer than the scene's mean."""
    if 1 - (mark.exemplars[:, 0] @ vectors[0]).max() > SAME_SCENE_DISTANCE:
        return 0.0, False
    residual = (vectors - mark.scene_mean).ravel()
    exemplars = (mark.exemplars - mark.scene_mean).reshape(len(mark.exemplars), -1)
    products, energies = 2 * exemplars @ residual, np.square(exemplars).sum(axis=1)
    similarities = (products + NOISE_ENERGY) / (energies + residual @ residual + NOISE_ENERGY)
    return float(similarities.max()), bool((products > energies).any())
