"""Scores after review: the signals' log-odds plus the verdicts' evidence."""

from collections.abc import Sequence

import numpy as np
from scipy.special import logit

from schemas.incidents import Score
from schemas.reviews import Verdict
from workers.detection.results import ScoreAdjustment, create_score
from workers.detection.review.window_buffer import FRAME_INTERVAL_S, WindowSummary

HOLD_S = 3.0
"""A verdict applies for this long after its window, unless another window covers that time."""


def create_adjustments(summary: WindowSummary, verdict: Verdict) -> list[ScoreAdjustment]:
    half_s = FRAME_INTERVAL_S / 2
    by_frame = [ScoreAdjustment(frame.t - half_s, frame.t + half_s, frame.classes) for frame in verdict.frames]
    fallback = ScoreAdjustment(summary.from_s, summary.to_s + HOLD_S, verdict.evidence, weight=1e-6)
    return [fallback, *(by_frame or [ScoreAdjustment(summary.from_s, summary.to_s, verdict.evidence)])]


def adjust_scores(scores: Sequence[Score], adjustments: Sequence[ScoreAdjustment]) -> list[Score]:
    """Add the weighted mean of `adjustments` to `scores`, which are in time order and all have the same classes."""
    if not scores or not adjustments:
        return list(scores)
    times, labels = np.array([score.t for score in scores]), list(scores[0].classes)
    sums, weights = np.zeros((2, len(scores), len(labels)))
    for adjustment in sorted(adjustments, key=lambda adjustment: (adjustment.from_s, adjustment.to_s)):
        rows = slice(*np.searchsorted(times, [adjustment.from_s - 1e-3, adjustment.to_s - 1e-3]))
        columns = [labels.index(label) for label in adjustment.classes]
        sums[rows, columns] += adjustment.weight * np.array(list(adjustment.classes.values()))
        weights[rows, columns] += adjustment.weight
    adjusted = list(scores)
    for row in np.flatnonzero(weights.any(axis=1)).tolist():
        log_odds = logit([scores[row].classes[label] for label in labels]) + sums[row] / np.maximum(weights[row], 1e-12)
        adjusted[row] = create_score(scores[row].t, dict(zip(labels, log_odds, strict=True)), scores[row].at)
    return adjusted
