"""The outputs of detection. The caller does the I/O."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

import numpy as np
from scipy.special import expit

from schemas.incidents import Incident, Score
from schemas.reviews import Window
from workers.detection.observations import Observation
from workers.types import VerificationRequest

MIN_PROBABILITY = 1e-6

type UpdateKind = Literal["opened", "updated", "closed"]


@dataclass(frozen=True)
class IncidentUpdate:
    kind: UpdateKind
    incident: Incident
    snapshot: bytes | None = None
    """The JPEG of the incident's peak, if it has changed."""


@dataclass(frozen=True)
class ScoreAdjustment:
    """The log-odds that review adds, by label, to the scores in [`from_s`, `to_s`)."""

    from_s: float
    to_s: float
    classes: dict[str, float]
    weight: float = 1.0
    """Overlapping adjustments are averaged with this weight."""


@dataclass
class DetectionResult:
    score: Score | None = None
    observation: Observation | None = None
    updates: list[IncidentUpdate] = field(default_factory=list)
    windows: list[Window] = field(default_factory=list)
    adjustments: list[ScoreAdjustment] = field(default_factory=list)
    verification_request: VerificationRequest | None = None
    """Answer it with `apply_verification` before the next sample. Without an answer, the graph decides alone."""


def create_score(t: float, log_odds: Mapping[str, float], wall_time: datetime | None) -> Score:
    probabilities = expit(np.array(list(log_odds.values()), np.float64))
    rounded = np.clip(probabilities, MIN_PROBABILITY, 1 - MIN_PROBABILITY).round(6).tolist()
    return Score(t=round(t, 3), score=max(rounded), classes=dict(zip(log_odds, rounded, strict=True)), at=wall_time)
