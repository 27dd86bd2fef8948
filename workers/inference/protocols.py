"""The protocols that model back ends implement. Importing this module does not import torch."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol
from uuid import uuid4

from schemas.base import Float32Array, RgbImage
from schemas.errors import InputError
from workers.types import DetectedObject, InferencePlan


class Fingerprinted(Protocol):
    @property
    def fingerprint(self) -> str:
        """Identifies the weights, preprocessing, back end and precision. It keys every cache of the model's outputs."""
        ...


class Encoder(Fingerprinted, Protocol):
    """Embeds images and texts in one space. Every result is (count, dimensions), with rows of length 1."""

    name: str
    input_px: int

    def embed_images(self, images: Sequence[RgbImage]) -> Float32Array:
        """Embed images of shape (input_px, input_px, 3)."""
        ...

    def embed_texts(self, texts: Sequence[str]) -> Float32Array: ...

    def embed_sentences(self, texts: Sequence[str]) -> Float32Array:
        """Embed with the sentence encoder, in a separate space that compares texts by meaning in any language."""
        ...


class ObjectDetector(Fingerprinted, Protocol):
    name: str

    @property
    def labels(self) -> list[str]: ...

    def detect_objects(self, images: Sequence[RgbImage]) -> list[list[DetectedObject]]:
        """Detect objects of every class in each image, at its own size. Boxes are fractions of that image."""
        ...


class VideoEncoder(Fingerprinted, Protocol):
    """Embeds clips and texts in one space. Every result is (count, dimensions), with rows of length 1."""

    def embed_clips(self, clips: Sequence[RgbImage]) -> Float32Array:
        """Embed clips of shape (`CLIP_FRAME_COUNT`, 224, 224, 3)."""
        ...

    def embed_texts(self, texts: Sequence[str]) -> Float32Array: ...


@dataclass(frozen=True)
class VisionModels:
    """The models that run on a stream's frames."""

    encoder: Encoder
    detector: ObjectDetector
    video_encoder: VideoEncoder

    def compute_fingerprint(self, plan: InferencePlan) -> str:
        """Identify the models that `plan` uses. This downloads the detector if `plan` needs it."""
        try:
            return self.encoder.fingerprint + (self.detector.fingerprint if plan.object_classes else "")
        except InputError:  # `ObjectSearch` reports the error. No cache entry has this key.
            return uuid4().hex


class Vlm(Fingerprinted, Protocol):
    """A vision-language model. `jpegs` may be empty, and `deadline` is a `time.time()`. Calls raise `VlmError`."""

    name: str
    concurrency: int
    """The useful number of concurrent calls."""

    def generate_text(self, jpegs: Sequence[bytes], prompt: str, max_tokens: int, deadline: float | None = None) -> str:
        """Return the greedy reply to `prompt`, which is never empty."""
        ...

    def score_questions(
        self, jpegs: Sequence[bytes], questions: Sequence[str], deadline: float | None = None
    ) -> list[float]:
        """Return each question's log-odds of "yes" against "no" as the first word of the reply."""
        ...
