"""What is kept of an embedded sample: enough to score it again under other definitions."""

from dataclasses import dataclass

import numpy as np

from schemas.base import Float32Array
from workers.types import DEFAULT_PLAN, Box, InferencePlan, Motion, ObjectDetections, Sample, Verification

CROP_TTL_S = 1.0


@dataclass(frozen=True)
class Observation:
    t: float
    vectors: Float32Array
    """(1 or 2, dim): the full frame, then the latest crop if it is at most `CROP_TTL_S` old."""
    motion: Motion
    crop_box: Box | None = None
    """The rectangle of the crop in `vectors`."""
    detections: ObjectDetections | None = None
    """None if the object detector did not run on this sample."""
    plan: InferencePlan = DEFAULT_PLAN
    """The inference that was enabled. The observation says nothing about rules that need more."""
    verification: Verification | None = None
    """The answer to the `VerificationRequest` of the previous observation, if it has one."""


class ObservationBuilder:
    """Converts a stream's samples to observations. A sample without an image reuses the previous vectors."""

    def __init__(self) -> None:
        self._frame_vector: Float32Array | None = None
        self._crop_vector: Float32Array | None = None
        self._crop_box: Box | None = None
        self._crop_t = 0.0
        self.pending_verification: Verification | None = None

    def add_sample(self, sample: Sample, vectors: Float32Array) -> Observation | None:
        """Return the sample's observation, or None before the first full frame."""
        if len(vectors):
            vector = vectors[0].astype(np.float16).astype(np.float32)  # The stored precision, so that replays agree.
            if sample.is_crop:
                self._crop_vector, self._crop_box, self._crop_t = vector, sample.crop_box, sample.t
            else:
                self._frame_vector = vector
        if self._frame_vector is None:
            return None
        if sample.t - self._crop_t > CROP_TTL_S:
            self._crop_vector = self._crop_box = None
        rows = [self._frame_vector] if self._crop_vector is None else [self._frame_vector, self._crop_vector]
        verification, self.pending_verification = self.pending_verification, None
        return Observation(
            sample.t, np.stack(rows), sample.motion, self._crop_box, sample.detections, sample.plan, verification
        )
