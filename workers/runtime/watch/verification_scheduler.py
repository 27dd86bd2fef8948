"""Shares a watch worker's verifier between its streams, and loads its models without blocking them."""

from concurrent.futures import Executor
from functools import partial

import numpy as np
from cachetools import TTLCache

from schemas.limits import MAX_STREAMS
from schemas.streams import Stream
from workers.inference.protocols import VisionModels
from workers.pipeline.verifier import CLIP_SIDE_PX, Verifier
from workers.runtime.clock import Clock
from workers.runtime.heartbeat import Heartbeat
from workers.runtime.watch.model_loader import ModelLoader, warm_up_detector
from workers.types import CLIP_FRAME_COUNT, Verification, VerificationRequest

VERIFICATION_SHARE = 0.25
"""The fraction of the worker's time that cameras may spend in verification."""
OVERLOADED_VERIFICATION_SHARE = 0.1
"""Applies while the worker drops samples."""
MAX_BURST_S = 4.0
RESERVED_S = 1.0
"""Only cameras without a verification in the last `RECENT_TTL_S` may use these tokens, so that none starves."""
RECENT_TTL_S = 10.0
PROBLEM_TTL_S = 60.0


class VerificationScheduler:
    """A token bucket of seconds. A camera's request is skipped if it is empty. An upload's request is not."""

    def __init__(self, models: VisionModels, executor: Executor, heartbeat: Heartbeat, clock: Clock) -> None:
        self.is_overloaded = False
        self._heartbeat = heartbeat
        self._clock = clock
        self._verifier = Verifier(models, get_time=clock.monotonic)
        self._loader = ModelLoader(partial(_warm_up_models, models), "a model", executor, clock)
        self._tokens_s = MAX_BURST_S
        self._refill_time = clock.monotonic()
        self._recent_camera_ids = TTLCache[str, bool](MAX_STREAMS, RECENT_TTL_S, clock.monotonic)

    @property
    def blocks_uploads(self) -> bool:
        """Whether the models are loading for the first time."""
        return self._loader.poll_first_load()

    def request_load(self) -> None:
        """Call this periodically while a stream can need verification, so that a failed load is retried."""
        self._loader.request_load()
        if self._loader.error:
            self._report_error(self._loader.error)

    def verify_candidate(self, request: VerificationRequest, stream: Stream) -> Verification | None:
        is_live, verification = stream.kind == "camera", None
        if self._loader.is_loaded and (not is_live or self._admit_camera(stream.id)):
            start_time = self._clock.monotonic()
            verification = self._verifier.verify_candidate(request, stream.rules)
            cost_s = self._clock.monotonic() - start_time
            self._tokens_s -= cost_s if is_live else 0
            self._heartbeat.liveness_deadline += cost_s  # A batch of an upload can have many requests.
            self._heartbeat.increment_counter("verification_seconds", cost_s)
            self._report_error(self._verifier.error)
        self._heartbeat.increment_counter("verifications" if verification else "verifications_skipped")
        return verification

    def _admit_camera(self, stream_id: str) -> bool:
        now = self._clock.monotonic()
        share = OVERLOADED_VERIFICATION_SHARE if self.is_overloaded else VERIFICATION_SHARE
        self._tokens_s = min(MAX_BURST_S, self._tokens_s + (now - self._refill_time) * share)
        self._refill_time = now
        if is_admitted := self._tokens_s > (RESERVED_S if stream_id in self._recent_camera_ids else 0):
            self._recent_camera_ids[stream_id] = True
        return is_admitted

    def _report_error(self, error: str | None) -> None:
        problem = error and f"Candidates are not verified, so false incidents are more likely: {error}."
        self._heartbeat.report_problem("verification", problem, PROBLEM_TTL_S)


def _warm_up_models(models: VisionModels) -> None:
    warm_up_detector(models.detector)
    models.video_encoder.embed_clips([np.zeros((CLIP_FRAME_COUNT, CLIP_SIDE_PX, CLIP_SIDE_PX, 3), np.uint8)])
