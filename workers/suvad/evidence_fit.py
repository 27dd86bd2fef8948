"""Fits the scale and offset of a VLM's evidence to labelled reviews."""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_expit

from schemas.reviews import ReviewFit

MIN_EXAMPLES_PER_SIDE = 4
PRIOR_SCALE_SPREAD = 0.5
PRIOR_OFFSET_SPREAD = 1.0
"""The standard deviations of the normal prior around the default, which is a scale of 1 and an offset of 0."""

type ReviewExample = tuple[float, bool]
"""The default evidence for a class, and whether the event was real."""


def fit_evidence(model: str, examples: Sequence[ReviewExample]) -> ReviewFit | None:
    """Run a regularized logistic regression. Return None unless both sides have `MIN_EXAMPLES_PER_SIDE` examples.

    The log-odds of the class balance are a fixed intercept, so that the fitted evidence is a log-likelihood ratio.
    """
    real_count = sum(is_real for _, is_real in examples)
    false_count = len(examples) - real_count
    if min(real_count, false_count) < MIN_EXAMPLES_PER_SIDE:
        return None
    evidence, is_real = np.array(examples, np.float64).T

    def compute_loss(parameters: np.ndarray) -> float:
        scale, offset = parameters
        log_odds = scale * evidence + offset + np.log(real_count / false_count)
        penalty = ((scale - 1) / PRIOR_SCALE_SPREAD) ** 2 + (offset / PRIOR_OFFSET_SPREAD) ** 2
        return float(penalty / 2 - log_expit((2 * is_real - 1) * log_odds).sum())

    scale, offset = minimize(compute_loss, np.array([1.0, 0.0]), bounds=[(0, None), (None, None)]).x.round(3).tolist()
    return ReviewFit(model=model, scale=scale, offset=offset, example_count=len(examples))


def describe_fit(fit: ReviewFit) -> str:
    parameters = f"scale {fit.scale:.2f}, offset {fit.offset:+.2f}"
    return f"review: fitted the evidence of {fit.model} to {fit.example_count} examples ({parameters})"
