"""Confidence intervals: a seeded bootstrap, and the Poisson bound of a count."""

from collections.abc import Sequence

import numpy as np
from scipy.special import gammaincinv

from service.evaluation.ranking_metrics import Float64Array

RESAMPLE_COUNT = 1000
CONFIDENCE = 0.95

type Interval = tuple[float, float]


def draw_resamples(unit_count: int, resamples: int = RESAMPLE_COUNT) -> Float64Array:
    """Return (resamples, unit_count): how often each unit occurs in each resample. It is empty below 2 units."""
    if unit_count < 2:
        return np.empty((0, unit_count))
    return np.random.default_rng(0).multinomial(unit_count, np.full(unit_count, 1 / unit_count), resamples) * 1.0


def compute_interval(values: Sequence[float | None] | Float64Array) -> Interval | None:
    """Return the percentile interval of a metric's resampled `values`, ignoring None and NaN."""
    samples = np.array(values, float)
    samples = samples[~np.isnan(samples)]
    if not len(samples) or np.ptp(samples) <= 1e-9:  # A zero-width interval, as for 10 events of 10, would mislead.
        return None
    low, high = np.quantile(samples, [(1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2])
    return float(low), float(high)


def compute_poisson_bound(count: int) -> float:
    """Return the one-sided upper confidence bound of a Poisson mean, given the observed `count`."""
    return float(gammaincinv(count + 1, CONFIDENCE))
