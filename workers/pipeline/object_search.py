"""Runs the object detector on one stream's samples. Every driver uses it."""

import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from schemas.base import Float32Array, RgbImage
from schemas.errors import InputError
from workers.images import decode_jpeg
from workers.inference.protocols import VisionModels
from workers.pipeline.search_regions import OBJECT_SIDE_PX, Rectangle, SearchRegion, create_region, plan_regions
from workers.types import Box, DetectedObject, DetectorFrame, InferencePlan, ObjectDetections, Sample
from workers.video.pool.messages import FileEnded
from workers.video.sampling.regions import FULL_FRAME, MASK_FILL

log = logging.getLogger(__name__)

MIN_KNOWN_SCORE = 0.5
"""Weaker detections are reported, but they do not shape the regions, and their crops are not embedded."""
EDGE_FRACTION = 0.01
"""A box that is this close to the edge of a region may be only part of an object."""
DUPLICATE_IOU = 0.5
SMALL_OBJECT_SIDE_PX = OBJECT_SIDE_PX / 3
"""A known object that is smaller than this in a search of the whole frame gets its own region too."""
MAX_CROP_COUNT = 3
MAX_FULL_SEARCH_CROP_COUNT = 12
"""Higher, because objects that do not move are seen only in these searches."""
CROP_MARGIN = 1.2
RETRY_INTERVAL_S = 30.0


@dataclass
class _Candidate:
    label: str
    score: float
    rectangle: Rectangle
    embedded_t: float = -math.inf
    vector: Float32Array | None = None


class ObjectSearch:
    """Pass every sample to `process_sample`, in order. A detector failure sets `error`, and never raises."""

    def __init__(self, models: VisionModels) -> None:
        self.error: str | None = None
        """Why the latest search could not check every object rule."""
        self._models = models
        self._usable_classes: Sequence[str] = ()
        self._first_error: str | None = None
        self._pending_frame: DetectorFrame | None = None
        self._retry_t = -math.inf
        self._known: list[_Candidate] = []

    def needs_detector(self, sample: Sample) -> bool:
        has_frame = bool(sample.detector_frame or self._pending_frame)
        return has_frame and bool(sample.plan.object_classes) and not sample.is_crop

    def process_sample(self, sample: Sample, defer: bool = False) -> Sample:
        """Return `sample` with its detections. With `defer`, its motion is searched in a later sample instead."""
        if not sample.plan.object_classes:
            self.error, self._pending_frame, self._known = None, None, []
            return sample
        if sample.detector_frame:
            self._pending_frame = sample.detector_frame.merge_earlier(self._pending_frame)
        detections = None
        if self._pending_frame and not sample.is_crop and not defer and sample.t >= self._retry_t:
            try:
                detections = self._search_frame(self._pending_frame, sample.plan, sample.t)
                self._pending_frame = None
                detector = self._models.detector
                missing = ", ".join(map(repr, sorted(sample.plan.object_classes.difference(detector.labels))))
                self.set_error(f"{detector.name} has no class {missing}" if missing else None, detector.labels)
            except Exception as error:
                self._retry_t = sample.t + RETRY_INTERVAL_S
                self.set_error(describe_model_error(error, "the detector"))
        plan = sample.plan.limit_classes(self._usable_classes) if self.error else sample.plan
        return replace(sample, detector_frame=None, detections=detections, plan=plan)

    def set_error(self, reason: str | None, usable_classes: Sequence[str] = ()) -> None:
        self._usable_classes = usable_classes
        self.error = reason and f"an object rule could not be checked: {reason}"
        self._first_error = self._first_error or self.error

    def add_error(self, ended: FileEnded) -> FileEnded:
        """Return `ended`, with the first search error unless it has an error of its own."""
        return replace(ended, error=ended.error or self._first_error)

    def _search_frame(self, frame: DetectorFrame, plan: InferencePlan, t: float) -> ObjectDetections:
        image = decode_jpeg(frame.jpeg)
        size = np.array(image.shape[1::-1] * 2)
        bounds = Rectangle(*np.round(frame.watched_box * size).astype(int).tolist())
        whole = create_region(bounds)
        motion = [Rectangle(*(size * box).tolist()) for box in frame.motion_boxes]
        known = [each.rectangle for each in self._known if each.rectangle.compute_overlap(bounds)]
        targets = motion
        if frame.is_full_search:
            targets = [each for each in motion + known if each.longer_side * whole.scale < SMALL_OBJECT_SIDE_PX]
        regions = plan_regions(targets, known, bounds)
        if frame.is_full_search:
            regions = [region for region in regions if region.scale > whole.scale]
        found, cut = self._detect_in_regions(image, regions, bounds, plan)
        has_cut_object = any(any(map(each.rectangle.compute_overlap, motion)) for each in _select_confident(cut))
        if frame.is_full_search or has_cut_object:
            found += _exclude_duplicates(
                self._detect_in_regions(image, [whole], bounds, plan)[0], found, regions, bounds
            )
            regions = [whole]
        confident = _select_confident(found)
        self._update_known_objects(confident, regions)
        candidates = [each for each in confident if each.label in plan.embedded_object_classes]
        candidates.sort(key=lambda each: each.embedded_t)
        self._embed_crops(
            image, candidates[: MAX_FULL_SEARCH_CROP_COUNT if frame.is_full_search else MAX_CROP_COUNT], t
        )

        def convert_to_box(rectangle: Rectangle) -> Box:
            return tuple((np.array(rectangle) / size).round(4).tolist())

        return ObjectDetections(
            tuple(FULL_FRAME if rectangle == bounds else convert_to_box(rectangle) for rectangle, _ in regions),
            tuple(
                DetectedObject(each.label, each.score, convert_to_box(each.rectangle), each.vector) for each in found
            ),
            image.shape[1] / image.shape[0],
        )

    def _detect_in_regions(
        self, image: RgbImage, regions: Sequence[SearchRegion], bounds: Rectangle, plan: InferencePlan
    ) -> tuple[list[_Candidate], list[_Candidate]]:
        """Return the whole objects, and those that an edge of their region cuts."""
        if not regions:
            return [], []
        inputs = [_resize_image(_crop_rectangle(image, rectangle), scale) for rectangle, scale in regions]
        found, cut = list[_Candidate](), list[_Candidate]()
        for (region, _), objects in zip(regions, self._models.detector.detect_objects(inputs), strict=True):
            for each in objects:
                if each.label in plan.object_classes:
                    pixels = np.multiply(each.box, (region.width, region.height) * 2) + region[:2] * 2
                    candidate = _Candidate(each.label, round(each.score, 4), Rectangle(*pixels.tolist()))
                    (found if _is_inside(candidate.rectangle, region, bounds) else cut).append(candidate)
        return found, cut

    def _update_known_objects(self, found: list[_Candidate], regions: Sequence[SearchRegion]) -> None:
        """Replace the objects inside `regions`. Each new one inherits `embedded_t` from the nearest old one."""
        for each in found:
            distances = [math.dist(each.rectangle.centre, old.rectangle.centre) for old in self._known]
            if distances and min(distances) < each.rectangle.longer_side:
                each.embedded_t = self._known[distances.index(min(distances))].embedded_t
        searched = [region.rectangle for region in regions]
        self._known = [old for old in self._known if not any(map(old.rectangle.compute_overlap, searched))] + found

    def _embed_crops(self, image: RgbImage, candidates: list[_Candidate], t: float) -> None:
        if not candidates:
            return
        encoder = self._models.encoder
        crops = [crop_square(image, each.rectangle, encoder.input_px) for each in candidates]
        for each, vector in zip(candidates, encoder.embed_images(crops), strict=True):
            each.embedded_t = t
            each.vector = vector.astype(np.float16).astype(np.float32)  # The stored precision, so that replays agree.


def describe_model_error(error: BaseException, model_name: str) -> str:
    if isinstance(error, InputError):
        return str(error)
    log.debug("Inference failed in %s", model_name, exc_info=error)
    return f"{model_name} failed with {type(error).__name__}: {str(error).strip().partition('\n')[0]}"


def crop_square(image: RgbImage, rectangle: Rectangle, side_px: int) -> RgbImage:
    """Return a square around `rectangle`, with its aspect ratio kept. It is padded if the image is too small."""
    side = max(2, CROP_MARGIN * rectangle.longer_side)
    crop = _crop_rectangle(image, rectangle.resize_within(side, side, Rectangle(0, 0, *image.shape[1::-1])))
    crop = _resize_image(crop, side_px / max(crop.shape[:2]))
    rows, columns = side_px - crop.shape[0], side_px - crop.shape[1]
    padding = (rows // 2, rows - rows // 2), (columns // 2, columns - columns // 2), (0, 0)
    return np.pad(crop, padding, constant_values=MASK_FILL)


def _select_confident(candidates: list[_Candidate]) -> list[_Candidate]:
    return [each for each in candidates if each.score >= MIN_KNOWN_SCORE]


def _exclude_duplicates(
    candidates: list[_Candidate], found: list[_Candidate], regions: Sequence[SearchRegion], bounds: Rectangle
) -> list[_Candidate]:
    """Return the `candidates` that the search of `regions`, which gave `found`, could not see whole."""

    def is_duplicate(each: _Candidate, other: _Candidate) -> bool:
        overlap = each.rectangle.compute_overlap(other.rectangle)
        union = each.rectangle.area + other.rectangle.area - overlap
        return each.label == other.label and overlap > DUPLICATE_IOU * union

    return [
        each
        for each in candidates
        if not any(_is_inside(each.rectangle, region, bounds, 3 * EDGE_FRACTION) for region, _ in regions)
        if not any(is_duplicate(each, other) for other in found)
    ]


def _is_inside(rectangle: Rectangle, region: Rectangle, bounds: Rectangle, margin: float = EDGE_FRACTION) -> bool:
    """Return whether `rectangle` is clear of every edge of `region` that is not an edge of `bounds`."""
    clearances = np.subtract(rectangle, region) * (1, 1, -1, -1) / ((region.width, region.height) * 2)
    return bool(((clearances > margin) | np.equal(region, bounds)).all())


def _crop_rectangle(image: RgbImage, rectangle: Rectangle) -> RgbImage:
    left, top, right, bottom = map(round, rectangle)
    return image[top:bottom, left:right]


def _resize_image(image: RgbImage, scale: float) -> RgbImage:
    size = [max(1, round(side * scale)) for side in image.shape[1::-1]]
    interpolation = cv2.INTER_AREA if scale < 1 else cv2.INTER_CUBIC
    return np.asarray(cv2.resize(image, size, interpolation=interpolation), np.uint8)
