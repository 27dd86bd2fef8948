"""Regions of a frame: zones and masks, the content inside a letterbox, and the crop around motion."""

import cv2
import numpy as np
from numpy.typing import NDArray

from schemas.rules import Polygon
from workers.types import Box
from workers.video.sampling.motion import GreyImage, PixelMask

FULL_FRAME: Box = (0.0, 0.0, 1.0, 1.0)
MASK_FILL = 114
"""The grey level of the pixels that zones and masks exclude."""
BLACK_LEVEL = 24
HEATMAP_HALF_LIFE_S = 0.7
CROP_MARGIN = 1.4
MIN_CROP_SIDE_PX = 160
"""In source pixels. A smaller crop is too blurred for the encoder."""
MIN_CROP_FRACTION = 0.2


def crop_image(image: NDArray[np.uint8], box: Box) -> NDArray[np.uint8]:
    height, width = image.shape[:2]
    left, top = min(round(box[0] * width), width - 1), min(round(box[1] * height), height - 1)
    return image[top : max(round(box[3] * height), top + 1), left : max(round(box[2] * width), left + 1)]


def build_watched_mask(shape: tuple[int, ...], zones: list[Polygon], masks: list[Polygon]) -> PixelMask:
    watched = np.full(shape[:2], 0 if zones else 1, np.uint8)
    for polygons, value in ((zones, 1), (masks, 0)):
        for polygon in polygons:  # In a single call, overlapping polygons would cancel each other.
            cv2.fillPoly(watched, [np.round(np.multiply(polygon, shape[1::-1])).astype(np.int32)], (value,))
    return watched.astype(bool)


def apply_masks(image: NDArray[np.uint8], zones: list[Polygon], masks: list[Polygon]) -> NDArray[np.uint8]:
    """Return `image` itself if there are no zones or masks."""
    if not zones and not masks:
        return image
    masked = np.full_like(image, MASK_FILL)
    cv2.copyTo(image, build_watched_mask(image.shape, zones, masks).view(np.uint8), masked)
    return masked


def compute_bounding_box(mask: PixelMask) -> Box:
    left, top, width, height = cv2.boundingRect(mask.astype(np.uint8))
    rows, columns = mask.shape
    return (left / columns, top / rows, (left + width) / columns, (top + height) / rows) if width else FULL_FRAME


def find_content_box(max_brightness: GreyImage) -> Box:
    """Exclude a letterbox, which unlike a dark corner is symmetric and has been black in every frame."""
    left, top, right, bottom = compute_bounding_box(max_brightness > BLACK_LEVEL)
    x, y = (border if 0.04 < border < 0.4 else 0.0 for border in (min(left, 1 - right), min(top, 1 - bottom)))
    return (x, y, 1 - x, 1 - y)


class MotionCropTracker:
    """Keeps a square `box` around the region with the most recent motion. It stays in position when motion stops."""

    def __init__(self) -> None:
        self._heatmap: NDArray[np.float32] | None = None
        self.box: Box | None = None

    def update(self, changed: PixelMask, elapsed_s: float, source_short_side_px: int) -> None:
        current = changed.astype(np.float32)
        decay = np.float32(0.5 ** (elapsed_s / HEATMAP_HALF_LIFE_S))
        self._heatmap = current if self._heatmap is None else np.maximum(self._heatmap * decay, current)
        rows, columns = changed.shape
        short_side = min(rows, columns)
        kernel = np.ones((max(3, short_side // 12),) * 2, np.uint8)
        active = cv2.dilate((self._heatmap > 0.4).astype(np.uint8), kernel)
        label_count, labels, stats, _ = cv2.connectedComponentsWithStats(active)
        if label_count < 2:
            return
        strongest_label = 1 + np.bincount(np.asarray(labels, np.intp).ravel(), self._heatmap.ravel())[1:].argmax()
        left, top, width, height = stats[strongest_label, :4]
        if max(width, height) > 1.25 * short_side:
            self.box = None
            return
        min_side = short_side * max(MIN_CROP_FRACTION, MIN_CROP_SIDE_PX / source_short_side_px)
        side = min(short_side, max(CROP_MARGIN * max(width, height), min_side))
        x = float(np.clip(left + (width - side) / 2, 0, columns - side))
        y = float(np.clip(top + (height - side) / 2, 0, rows - side))
        self.box = (x / columns, y / rows, (x + side) / columns, (y + side) / rows)
