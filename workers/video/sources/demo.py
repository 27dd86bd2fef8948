"""A synthetic camera that shows a cup of coffee, and a cat that enters the frame once per loop."""

import io
import itertools
import math
import time
from collections.abc import Iterator

import av
import cv2
import numpy as np
from av.container import InputContainer

from schemas.base import RgbImage
from schemas.definitions import Definitions, Lists
from workers.photos import load_photo

DEMO_URL = "demo:"
DEMO_NAME = "Demo: kitchen table"
DEMO_DEFINITIONS = Definitions.from_subjects(
    Lists(normal=["a cup of coffee on a table"], abnormal=["a cat near the coffee"])
)

WIDTH, HEIGHT = 640, 400
FPS = 10
LOOP_S = 60
CAT_ENTERS_S, CAT_LEAVES_S = 15, 25
CAT_TRANSITION_S = 1.5

# The photograph crops the cat at its top and left edges, so the cat enters from that corner of the frame.
CAT_OUTLINE = [
    (0, 0), (398, 0), (384, 36), (356, 72), (353, 110), (362, 150), (346, 192), (324, 226), (318, 256),
    (290, 282), (240, 292), (160, 292), (70, 280), (0, 256),
]  # fmt: skip


class DemoScene:
    def __init__(self) -> None:
        self._background = cv2.resize(load_photo("coffee"), (WIDTH, HEIGHT), interpolation=cv2.INTER_CUBIC)
        cat = load_photo("cat")
        outline = cv2.fillPoly(np.zeros(cat.shape[:2], np.uint8), [np.array(CAT_OUTLINE, np.int32)], [255])
        self._cat = np.dstack([cat, cv2.GaussianBlur(outline, (0, 0), 3)])

    def draw_frame(self, t: float) -> RgbImage:
        image = self._draw_background(t)
        progress = min(t % LOOP_S - CAT_ENTERS_S, CAT_LEAVES_S - t % LOOP_S) / CAT_TRANSITION_S
        if progress > 0:
            distance = (1 - min(progress, 1)) ** 2
            x, y = -12 - 470 * distance + 10 * math.sin(1.7 * t), -8 - 120 * distance + 6 * math.sin(2.3 * t)
            cat = cv2.warpAffine(self._cat, np.array([[1.15, 0, x], [0, 1.15, y]]), (WIDTH, HEIGHT))
            opacity = cat[..., 3].astype(np.float32) / 255
            image = cv2.blendLinear(cat[..., :3], image, opacity, 1 - opacity).astype(np.uint8)
        return image

    def _draw_background(self, t: float) -> RgbImage:
        layer = np.zeros((HEIGHT // 8, WIDTH // 8, 3), np.uint8)
        for plume in range(6):
            age = (t / 4 + plume / 6) % 1
            centre = round(38 + 4 * math.sin(5 * age + 2 * plume)), round(19 - 20 * age)
            cv2.circle(layer, centre, round(2 + 3 * age), [60 * math.sin(math.pi * age)] * 3, cv2.FILLED)
        steam = cv2.resize(cv2.GaussianBlur(layer, (0, 0), 1.5), (WIDTH, HEIGHT))
        return np.asarray(cv2.add(self._background, steam))


def encode_demo_stream() -> Iterator[bytes]:
    """Encode the scene as an endless H.264 MPEG-TS stream, and yield one chunk per frame."""
    scene, buffer = DemoScene(), io.BytesIO()
    with av.open(buffer, "w", format="mpegts", container_options={"flush_packets": "1"}) as container:
        options = {"preset": "ultrafast", "tune": "zerolatency", "crf": "20", "g": str(2 * FPS), "threads": "1"}
        stream = container.add_stream("libx264", rate=FPS, options=options, width=WIDTH, height=HEIGHT)
        for index in itertools.count():
            frame = av.VideoFrame.from_ndarray(scene.draw_frame(index / FPS), format="rgb24")
            frame.pts = index
            container.mux(stream.encode(frame))
            yield buffer.getvalue()
            buffer.seek(0)
            buffer.truncate()


class _RealTimeStream:
    """A file-like object that returns each encoded frame at its presentation time."""

    def __init__(self) -> None:
        self._chunks = encode_demo_stream()
        self._unread = b""
        self._due_at = 0.0

    def read(self, size: int) -> bytes:
        while not self._unread:
            self._unread = next(self._chunks)
            self._due_at = max(self._due_at + 1 / FPS, time.monotonic() - 1 / FPS)
            time.sleep(max(0.0, self._due_at - time.monotonic()))
        chunk, self._unread = self._unread[:size], self._unread[size:]
        return chunk


def open_demo() -> InputContainer:
    """Open the scene as a live container, whose packets arrive in real time and never end."""
    return av.open(_RealTimeStream(), "r", format="mpegts", options={"probesize": "32", "analyzeduration": "1"})
