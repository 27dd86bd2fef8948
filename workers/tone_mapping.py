"""Converts HDR pixels (ITU-R BT.2100 PQ or HLG) to SDR (BT.709).

FFmpeg's scaler can do this too, but takes seconds to build its lookup table in each context.
"""

from functools import cache

import av
import cv2
import numpy as np
from av.video.reformatter import ColorPrimaries, ColorTrc
from numpy.typing import NDArray

from schemas.base import Float32Array, RgbImage

REFERENCE_WHITE_NITS = 203.0
"""The luminance of diffuse white in HDR (BT.2408). It is 1 on the linear scale used here."""
PQ_PEAK_NITS = 10_000.0
HLG_PEAK_NITS = 1000.0
HLG_SYSTEM_GAMMA = 1.2
SDR_GAMMA = 2.4
KNEE = 0.7
"""Linear values up to this are unchanged. Higher values are compressed into the rest of the SDR range."""
BT2020_LUMA_WEIGHTS = np.array([[0.2627, 0.6780, 0.0593]], np.float32)
BT2020_TO_BT709 = np.array(
    [[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]], np.float32
)


def is_hdr(frame: av.VideoFrame) -> bool:
    return frame.color_trc in (ColorTrc.SMPTE2084, ColorTrc.ARIB_STD_B67)


def tone_map(pixels: NDArray[np.uint16], color_trc: int, color_primaries: int) -> RgbImage:
    """Convert 16-bit RGB `pixels`, with the given transfer function and primaries, to 8-bit SDR."""
    linear = _build_linearization_table(color_trc).take(pixels)
    if color_trc == ColorTrc.ARIB_STD_B67:
        gain = cv2.transform(linear, BT2020_LUMA_WEIGHTS) ** (HLG_SYSTEM_GAMMA - 1)
        linear *= gain[..., None] * (HLG_PEAK_NITS / REFERENCE_WHITE_NITS)
    if color_primaries != ColorPrimaries.BT709:
        linear = np.maximum(cv2.transform(linear, BT2020_TO_BT709), 0, dtype=np.float32)
    # One gain for all three channels preserves the hue of highlights.
    excess = np.maximum(np.maximum(linear[..., 0], linear[..., 1]), linear[..., 2]).clip(KNEE) - KNEE
    linear *= ((KNEE + excess / (1 + excess / (1 - KNEE))) / (KNEE + excess))[..., None]
    return np.asarray(cv2.convertScaleAbs(linear ** (1 / SDR_GAMMA), alpha=255), np.uint8)


@cache
def _build_linearization_table(color_trc: int) -> Float32Array:
    """Map each 16-bit code value to display light for PQ, or to scene light from 0 to 1 for HLG."""
    signal = np.linspace(0, 1, 2**16)
    if color_trc == ColorTrc.ARIB_STD_B67:
        upper = (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12
        return np.where(signal <= 0.5, signal**2 / 3, upper).astype(np.float32)
    power = signal ** (1 / 78.84375)
    luminance = (np.maximum(power - 0.8359375, 0) / (18.8515625 - 18.6875 * power)) ** (1 / 0.1593017578125)
    return np.asarray(luminance * PQ_PEAK_NITS / REFERENCE_WHITE_NITS, np.float32)
