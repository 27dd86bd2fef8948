"""An incident's evidence from watch and review, and the status derived from it."""

import hashlib
import math
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import NamedTuple

from scipy.special import expit

from schemas.incidents import Incident, IncidentReview, Status
from schemas.reviews import CONFIRMING_EVIDENCE, Verdict
from workers.detection.incidents.explanation import explain_incident, has_supporting_caption
from workers.detection.results import IncidentUpdate, UpdateKind

DISMISSING_EVIDENCE = -2.0
"""An incident can be dismissed only if the evidence of every one of its reviews is at most this."""
MIN_REPORTED_INCREASE = 1.0


def create_stable_id(*parts: object) -> str:
    """Hash `parts` into a deterministic id, so that repeated work is not stored twice."""
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:20]


def get_wall_time(origin: datetime | None, t: float | None) -> datetime | None:
    return None if origin is None or t is None else origin + timedelta(seconds=t)


def _summarize_verdict(verdict: Verdict, label: str) -> IncidentReview:
    evidence = verdict.evidence[label]
    default_evidence = verdict.default_evidence.get(label, evidence)
    return IncidentReview(model=verdict.model, evidence=evidence, default_evidence=default_evidence)


class ReviewResult(NamedTuple):
    evidence: float
    end_s: float
    verdict: Verdict


@dataclass(eq=False)
class IncidentState:
    incident: Incident
    cues: list[str]
    origin: datetime | None
    opening_threshold: float
    peak: float = -math.inf
    """The highest log-odds from the signals."""
    snapshot: bytes | None = None
    reported_peak: float = 0.0
    best_review: ReviewResult | None = None
    """The highest evidence, with ties broken by `end_s`, so that the arrival order of verdicts has no effect."""
    review_error: str | None = None

    @property
    def status(self) -> Status:
        if (review := self.best_review) is None:
            return "suspected"
        if review.evidence >= CONFIRMING_EVIDENCE:
            return "confirmed"
        is_refuted = review.evidence <= DISMISSING_EVIDENCE and self.peak + review.evidence < self.opening_threshold
        is_described = has_supporting_caption(review.verdict, self.incident.label, self.cues)
        return "dismissed" if is_refuted and not (is_described or self.review_error) else "suspected"

    def update_peak(self, t: float, log_odds: float, jpeg: bytes, paths: list[str]) -> bool:
        """Record a new peak, and return whether it has risen enough to report."""
        self.peak, self.snapshot = log_odds, jpeg
        self.incident = self.incident.model_copy(update={"peak_s": t, "paths": paths})
        return log_odds >= self.reported_peak + MIN_REPORTED_INCREASE

    def add_verdict(self, end_s: float, verdict: Verdict) -> None:
        if verdict.outcome == "judged" and self.incident.label in verdict.evidence:
            review = ReviewResult(verdict.evidence[self.incident.label], end_s, verdict)
            if self.best_review is None or review[:2] >= self.best_review[:2]:
                self.best_review = review
        else:
            self.review_error = verdict.error or "it gave no answer"

    def set_end(self, end_s: float) -> None:
        self.incident = self.incident.model_copy(update={"end_s": round(end_s, 3)})

    def create_update(self, kind: UpdateKind) -> IncidentUpdate:
        """Recompute the incident's derived fields, and mark its peak and snapshot as reported."""
        incident, status = self.incident, self.status
        verdict = self.best_review.verdict if self.best_review else None
        log_odds = self.peak + (verdict.evidence[incident.label] if verdict else 0.0)
        fields = {
            "score": round(float(expit(log_odds)), 4),
            "status": status,
            "review": verdict and _summarize_verdict(verdict, incident.label),
            "explanation": explain_incident(incident, self.cues, status, verdict, self.review_error),
            "started_at": get_wall_time(self.origin, incident.start_s),
            "ended_at": get_wall_time(self.origin, incident.end_s),
        }
        self.incident, self.reported_peak = incident.model_copy(update=fields), self.peak
        snapshot, self.snapshot = self.snapshot, None
        return IncidentUpdate(kind, self.incident, snapshot or None)
