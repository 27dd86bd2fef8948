"""Answers verification requests with the video encoder and the object detector. Every driver uses it."""

import math
import time
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import cv2
import numpy as np

from schemas.base import RgbImage
from schemas.rules import Rules
from workers.images import decode_jpeg
from workers.inference.embedding_cache import BlobCache
from workers.inference.protocols import VisionModels
from workers.pipeline.detections_format import deserialize_detections, serialize_detections
from workers.pipeline.file_cache import hash_modules
from workers.pipeline.object_search import MIN_KNOWN_SCORE, RETRY_INTERVAL_S, crop_square, describe_model_error
from workers.pipeline.search_regions import Rectangle
from workers.types import CLIP_FRAME_COUNT, Box, DetectedObject, ObjectDetections, Verification, VerificationRequest
from workers.video.clips.frame_extractor import FRAME_REFERENCE, FileChangedError, FrameExtractor, hash_jpeg
from workers.video.sampling import regions

CLIP_SIDE_PX = 224
SEARCH_MARGIN = 1.5
"""The detector searches the focus box widened by this factor."""
SEARCH_AREA_PX = 384 * 384
MIN_EMBEDDED_ASPECT_RATIO = 0.8
"""A person whose box is narrower than this, relative to its height, is upright and is not embedded."""
MAX_EMBEDDED_SIDE_FRACTION = 0.3
"""A person who is larger than this fraction of the frame's longer side is visible in the frame's own embedding."""
ZONE_GRID_SHAPE = (1000, 1000)
SOURCE_MODULES = (
    __name__,
    "workers.images",
    "workers.pipeline.detections_format",
    "workers.pipeline.object_search",
    "workers.pipeline.search_regions",
    "workers.video.sampling.regions",
)
"""The code that determines a cache entry, except inference, which the models' fingerprints cover."""


class Verifier:
    """A model failure sets `error`, and suspends verification for `RETRY_INTERVAL_S`.

    Given `cache_dir`, the models' outputs are cached there by the content of the frames.
    """

    def __init__(
        self, models: VisionModels, cache_dir: Path | None = None, get_time: Callable[[], float] = time.monotonic
    ) -> None:
        self.error: str | None = None
        """Why the latest request has no answer."""
        self._models = models
        self._get_time = get_time
        self._retry_time = -math.inf
        self._cache = None
        if cache_dir:
            self._cache = BlobCache(cache_dir, hash_modules(SOURCE_MODULES).hex() + cv2.__version__, "verifications")

    def verify_candidate(
        self, request: VerificationRequest, rules: Rules, frame_extractor: FrameExtractor | None = None
    ) -> Verification | None:
        """Return None if a model fails. With `frame_extractor`, `request.jpegs` are frame references.

        Raises FileChangedError if a reference cannot be resolved.
        """
        if self._get_time() < self._retry_time:
            return None
        try:
            verification = self._run_models(request, rules, frame_extractor)
        except FileChangedError:
            raise
        except Exception as error:
            self.error = describe_model_error(error, "a model")
            self._retry_time = self._get_time() + RETRY_INTERVAL_S
            return None
        self.error = None
        return verification

    def _run_models(self, request: VerificationRequest, rules: Rules, extractor: FrameExtractor | None) -> Verification:
        @cache
        def load_frame(jpeg: bytes) -> RgbImage:
            image = decode_jpeg(extractor.extract_jpeg(jpeg) if extractor else jpeg)
            return regions.apply_masks(image, rules.zones, rules.masks)

        def embed_clip() -> bytes:
            crops = [regions.crop_image(load_frame(jpeg), focus_box) for jpeg in jpegs]
            clip = np.stack([_resize_image(crop, CLIP_SIDE_PX, CLIP_SIDE_PX) for crop in crops])
            return models.video_encoder.embed_clips([clip]).astype("<f4").tobytes()

        def detect_objects() -> bytes:
            return serialize_detections(self._detect_objects(load_frame(jpegs[-1]), focus_box, classes))

        models, classes = self._models, request.object_classes
        jpegs = [request.jpegs[index * len(request.jpegs) // CLIP_FRAME_COUNT] for index in range(CLIP_FRAME_COUNT)]
        frame_ids = [FRAME_REFERENCE.unpack(jpeg)[1] if extractor else hash_jpeg(jpeg) for jpeg in jpegs]
        focus_box = request.focus_box or _compute_watched_box(rules)
        load_output = partial(self._get_or_compute, (*map(float, focus_box),), rules.zones, rules.masks)
        verification = Verification()
        if request.prompts:
            data = load_output(frame_ids, models.video_encoder.fingerprint, compute=embed_clip)
            cosines = (models.video_encoder.embed_texts(request.prompts) * np.frombuffer(data, "<f4")).sum(1)
            verification = Verification(dict(zip(request.prompts, cosines.tolist(), strict=True)))
        if classes and classes.issubset(models.detector.labels):  # Otherwise, an empty result would be false evidence.
            fingerprints = models.detector.fingerprint, models.encoder.fingerprint
            data = load_output(frame_ids[-1], sorted(classes), fingerprints, compute=detect_objects)
            verification = replace(verification, detections=deserialize_detections(data), object_classes=classes)
        return verification

    def _get_or_compute(self, *key: object, compute: Callable[[], bytes]) -> bytes:
        if self._cache is None:
            return compute()
        return self._cache.get_or_compute([key], lambda key: ascii(key).encode(), lambda _: [compute()])[0]

    def _detect_objects(self, frame: RgbImage, focus_box: Box, classes: frozenset[str]) -> ObjectDetections:
        left, top, right, bottom = searched_box = _widen_box(focus_box)
        crop = regions.crop_image(frame, searched_box)
        scale = (SEARCH_AREA_PX / crop.shape[0] / crop.shape[1]) ** 0.5
        image = _resize_image(crop, round(crop.shape[1] * scale), round(crop.shape[0] * scale))
        objects = [
            replace(
                each, box=tuple((np.multiply(each.box, (right - left, bottom - top) * 2) + (left, top) * 2).tolist())
            )
            for each in self._models.detector.detect_objects([image])[0]
            if each.label in classes
        ]
        self._embed_widest_person(frame, objects)
        return ObjectDetections((searched_box,), tuple(objects), frame.shape[1] / frame.shape[0])

    def _embed_widest_person(self, frame: RgbImage, objects: list[DetectedObject]) -> None:
        """Set the vector of the person who is widest relative to their height, if they are small and not upright."""
        rectangles = {
            index: Rectangle(*np.multiply(each.box, frame.shape[1::-1] * 2).tolist())
            for index, each in enumerate(objects)
            if each.label == "person" and each.score >= MIN_KNOWN_SCORE
        }
        if not rectangles:
            return
        index, rectangle = max(rectangles.items(), key=lambda item: item[1].width / item[1].height)
        is_small = rectangle.longer_side < MAX_EMBEDDED_SIDE_FRACTION * max(frame.shape[:2])
        if is_small and rectangle.width >= MIN_EMBEDDED_ASPECT_RATIO * rectangle.height:
            encoder = self._models.encoder
            [vector] = encoder.embed_images([crop_square(frame, rectangle, encoder.input_px)])
            objects[index] = replace(objects[index], vector=vector)


def _compute_watched_box(rules: Rules) -> Box:
    if not rules.zones:
        return regions.FULL_FRAME
    return regions.compute_bounding_box(regions.build_watched_mask(ZONE_GRID_SHAPE, rules.zones, []))


def _widen_box(box: Box) -> Box:
    """Scale `box` by `SEARCH_MARGIN`, with the nearest centre that keeps it inside the frame."""
    width, height = min(1.0, (box[2] - box[0]) * SEARCH_MARGIN), min(1.0, (box[3] - box[1]) * SEARCH_MARGIN)
    left = min(max((box[0] + box[2]) / 2 - width / 2, 0.0), 1 - width)
    top = min(max((box[1] + box[3]) / 2 - height / 2, 0.0), 1 - height)
    return left, top, left + width, top + height


def _resize_image(image: RgbImage, width: int, height: int) -> RgbImage:
    interpolation = cv2.INTER_AREA if width < image.shape[1] else cv2.INTER_LINEAR
    return np.asarray(cv2.resize(image, (width, height), interpolation=interpolation), np.uint8)
