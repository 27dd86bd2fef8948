"""Detects a camera that is covered, frozen or turned."""

import cv2
import numpy as np

from schemas.base import Float32Array
from schemas.incidents import Health
from workers.video.decoding.frame_cadence import MAX_KEYFRAME_INTERVAL_S
from workers.video.sampling.motion import GreyImage

DEBOUNCE_S: dict[Health, float] = {"ok": 2.0, "covered": 8.0, "turned": 15.0, "frozen": 30.0}
"""How long each state must persist. A static scene repeats exactly between keyframes, so `frozen` must span one."""
OBSCURED_STATES = ("covered", "turned")
MIN_EDGE_STRENGTH = 0.5
MIN_EDGE_RATIO = 0.15
MIN_CORRELATION = 0.25
MAX_FLAT_EDGE_STRENGTH = 1.0
MIN_COVERED_FRACTION = 0.55
"""A partial cover is one flat region of this fraction of the frame. The edge map blurs its border away."""
MIN_HIDDEN_EDGE_FRACTION = 0.25
"""The fraction of the reference's edge strength that a partial cover must hide."""
MAX_COVER_EDGE_RATIO = 0.3
"""The edge strength within a partial cover, relative to the reference's."""
MIN_VISIBLE_FRACTION = 0.1
"""A smaller uncovered region is too small to compare with the reference."""
REFERENCE_WINDOW_S = 120.0
REFERENCE_RESET_S = 300.0
"""After this long, a turned camera's new view becomes the reference."""


class TamperDetector:
    """Compares each frame's edge map with a reference: the running mean of the edge maps of healthy frames."""

    def __init__(self) -> None:
        self._reset_state()

    def _reset_state(self) -> None:
        self.health: Health = "ok"
        self._candidate: Health = "ok"
        self._candidate_since_t = 0.0
        self._last_obscured_t = 0.0
        self._previous_t = 0.0
        self._previous_frame: GreyImage | None = None
        self._reference: Float32Array | None = None
        self._reference_weight_s = 0.0

    def update(self, smoothed: GreyImage, t: float, last_keyframe_t: float) -> None:
        if self._previous_frame is not None and self._previous_frame.shape != smoothed.shape:
            self._reset_state()
        edges = _compute_edge_map(smoothed)
        state = self._classify_frame(smoothed, edges)
        if state != self._candidate:
            self._candidate = state
            self._candidate_since_t = t
        awaits_keyframe = state == "frozen" and last_keyframe_t <= self._candidate_since_t
        if t - self._candidate_since_t >= (MAX_KEYFRAME_INTERVAL_S if awaits_keyframe else DEBOUNCE_S[state]):
            self.health = state
        if state in OBSCURED_STATES:
            self._last_obscured_t = t
        elif self.health in OBSCURED_STATES and t - self._last_obscured_t > DEBOUNCE_S["ok"]:
            self.health = "ok"  # A static scene alternates between `ok` and `frozen`, so neither passes the debounce.
        if state == "turned" and t - self._candidate_since_t >= REFERENCE_RESET_S:
            self._reference = None
        if state == "ok":
            self._update_reference(edges, min(1.0, t - self._previous_t))
        self._previous_frame = smoothed
        self._previous_t = t

    def _classify_frame(self, smoothed: GreyImage, edges: Float32Array) -> Health:
        reference = self._reference
        reference_strength = 0.0 if reference is None else float(reference.mean())
        if edges.mean() < max(MIN_EDGE_STRENGTH, MIN_EDGE_RATIO * reference_strength):
            return "covered"
        if reference is not None and _is_partly_covered(edges, reference):
            return "covered"
        if reference is not None and cv2.matchTemplate(edges, reference, cv2.TM_CCOEFF_NORMED) < MIN_CORRELATION:
            return "turned"
        return "frozen" if self._previous_frame is not None and np.array_equal(smoothed, self._previous_frame) else "ok"

    def _update_reference(self, edges: Float32Array, elapsed_s: float) -> None:
        if self._reference is None:
            self._reference = edges
            self._reference_weight_s = 1.0
        self._reference_weight_s = min(REFERENCE_WINDOW_S, self._reference_weight_s + elapsed_s)
        self._reference += (edges - self._reference) * np.float32(elapsed_s / self._reference_weight_s)


def _is_partly_covered(edges: Float32Array, reference: Float32Array) -> bool:
    """Check for a large flat region where `reference` has detail, while the rest of the view is unchanged."""
    is_flat = edges < MAX_FLAT_EDGE_STRENGTH
    if is_flat.mean() < MIN_COVERED_FRACTION:
        return False
    _, labels, stats, _ = cv2.connectedComponentsWithStats(is_flat.astype(np.uint8), connectivity=4)
    cover = labels == 1 + stats[1:, cv2.CC_STAT_AREA].argmax()
    hidden_strength = reference[cover].sum()
    if (
        cover.mean() < MIN_COVERED_FRACTION
        or hidden_strength < MIN_HIDDEN_EDGE_FRACTION * reference.sum()
        or edges[cover].sum() > MAX_COVER_EDGE_RATIO * hidden_strength
    ):
        return False
    # A camera that is turned to a plain view is not covered. The dilation excludes the cover's own outline.
    visible = cv2.dilate(cover.astype(np.uint8), np.ones((11, 11))) == 0
    if visible.mean() < MIN_VISIBLE_FRACTION:
        return True
    correlation = cv2.matchTemplate(edges[visible][None], reference[visible][None], cv2.TM_CCOEFF_NORMED)
    return bool(correlation >= MIN_CORRELATION)


def _compute_edge_map(smoothed: GreyImage) -> Float32Array:
    """Return edge strength, shape (48, 64), in percent of the mean brightness, so that dimming has little effect."""
    thumbnail = cv2.resize(smoothed, (64, 48), interpolation=cv2.INTER_AREA).astype(np.float32)
    edges = np.abs(thumbnail - cv2.blur(thumbnail, (3, 3)))
    return np.asarray(cv2.blur(edges, (3, 3)) * (100 / (thumbnail.mean() + 20)), np.float32)
