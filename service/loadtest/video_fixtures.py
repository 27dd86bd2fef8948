"""The simulated cameras' footage. It is encoded before a trial, so that playing it only copies bytes."""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import cast

import av
import cv2
import numpy as np

from schemas.base import RgbImage
from schemas.datasets import LabelledInterval
from schemas.errors import InputError
from workers.images import convert_frame, decode_jpeg, encode_jpeg
from workers.video.sources import demo
from workers.video.sources.video_file import VideoFile

FPS = 15
LOOP_S = 40
"""The length of a camera's normal footage, which has motion first and then a still image."""
EVENT_LEAD_S = 3.0
EVENT_TAIL_S = 2.0
MAX_EVENT_S = 20.0
NOISE_STD = 2.0
"""Sensor noise, in grey levels. Without it, a still image would cost nothing to decode."""

type EncodedVideo = list[bytes]
"""H.264, one item per frame, starting with a keyframe."""
type FrameSource = Callable[[], Iterable[RgbImage]]


@dataclass(frozen=True)
class VideoFormat:
    width: int
    height: int
    bits_per_s: int


FORMATS = {"360p": VideoFormat(640, 360, 500_000), "1080p": VideoFormat(1920, 1080, 3_000_000)}


@dataclass(frozen=True)
class CameraFootage:
    """A loop of normal footage, and optionally an event that can be played into it."""

    format: VideoFormat
    motion_fraction: float
    normal_frames: FrameSource
    event_frames: FrameSource = list
    label: str | None = None
    onset_s: float = 0.0
    """Relative to the first of `event_frames`."""
    is_demo: bool = False

    @cached_property
    def loop_video(self) -> EncodedVideo:
        """The normal frames played forward and backward, then the first frame repeated, so that the loop has no cut."""
        moving_count = round(self.motion_fraction * LOOP_S * FPS)
        jpegs = [encode_jpeg(frame) for frame in itertools.islice(self.normal_frames(), moving_count // 2 + 1)]
        cycle_count = math.ceil(moving_count / 2 / max(1, len(jpegs) - 1))
        amplitude = moving_count / 2 / max(1, cycle_count)
        indices = [round(amplitude - abs(step % (2 * amplitude) - amplitude)) for step in range(moving_count)]
        indices = [min(index, len(jpegs) - 1) for index in indices] + [0] * (LOOP_S * FPS - moving_count)
        return encode_video((decode_jpeg(jpegs[index]) for index in indices), self.format)

    @cached_property
    def event_video(self) -> EncodedVideo:
        return encode_video(self.event_frames(), self.format)


def create_demo_footage(format: VideoFormat, motion_fraction: float) -> CameraFootage:
    """Use the demo scene, with a moving shadow as the motion and the cat as the event."""
    scene = demo.DemoScene()

    def draw_shadow() -> Iterator[RgbImage]:
        for index in range(demo.CAT_ENTERS_S * FPS):
            offset = np.arange(demo.WIDTH) / demo.WIDTH - index / FPS / 4 % 1
            gain = 1 - 0.45 * np.exp(-((((offset + 0.5) % 1 - 0.5) / 0.07) ** 2))
            yield (scene.draw_frame(index / FPS) * gain[None, :, None].astype(np.float32)).astype(np.uint8)

    times = np.arange(demo.CAT_ENTERS_S - EVENT_LEAD_S, demo.CAT_LEAVES_S + EVENT_TAIL_S, 1 / FPS)
    draw_cat, label = partial(map, scene.draw_frame, times), demo.DEMO_DEFINITIONS.abnormal[0]
    return CameraFootage(format, motion_fraction, draw_shadow, draw_cat, label, EVENT_LEAD_S, is_demo=True)


def load_normal_footage(format: VideoFormat, motion_fraction: float, path: Path) -> CameraFootage:
    return CameraFootage(format, motion_fraction, partial(_read_frames, path, format, 0, math.inf))


def load_event_footage(
    format: VideoFormat, motion_fraction: float, path: Path, event: LabelledInterval, fallback: CameraFootage
) -> CameraFootage:
    """Loop the part of `path` before `event`, or the normal frames of `fallback` if that is under a second."""
    from_s = max(0.0, event.start_s - EVENT_LEAD_S)
    to_s = min(event.end_s + EVENT_TAIL_S, event.start_s + MAX_EVENT_S)
    before_event = partial(_read_frames, path, format, 0, event.start_s - 0.5)
    normal_frames = before_event if event.start_s >= 1 else fallback.normal_frames
    event_frames = partial(_read_frames, path, format, from_s, to_s)
    return CameraFootage(format, motion_fraction, normal_frames, event_frames, event.label, event.start_s - from_s)


def _read_frames(path: Path, format: VideoFormat, from_s: float, to_s: float) -> Iterator[RgbImage]:
    """Yield the frames from `from_s` to `to_s`, resampled to `FPS`."""
    frame_count = 0
    try:
        with VideoFile(path) as video:
            for t, frame in video.read_frames(all_frames=True):
                if t > to_s:
                    break
                while from_s + frame_count / FPS <= t + 1e-3 and t >= from_s:
                    frame_count += 1
                    yield convert_frame(frame, format.width)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    if not frame_count:
        raise InputError(f"{path}: it has no frame after {from_s:.1f} s")


def encode_video(images: Iterable[RgbImage], format: VideoFormat) -> EncodedVideo:
    """Encode as IP cameras do: a steady bit rate, a keyframe every two seconds, and no B-frames."""
    codec = cast(av.VideoCodecContext, av.CodecContext.create("libx264", "w"))
    codec.width, codec.height, codec.pix_fmt, codec.bit_rate = format.width, format.height, "yuv420p", format.bits_per_s
    codec.framerate, codec.time_base = FPS, av.AVRational(1, FPS)
    codec.options = {"preset": "superfast", "bf": "0", "g": str(2 * FPS), "sc_threshold": "0"}
    codec.thread_type = "FRAME"
    rng = np.random.default_rng(0)
    noise = rng.normal(0, NOISE_STD, (format.height * 2, format.width)).round().astype(np.int8)
    video: EncodedVideo = []
    for index, image in enumerate(images):
        planes = cv2.cvtColor(_fit_to_format(image, format), cv2.COLOR_RGB2YUV_I420)
        frame_noise = noise[rng.integers(format.height) :][: format.height]
        planes[: format.height] = cv2.add(planes[: format.height], frame_noise, dtype=cv2.CV_8U)
        frame = av.VideoFrame.from_ndarray(np.asarray(planes, np.uint8), format="yuv420p")
        frame.pts = index
        video += map(bytes, codec.encode(frame))
    return video + list(map(bytes, codec.encode(None)))


def _fit_to_format(image: RgbImage, format: VideoFormat) -> RgbImage:
    """Resize and letterbox `image`, keeping its aspect ratio."""
    scale = min(format.width / image.shape[1], format.height / image.shape[0])
    width, height = round(image.shape[1] * scale), round(image.shape[0] * scale)
    left, top = (format.width - width) // 2, (format.height - height) // 2
    canvas = np.zeros((format.height, format.width, 3), np.uint8)
    canvas[top : top + height, left : left + width] = cv2.resize(image, (width, height))
    return canvas
