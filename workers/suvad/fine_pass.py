"""SUVAD's fine pass: caption correction, score fusion and smoothing, frame by frame."""

import numpy as np
lazy from scipy.signal import savgol_coeffs  # Slow to import, and only a thorough review needs it.

from schemas.base import Float32Array

ALPHA = 0.4
BETA = 0.6
CORRECTION_RADIUS = 2
SMOOTHING_WINDOW_S = 5.0
SMOOTHING_ORDER = 1
"""The paper's cubic, fitted to so few samples and evaluated at the newest, would remove almost no noise."""


def correct_captions(images: Float32Array, captions: Float32Array, radius: int = CORRECTION_RADIUS) -> list[int]:
    """Find each image's most similar caption within `radius` frames, by index. Both are (frames, dimensions)."""
    indices = np.arange(len(images))
    similarity = np.where(np.abs(indices[:, None] - indices) <= radius, images @ captions.T, -np.inf)
    return list(similarity.argmax(axis=1).tolist())


def fuse_scores(window_scores: Float32Array, frame_scores: Float32Array) -> Float32Array:
    """Eq. 4: compute α s(C_i) + β s(F_j), as (frames, classes), from (classes,) and (frames, classes)."""
    return ALPHA * window_scores + BETA * frame_scores


def smooth_scores(
    scores: Float32Array, interval_s: float, window_s: float = SMOOTHING_WINDOW_S, order: int = SMOOTHING_ORDER
) -> Float32Array:
    """Apply a causal Savitzky-Golay filter to (frames, ...): evaluate each fit at the newest sample of its window."""
    smoothed = scores.copy()
    for end in range(len(scores)):
        if (length := min(end + 1, round(window_s / interval_s))) > order + 1:
            smoothed[end] = savgol_coeffs(length, order, pos=length - 1, use="dot") @ scores[end + 1 - length : end + 1]
    return smoothed
