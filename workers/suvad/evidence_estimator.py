"""Converts a VLM's yes-or-no log-odds to evidence, which is added to a graph's log-odds.

A small model's bias towards "yes" varies with the image, the frame count and the wording, each by more than an event
changes the answer. So two baselines are subtracted: a control question on the same frames, and the same question on
two reference images.
"""

import threading
from collections.abc import MutableMapping, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from schemas.base import Float32Array
from schemas.errors import VlmError
from schemas.reviews import ReviewFit
from workers.images import encode_jpeg
from workers.inference.protocols import Vlm
from workers.photos import load_photo
from workers.suvad.prompts import YES_NO_SUFFIX, build_caption_question

CONTROL_QUESTION = "Is there an elephant?" + YES_NO_SUFFIX
REFERENCE_CAPTION = "A person is walking past some furniture and a door."
MAX_CAPTION_TOKENS = 32
MAX_OFFSET_OVER_BLANK = 2.5
"""In log-odds. A larger excess over the blank image means that the reference photograph shows the queried subject."""
CLUTTER_OFFSET = 1.3
"""In log-odds. The mean excess of a cluttered indoor scene over the reference images, on the library's questions."""
MAX_EVIDENCE = 4.0
"""Prevents a single answer from outweighing a very high graph score."""
LARGE_MODEL_CONFIDENCE = 6.0
"""The absolute log-odds on the control question. SmolVLM2-500M stays far below it."""


@dataclass(frozen=True)
class VlmCalibration:
    subtracts_baselines: bool
    always_scores_captions: bool
    """If false, only a thorough review scores the caption."""
    gain: float
    centre: float
    """The log-odds that give an evidence of 0."""
    caption_weight: float
    """The caption's fraction of the evidence. The frames give the rest."""
    normal_weight: float
    """The fraction of the normal list's evidence that is subtracted from each class's."""


SMALL_MODEL_CALIBRATION = VlmCalibration(
    subtracts_baselines=True, always_scores_captions=False, gain=0.6, centre=1.4, caption_weight=0.2, normal_weight=0.05
)
"""Fitted for SmolVLM2-500M on the train splits of the falls and fights datasets."""
LARGE_MODEL_CALIBRATION = VlmCalibration(
    subtracts_baselines=False, always_scores_captions=True, gain=0.4, centre=0.0, caption_weight=0.3, normal_weight=0.25
)
"""For a model with unbiased answers. The gain reduces its overconfidence. These values are not fitted."""


def select_calibration(vlm: Vlm, deadline: float | None) -> VlmCalibration:
    """Select by the model's confidence on the control question, because its name can be any directory or alias."""
    [log_odds] = _query_vlm(vlm, [_get_reference_jpegs()[1]], [CONTROL_QUESTION], deadline)
    return LARGE_MODEL_CALIBRATION if abs(log_odds) >= LARGE_MODEL_CONFIDENCE else SMALL_MODEL_CALIBRATION


@dataclass(frozen=True)
class EvidenceEstimator:
    """Queries a VLM within one review's deadline. The `score_` methods return (questions,) default evidence."""

    vlm: Vlm
    calibration: VlmCalibration
    fit: ReviewFit
    offsets: MutableMapping[tuple[int, str], float]
    """A cache of reference log-odds by frame count (0 for a caption) and question, shared between reviews."""
    offsets_lock: threading.Lock
    deadline: float | None

    def score_frames(self, jpegs: Sequence[bytes], questions: Sequence[str]) -> Float32Array:
        offsets = self._get_offsets(len(jpegs), questions)
        return self._to_evidence(self._measure_log_odds(jpegs, questions) - offsets)

    def score_caption(self, caption: str, questions: Sequence[str]) -> Float32Array:
        offsets = self._get_offsets(0, questions)
        return self._to_evidence(self._measure_log_odds([], questions, caption) - offsets)

    def combine_evidence(self, frame_evidence: Float32Array, caption_evidence: Float32Array) -> Float32Array:
        return frame_evidence + self.calibration.caption_weight * (caption_evidence - frame_evidence)

    def apply_fit(self, default_evidence: Float32Array) -> Float32Array:
        return np.clip(self.fit.scale * default_evidence + self.fit.offset, -MAX_EVIDENCE, MAX_EVIDENCE)

    def generate_caption(self, jpegs: Sequence[bytes], prompt: str) -> str:
        """Caption the frames. A truncated last sentence is dropped if a complete one precedes it."""
        text = " ".join(self.vlm.generate_text(jpegs, prompt, MAX_CAPTION_TOKENS, self.deadline).split())
        if not any(character.isalpha() for character in text):
            raise VlmError("the model's caption contains no words")
        return text[: text.rfind(". ") + 1] if ". " in text and not text.endswith(".") else text

    def _to_evidence(self, log_odds: Float32Array) -> Float32Array:
        return np.clip(self.calibration.gain * (log_odds - self.calibration.centre), -MAX_EVIDENCE, MAX_EVIDENCE)

    def _get_offsets(self, frame_count: int, questions: Sequence[str]) -> Float32Array:
        if not self.calibration.subtracts_baselines:
            return np.zeros(len(questions), np.float32)
        with self.offsets_lock:
            offsets = {question: self.offsets.get((frame_count, question)) for question in questions}
        if missing := [question for question, offset in offsets.items() if offset is None]:
            for question, offset in zip(missing, self._measure_offsets(frame_count, missing).tolist(), strict=True):
                with self.offsets_lock:
                    offsets[question] = self.offsets[frame_count, question] = offset
        return np.array([offsets[question] for question in questions], np.float32)

    def _measure_offsets(self, frame_count: int, questions: Sequence[str]) -> Float32Array:
        if not frame_count:
            return self._measure_log_odds([], questions, REFERENCE_CAPTION)
        blank, photo = (self._measure_log_odds([jpeg] * frame_count, questions) for jpeg in _get_reference_jpegs())
        return (blank + np.minimum(photo, blank + MAX_OFFSET_OVER_BLANK)) / 2 + CLUTTER_OFFSET

    def _measure_log_odds(self, jpegs: Sequence[bytes], questions: Sequence[str], caption: str = "") -> Float32Array:
        """Return each question's log-odds, minus the control question's if the calibration subtracts baselines."""
        prompts = [*questions, CONTROL_QUESTION] if self.calibration.subtracts_baselines else list(questions)
        prompts = [build_caption_question(caption, prompt) for prompt in prompts] if caption else prompts
        log_odds = _query_vlm(self.vlm, jpegs, prompts, self.deadline)
        return log_odds[:-1] - log_odds[-1] if self.calibration.subtracts_baselines else log_odds


def _query_vlm(vlm: Vlm, jpegs: Sequence[bytes], questions: Sequence[str], deadline: float | None) -> Float32Array:
    log_odds = np.array(vlm.score_questions(jpegs, questions, deadline), np.float32)
    if log_odds.shape != (len(questions),) or not np.isfinite(log_odds).all():
        raise VlmError("the model did not return one finite log-odds value for each question")
    return log_odds


@cache
def _get_reference_jpegs() -> tuple[bytes, bytes]:
    """Return a blank image, and a photograph in which no event occurs."""
    return encode_jpeg(np.full((224, 224, 3), 128, np.uint8)), encode_jpeg(load_photo("photographer"))
