"""Small generated videos."""

from fractions import Fraction
from pathlib import Path

import av
import numpy as np

COLOURS = {
    "grey": (128, 128, 128),
    "red": (220, 30, 30),
    "green": (30, 200, 30),
    "blue": (30, 30, 220),
    "yellow": (220, 220, 30),
}
FAST_ENCODER_OPTIONS = {
    "libx264": {"preset": "superfast", "crf": "18", "threads": "1"},
    "libx265": {"preset": "ultrafast", "x265-params": "log-level=none:pools=none:frame-threads=1"},
}


def draw_frame(colour, t, size=(160, 120), moving=True):
    """Draw a solid colour. If `moving`, a darker and a lighter stripe cross it without changing the mean."""
    width, height = size
    image = np.full((height, width, 3), COLOURS[colour], np.uint8)
    if moving:
        position = (np.arange(width) / width - t / 2) % 1
        image[:, position < 0.1] -= 28
        image[:, (position >= 0.1) & (position < 0.2)] += 28
    return image


def write_video(path, scenes=(("grey", 2),), *, fps=10, size=(160, 120), moving=True, **encoding):
    """Write `scenes`, each (colour, seconds). The suffix selects the container; `encoding` goes to `write_frames`."""
    colours = [colour for colour, seconds in scenes for _ in range(round(seconds * fps))]
    images = ((index / fps, draw_frame(colour, index / fps, size, moving)) for index, colour in enumerate(colours))
    return write_frames(path, images, fps=fps, **encoding)


def draw_objects(objects, size=(320, 240)):
    """Draw (colour, box) pairs on grey, for `ColourDetector`. Boxes are fractions of the frame."""
    image = draw_frame("grey", 0, size, moving=False)
    for colour, box in objects:
        left, top, right, bottom = np.round(np.clip(box, 0, 1) * (size * 2)).astype(int)
        image[top:bottom, left:right] = COLOURS[colour]
    return image


def write_object_video(path, get_objects, duration_s, *, fps=10, size=(320, 240)):
    """Write a video of the (colour, box) pairs that `get_objects(t)` returns."""
    times = np.arange(round(duration_s * fps)) / fps
    return write_frames(path, ((t, draw_objects(get_objects(t), size)) for t in times), fps=fps)


def write_frames(
    path, images, *, fps=10, codec="libx264", pix_fmt="yuv420p", options=None, muxer=None, format=None, prepare=None
):
    """Write (t, RGB array) pairs, with one keyframe per second. `prepare(stream)` can configure the new stream."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(f"file:{path}", "w", format=format, container_options=muxer or {}) as container:
        stream = container.add_stream(
            codec, fps, {"g": str(fps), **FAST_ENCODER_OPTIONS.get(codec, {}), **(options or {})}
        )
        codec_context = stream.codec_context
        for index, (t, image) in enumerate(images):
            if index == 0:
                codec_context.height, codec_context.width, codec_context.pix_fmt = *image.shape[:2], pix_fmt
                if prepare:
                    prepare(stream)
            frame = av.VideoFrame.from_ndarray(image, format="rgb24")
            frame.pts, frame.time_base = round(t * fps), Fraction(1, fps)
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
    return path


def get_nearest_colour(image):
    """Return the name of the colour nearest to an RGB array's mean."""
    mean = image.reshape(-1, 3).mean(0)
    return min(COLOURS, key=lambda name: np.abs(mean - COLOURS[name]).sum())
