"""Weighted ROC and average precision. Scores are ranked once, so that each bootstrap resample only reweights them."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

type Float64Array = NDArray[np.float64]


class Ranking:
    """Scored items, grouped by video. `counts` is the number of times that each video occurs in a resample."""

    def __init__(
        self, scores: Sequence[Float64Array], positive: Sequence[Float64Array], weights: Sequence[Float64Array]
    ) -> None:
        self._video_indices = np.repeat(np.arange(len(scores)), [len(part) for part in scores])
        self._rank = np.unique(-np.concatenate([[], *scores]), return_inverse=True)[1]
        weight = np.concatenate([[], *weights])
        self._positive = weight * np.concatenate([[], *positive])
        self._negative = weight - self._positive

    def compute_auc(self, counts: Float64Array) -> float | None:
        """Return the probability that a positive item scores above a negative one. A tie counts as one half."""
        if (weights := self._sum_weights(counts)) is None:
            return None
        positive, negative = weights
        return float((negative * (positive.cumsum() - positive / 2)).sum() / (positive.sum() * negative.sum()))

    def compute_average_precision(self, counts: Float64Array) -> float | None:
        """Return the sum of precision times the increase in recall, without interpolation."""
        if (weights := self._sum_weights(counts)) is None:
            return None
        positive, negative = weights
        steps = positive > 0
        precision = positive.cumsum()[steps] / (positive + negative).cumsum()[steps]
        return float((precision * positive[steps]).sum() / positive.sum())

    def compute_roc(self, counts: Float64Array) -> tuple[Float64Array, Float64Array] | None:
        """Return the false and true positive rates, from (0, 0) to (1, 1)."""
        if (weights := self._sum_weights(counts)) is None:
            return None
        true_rate, false_rate = (np.append(0, weight.cumsum() / weight.sum()) for weight in weights)
        return false_rate, true_rate

    def _sum_weights(self, counts: Float64Array) -> tuple[NDArray, NDArray] | None:
        """Return the positive and negative weight at each distinct score, descending, or None if either total is 0."""
        item_counts = counts[self._video_indices]
        positive, negative = (
            np.bincount(self._rank, weight * item_counts) for weight in (self._positive, self._negative)
        )
        return (positive, negative) if positive.any() and negative.any() else None
