"""Evidence from the latest verification of each candidate. It lasts as long as the class stays a candidate."""

import numpy as np
from numpy.typing import NDArray

from schemas.base import Float32Array
from schemas.graphs import Graph
from workers.detection.detection_model import DetectionModel
from workers.detection.observations import Observation
from workers.detection.signals.protocol import SignalOutput
from workers.detection.verification.actions import compute_action_evidence
from workers.detection.verification.preconditions import PRECONDITIONS
from workers.missionhd.temporal_head import ALERT_MARGIN, LOG_ODDS_PER_COSINE
from workers.types import ObjectDetections, Verification

PERSON_CROP_PENALTY = 1.0
"""One crop is noisier than the mean of a frame and its motion crop."""
PERSON_CROP_TTL_S = 30.0
"""Applies only while verification fails or is skipped."""


class VerificationSignal:
    def __init__(self, model: DetectionModel) -> None:
        self._model = model
        self._graphs = list(model.graphs.values())
        self._is_open = np.zeros(len(self._graphs), np.bool_)
        self._verified_s = 0.0
        self._previous_detections: ObjectDetections | None = None
        self.evidence = np.zeros(len(self._graphs), np.float32)
        self.needs_lying_person = np.array([graph.precondition == "lying_person" for graph in self._graphs], np.bool_)
        self._person_log_odds: Float32Array = np.full_like(self.evidence, -np.inf)

    def update(self, observation: Observation) -> SignalOutput:
        if verification := observation.verification:
            evidence = np.array([compute_action_evidence(graph, verification.similarities) for graph in self._graphs])
            if detections := verification.detections:
                evidence += [self._check_precondition(graph, detections, verification) for graph in self._graphs]
                self._previous_detections = detections
            self._person_log_odds, self._verified_s = self._score_person_crops(detections), observation.t
            # An incident stays open on its own score, even if the detector then loses the person.
            self.evidence = np.where(self._is_open, np.maximum(evidence, self.evidence), evidence).astype(np.float32)
        if observation.t - self._verified_s > PERSON_CROP_TTL_S:
            self._person_log_odds.fill(-np.inf)
        return SignalOutput(self.evidence, floor=self._person_log_odds + self.evidence)

    def retain_candidates(self, is_candidate: NDArray[np.bool_], is_open: NDArray[np.bool_]) -> None:
        self.evidence, self._is_open = self.evidence * is_candidate, is_open
        self._person_log_odds[~is_candidate] = -np.inf
        if not is_candidate.any():
            self._previous_detections = None

    def _score_person_crops(self, detections: ObjectDetections | None) -> Float32Array:
        """Score a person who is too small to affect the frame's embedding, and who may have stopped moving."""
        objects = detections.objects if detections else ()
        if not (vectors := [each.vector for each in objects if each.vector is not None]):
            return np.full_like(self.evidence, -np.inf)
        margins = self._model.scorer.compute_margins(np.stack(vectors)).max(axis=0)
        log_odds = LOG_ODDS_PER_COSINE * (margins - ALERT_MARGIN) - PERSON_CROP_PENALTY
        return np.where(self.needs_lying_person, log_odds, np.float32(-np.inf))

    def _check_precondition(self, graph: Graph, detections: ObjectDetections, verification: Verification) -> float:
        if graph.precondition is None:
            return 0.0
        classes, check = PRECONDITIONS[graph.precondition]
        return check(detections, self._previous_detections) if classes <= verification.object_classes else 0.0
