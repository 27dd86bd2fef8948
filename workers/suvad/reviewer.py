"""Reviews a window with the coarse and fine passes, and builds its verdict."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from cachetools import LRUCache

from schemas.base import Float32Array
from schemas.definitions import UNUSUAL, normalize_phrase
from schemas.errors import VlmError
from schemas.reviews import Frame, FrameEvidence, ReviewFit, Verdict, Window
from workers.inference.protocols import Encoder, Vlm
from workers.suvad.coarse_pass import build_questions, locate_anomalous_frames, score_frames, score_window
from workers.suvad.evidence_estimator import EvidenceEstimator, VlmCalibration, select_calibration
from workers.suvad.fine_pass import correct_captions, fuse_scores, smooth_scores
from workers.suvad.prompts import FRAME_CAPTION_PROMPT

CAPTION_CACHE_SIZE = 256
OFFSET_CACHE_SIZE = 20_000
MIN_SUPPORTING_EVIDENCE = 1.0
"""The evidence from a caption alone at which it supports a class."""


@dataclass(frozen=True)
class ReviewOptions:
    """The steps that a thorough review adds to the coarse pass."""

    fine: bool = True
    correction: bool = True
    smoothing: bool = True


class Reviewer:
    """Thread-safe, and stateless apart from caches. `concurrency` is the useful number of simultaneous reviews."""

    def __init__(
        self,
        vlm: Vlm,
        get_encoder: Callable[[], Encoder],
        options: ReviewOptions | None = None,
        get_fits: Callable[[], Sequence[ReviewFit]] = list,
    ) -> None:
        self._get_fits = get_fits
        self._vlm = vlm
        self._get_encoder = get_encoder
        self._options = options or ReviewOptions()
        self._calibration: VlmCalibration | None = None
        self._captions = LRUCache[bytes, str](CAPTION_CACHE_SIZE)
        self._offsets = LRUCache[tuple[int, str], float](OFFSET_CACHE_SIZE)
        self._cache_lock = threading.Lock()

    @property
    def concurrency(self) -> int:
        return self._vlm.concurrency

    def review_window(self, window: Window, deadline: float | None = None) -> Verdict:
        """Review `window`. A failed, empty or late VLM response gives a verdict whose outcome is `unknown`."""
        try:
            self._calibration = self._calibration or select_calibration(self._vlm, deadline)
            name = self._vlm.name
            fit = next((fit for fit in self._get_fits() if fit.model == name), ReviewFit(model=name))
            estimator = EvidenceEstimator(self._vlm, self._calibration, fit, self._offsets, self._cache_lock, deadline)
            return self._build_verdict(estimator, window)
        except VlmError as error:
            return Verdict(window_id=window.id, stream_id=window.stream_id, error=str(error))

    def _build_verdict(self, estimator: EvidenceEstimator, window: Window) -> Verdict:
        # A small model can detect danger but not what is atypical for a camera, so it never lowers `unusual`.
        is_small_model = estimator.calibration.subtracts_baselines
        minimums = [0 if is_small_model and normalize_phrase(name) == UNUSUAL else -np.inf for name in window.questions]

        def to_dict(evidence: Float32Array) -> dict[str, float]:
            values = np.maximum(estimator.apply_fit(evidence), minimums).astype(float).round(4).tolist()
            return dict(zip(window.questions, values, strict=True))

        coarse = score_window(estimator, window)
        needs_fine_pass = window.thorough and self._options.fine
        frames = locate_anomalous_frames(estimator, window, coarse.evidence) if needs_fine_pass else []
        scores = list(self._run_fine_pass(estimator, window, frames, coarse.evidence)) if frames else []
        scores_in_window = [row for frame, row in zip(frames, scores, strict=True) if frame.t >= window.frames[0].t]
        caption_evidence = {} if coarse.caption_evidence is None else to_dict(coarse.caption_evidence)
        default_evidence = np.max(scores_in_window, axis=0) if scores_in_window else coarse.evidence
        return Verdict(
            window_id=window.id,
            stream_id=window.stream_id,
            outcome="judged",
            model=self._vlm.name,
            evidence=to_dict(default_evidence),
            default_evidence=dict(zip(window.questions, default_evidence.astype(float).round(4).tolist(), strict=True)),
            frames=[FrameEvidence(t=frame.t, classes=to_dict(row)) for frame, row in zip(frames, scores, strict=True)],
            caption=coarse.caption,
            supported=[label for label, evidence in caption_evidence.items() if evidence >= MIN_SUPPORTING_EVIDENCE],
        )

    def _run_fine_pass(
        self, estimator: EvidenceEstimator, window: Window, frames: list[Frame], window_evidence: Float32Array
    ) -> Float32Array:
        """Compute the fused and smoothed (frames, classes) evidence."""
        frame_evidence, captions = [], []
        for frame in frames:  # One loop, so that the caption reuses the frame's prefix in the model's cache.
            frame_evidence.append(score_frames(estimator, window, [frame]))
            captions.append(self._get_caption(estimator, frame.jpeg))
        if self._options.correction:
            images = np.stack([np.frombuffer(frame.embedding, np.float16) for frame in frames]).astype(np.float32)
            captions = [captions[i] for i in correct_captions(images, self._get_encoder().embed_texts(captions))]
        by_caption = {text: estimator.score_caption(text, build_questions(window)) for text in dict.fromkeys(captions)}
        caption_evidence = np.stack([by_caption[caption] for caption in captions])
        scores = fuse_scores(window_evidence, estimator.combine_evidence(np.stack(frame_evidence), caption_evidence))
        if not self._options.smoothing or len(frames) < 2:
            return scores
        return smooth_scores(scores, interval_s=(frames[-1].t - frames[0].t) / (len(frames) - 1))

    def _get_caption(self, estimator: EvidenceEstimator, jpeg: bytes) -> str:
        """Caption one frame through the cache. Windows overlap, so most frames occur more than once."""
        with self._cache_lock:
            caption = self._captions.get(jpeg)
        if caption is None:
            caption = estimator.generate_caption([jpeg], FRAME_CAPTION_PROMPT)
            with self._cache_lock:
                self._captions[jpeg] = caption
        return caption
