"""Change detection and optical flow between consecutive frames."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from schemas.rules import Polygon
from workers.types import SPEED_BAND_COUNT, Motion

type GreyImage = NDArray[np.uint8]
type PixelMask = NDArray[np.bool_]

CHANGE_THRESHOLD = 12
"""In grey levels. Compression and sensor noise stay below this in a smoothed frame."""
MIN_CHANGED_PIXELS = 8
PEAK_SPEED_PIXELS = 12
"""A band's speed is the mean of this many of its fastest pixels."""
OVERLAY_BAND = 0.12
"""The fraction of the height, at the top and at the bottom, where cameras burn in timestamps."""


def smooth_image(grey: GreyImage) -> GreyImage:
    """Downscale by 2, then blur."""
    half = cv2.resize(grey, (max(1, grey.shape[1] // 2), max(1, grey.shape[0] // 2)), interpolation=cv2.INTER_AREA)
    return np.asarray(cv2.GaussianBlur(half, (3, 3), 0), np.uint8)


class ChangeDetector:
    """Compares two smoothed frames."""

    def __init__(self, zones: list[Polygon]) -> None:
        centres = [(min(y for _, y in zone) + max(y for _, y in zone)) / 2 for zone in zones]
        # Motion must not be ignored in a zone that is centred in an overlay band.
        self._overlay_band = OVERLAY_BAND if all(OVERLAY_BAND < y < 1 - OVERLAY_BAND for y in centres) else 0.0

    def find_changed_pixels(self, current: GreyImage, previous: GreyImage) -> PixelMask:
        """Ignore lighting changes, speckle noise and changes inside the overlay bands."""
        difference = current.astype(np.float32) - previous * np.float32((current.mean() + 1) / (previous.mean() + 1))
        difference -= cv2.blur(difference, (41, 41))
        over_threshold = (np.abs(difference) > CHANGE_THRESHOLD).astype(np.uint8)
        changed = cv2.morphologyEx(over_threshold, cv2.MORPH_OPEN, np.ones((2, 2)))
        _, labels, stats, _ = cv2.connectedComponentsWithStats(changed)
        top, bottom = stats[:, cv2.CC_STAT_TOP], stats[:, cv2.CC_STAT_TOP] + stats[:, cv2.CC_STAT_HEIGHT]
        is_motion = (bottom > self._overlay_band * len(current)) & (top < (1 - self._overlay_band) * len(current))
        is_motion[0] = False
        return is_motion.take(np.asarray(labels, np.intp))

    def has_changed(self, current: GreyImage, previous: GreyImage) -> bool:
        is_global_change = cv2.absdiff(current, previous).mean() > CHANGE_THRESHOLD / 4
        return bool(is_global_change or self.find_changed_pixels(current, previous).sum() >= MIN_CHANGED_PIXELS)


class MotionEstimator:
    def __init__(self) -> None:
        self._flow: Any = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_ULTRAFAST)
        self._flow.setFinestScale(1)

    def estimate_motion(self, current: GreyImage, previous: GreyImage, changed: PixelMask, elapsed_s: float) -> Motion:
        if changed.sum() < MIN_CHANGED_PIXELS or min(current.shape) < 32:
            return Motion()
        flow = cv2.resize(self._flow.calc(current, previous, None), changed.shape[::-1], interpolation=cv2.INTER_AREA)
        camera_pan = np.median(flow[::4, ::4].reshape(-1, 2), axis=0)
        flow = (flow - camera_pan).astype(np.float32)
        # The median filter keeps a body's speed, and removes that of its swinging limbs.
        speed = cv2.medianBlur(np.hypot(flow[..., 0], flow[..., 1]), 5) * changed / (elapsed_s * len(current))
        sums = [np.sort(band[band > 0])[-PEAK_SPEED_PIXELS:].sum() for band in np.array_split(speed, SPEED_BAND_COUNT)]
        return Motion(
            moving_fraction=float(changed.mean()), speeds=tuple(float(total) / PEAK_SPEED_PIXELS for total in sums)
        )
