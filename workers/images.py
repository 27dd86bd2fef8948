"""Conversions between decoded frames, image arrays and JPEG."""

import av
import cv2
import numpy as np

from schemas.base import RgbImage
from workers.tone_mapping import is_hdr, tone_map

JPEG_QUALITY = 85


def convert_frame(frame: av.VideoFrame, max_side_px: int, grey: bool = False, rotation: int = 0) -> RgbImage:
    """Convert `frame` to an upright SDR array, RGB or greyscale, downscaled so that no side exceeds `max_side_px`.

    `rotation` is in degrees clockwise, and adds to the rotation in the frame's metadata.
    """
    scale = min(1.0, max_side_px / max(frame.width, frame.height))
    width, height = (max(2, round(side * scale)) for side in (frame.width, frame.height))
    pixel_format = "rgb48le" if is_hdr(frame) else "gray" if grey else "rgb24"
    interpolation = "AREA" if scale < 1 else None
    pixels = frame.to_ndarray(format=pixel_format, width=width, height=height, interpolation=interpolation, threads=1)
    if is_hdr(frame):
        pixels = tone_map(np.asarray(pixels, np.uint16), frame.color_trc, frame.color_primaries)
        pixels = np.asarray(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY), np.uint8) if grey else pixels
    return np.ascontiguousarray(np.rot90(pixels, round((frame.rotation - rotation) / 90)), dtype=np.uint8)


def encode_jpeg(image: RgbImage) -> bytes:
    _, jpeg = cv2.imencode(".jpg", cv2.cvtColor(image, cv2.COLOR_RGB2BGR), [cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY])
    return jpeg.tobytes()


def decode_jpeg(jpeg: bytes) -> RgbImage:
    return np.asarray(cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_COLOR_RGB), dtype=np.uint8)
