"""Selects the frames that the object detector needs, and finds what has changed in each."""

import math

import cv2
import numpy as np

from workers.types import Box
from workers.video.sampling.motion import MIN_CHANGED_PIXELS, ChangeDetector, GreyImage, PixelMask

FULL_SEARCH_INTERVAL_S = 60.0
SETTLE_S = 0.9
"""The whole frame is searched once the scene has been still for this long."""
MERGE_KERNEL = np.ones((5, 5), np.uint8)
"""Joins the changed pixels of one object."""


class DetectorFrameSelector:
    def __init__(self, change_detector: ChangeDetector) -> None:
        self._change_detector = change_detector
        self._reference: GreyImage | None = None
        self._full_search_t = -math.inf
        self._settle_t = math.inf

    def select_frame(self, smoothed: GreyImage, t: float) -> tuple[tuple[Box, ...], bool] | None:
        """Return the boxes that changed since the last selected frame, and whether to search the whole frame.

        Return None if the detector does not need this frame.
        """
        boxes: tuple[Box, ...] = ()
        has_changed = self._reference is None or self._change_detector.has_changed(smoothed, self._reference)
        if has_changed:
            self._settle_t = t + SETTLE_S
            if self._reference is not None:
                boxes = _find_changed_boxes(self._change_detector.find_changed_pixels(smoothed, self._reference))
        is_settled = t >= self._settle_t
        is_full_search = is_settled or (has_changed and not boxes) or t >= self._full_search_t + FULL_SEARCH_INTERVAL_S
        if not (boxes or is_full_search):
            return None
        self._reference = smoothed
        self._settle_t = math.inf if is_settled else self._settle_t
        self._full_search_t = t if is_full_search else self._full_search_t
        return boxes, is_full_search


def _find_changed_boxes(changed: PixelMask) -> tuple[Box, ...]:
    if changed.sum() < MIN_CHANGED_PIXELS:
        return ()
    height, width = changed.shape
    _, _, stats, _ = cv2.connectedComponentsWithStats(cv2.dilate(changed.astype(np.uint8), MERGE_KERNEL))
    return tuple((x / width, y / height, (x + w) / width, (y + h) / height) for x, y, w, h, _ in stats[1:].tolist())
