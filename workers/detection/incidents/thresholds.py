"""The log-odds at which incidents open and close."""

import math
from dataclasses import dataclass

import numpy as np

from schemas.base import Float32Array
from schemas.definitions import Definitions, normalize_phrase
from schemas.rules import Rules
from workers.detection.detection_model import DetectionModel

SENSITIVITY_RANGE = 6.0
"""From sensitivity 0 to 1, the opening threshold falls by this much. At 0.5, one class opens at a score of 0.5."""
CLASS_COUNT_PENALTY = 0.35
"""Each class can raise a false alert, so the thresholds rise by this times the logarithm of the class count."""
HYSTERESIS = 1.25


@dataclass(frozen=True)
class Thresholds:
    """Each array is (classes,)."""

    opening: Float32Array
    closing: Float32Array
    min_duration_s: Float32Array


def compute_thresholds(model: DetectionModel, rules: Rules, default_sensitivity: float) -> Thresholds:
    opening = SENSITIVITY_RANGE * (0.5 - get_sensitivities(model.labels, rules, default_sensitivity))
    opening += CLASS_COUNT_PENALTY * math.log(len(model.labels) or 1)
    min_durations = get_min_durations(model.labels, model.definitions, rules)
    return Thresholds(opening, opening - np.float32(HYSTERESIS), min_durations)


def get_sensitivities(labels: list[str], rules: Rules, default_sensitivity: float) -> Float32Array:
    sensitivity = default_sensitivity if rules.sensitivity is None else rules.sensitivity
    return _get_class_values(labels, rules.class_sensitivity, sensitivity)


def get_min_durations(labels: list[str], definitions: Definitions, rules: Rules) -> Float32Array:
    """Return the longer of each entry's own minimum duration and the stream's."""
    own = np.array([definitions.get_conditions(label).min_duration_s or 0 for label in labels], np.float32)
    return np.maximum(own, _get_class_values(labels, rules.min_duration_s, 0.0))


def _get_class_values(labels: list[str], values: dict[str, float], default: float) -> Float32Array:
    normalized = {normalize_phrase(label): value for label, value in values.items()}
    return np.array([normalized.get(normalize_phrase(label), default) for label in labels], np.float32)
