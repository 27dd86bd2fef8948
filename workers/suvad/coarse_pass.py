"""SUVAD's coarse pass: score a window against the lists, select the suspected classes, and localize them."""

from dataclasses import dataclass

import numpy as np

from schemas.base import Float32Array
from schemas.reviews import CONFIRMING_EVIDENCE, Frame, Window
from workers.missionhd.phrase_analysis import contains_any_phrase
from workers.suvad import prompts
from workers.suvad.evidence_estimator import EvidenceEstimator

TAU = 0.0
"""τ: the evidence above which frames go to the fine pass."""
MIN_SUSPECTED_EVIDENCE = -1.0
MAX_SUSPECTED_CLASSES = 3
NAMED_CLASS_EVIDENCE = 1.0
"""Added if the caption names the class, where the VLM does not score the caption."""


@dataclass(frozen=True)
class CoarseResult:
    evidence: Float32Array
    caption: str = ""
    caption_evidence: Float32Array | None = None


def build_questions(window: Window) -> list[str]:
    """Build one question per class. With only a normal list, the only class is `unusual`."""
    return [prompts.build_class_question(label, text, window.normal) for label, text in window.questions.items()]


def score_frames(estimator: EvidenceEstimator, window: Window, frames: list[Frame]) -> Float32Array:
    """Compute the (classes,) evidence for each abnormal class, minus the weighted evidence for the normal list."""
    jpegs, questions = [frame.jpeg for frame in frames], build_questions(window)
    if not window.normal:
        return estimator.score_frames(jpegs, questions)
    evidence = estimator.score_frames(jpegs, [*questions, prompts.build_normal_question(window.normal)])
    return evidence[:-1] - estimator.calibration.normal_weight * evidence[-1]


def score_window(estimator: EvidenceEstimator, window: Window) -> CoarseResult:
    """Compute s(C_i), as (classes,). A caption costs more than all other steps, so a patrol rarely gets one."""
    evidence = score_frames(estimator, window, window.frames)
    if not (window.thorough or window.suspicious or estimator.apply_fit(evidence).max() >= CONFIRMING_EVIDENCE):
        return CoarseResult(evidence)
    caption = estimator.generate_caption([frame.jpeg for frame in window.frames], prompts.WINDOW_CAPTION_PROMPT)
    if not (window.thorough or estimator.calibration.always_scores_captions):
        is_named = np.array([contains_any_phrase(caption, [label]) for label in window.questions], np.float32)
        return CoarseResult(evidence + NAMED_CLASS_EVIDENCE * is_named, caption)
    caption_evidence = estimator.score_caption(caption, build_questions(window))
    return CoarseResult(estimator.combine_evidence(evidence, caption_evidence), caption, caption_evidence)


def select_suspected_classes(evidence: Float32Array) -> list[int]:
    """Compute L'_a: the indices of the suspected classes, by descending (classes,) `evidence`."""
    indices = np.argsort(-evidence)[:MAX_SUSPECTED_CLASSES]
    return [int(index) for index in indices if evidence[index] > MIN_SUSPECTED_EVIDENCE]


def locate_anomalous_frames(estimator: EvidenceEstimator, window: Window, evidence: Float32Array) -> list[Frame]:
    """Compute H = H1 ∪ H2: the window if it exceeds τ, and the frames around its start if a suspected class does."""
    evidence = estimator.apply_fit(evidence)
    flagged = window.frames if window.suspicious or evidence.max() > TAU else []
    if window.earlier and (suspected := select_suspected_classes(evidence)):
        boundary_frames = [*window.earlier, *window.frames[: len(window.earlier)]]
        if estimator.apply_fit(score_frames(estimator, window, boundary_frames))[suspected].max() > TAU:
            return [*boundary_frames, *flagged[len(window.earlier) :]]
    return flagged
