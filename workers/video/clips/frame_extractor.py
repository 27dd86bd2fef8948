"""Extracts single frames from a file, for display or review, without sampling the file again."""

import hashlib
import math
import struct
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path

import av
from cachetools import FIFOCache

from schemas.base import RgbImage
from schemas.errors import InputError
from schemas.rules import Rules
from workers.images import convert_frame, encode_jpeg
from workers.types import Box
from workers.video.sampling.regions import apply_masks, crop_image
from workers.video.sampling.sampler import SNAPSHOT_SIDE_PX
from workers.video.sampling.slots import get_sample_index
from workers.video.sources.video_file import VideoFile

FRAME_REFERENCE = struct.Struct("<d8s4d")
NO_BOX = (-1.0,) * 4
SEEK_MARGINS_S = (1.0, 12.0)
"""How far before a frame to seek. Without an index, a seek ends between keyframes and needs the larger margin."""
MAX_READ_AHEAD_S = 8.0
"""Decoding this much video costs about as much as a seek."""
PREFETCH_S = 1.0
CACHE_SIZE = 16


class FileChangedError(InputError):
    pass


def hash_jpeg(jpeg: bytes) -> bytes:
    return hashlib.sha256(jpeg).digest()[:8]


def create_frame_reference(t: float, jpeg: bytes) -> bytes:
    """Pack the time and hash prefix that are stored instead of a sample's JPEG."""
    return FRAME_REFERENCE.pack(t, hash_jpeg(jpeg), *NO_BOX)


def create_watched_reference(reference: bytes, watched_box: Box | None) -> bytes:
    """Return the reference to the `watched_jpeg` of the same frame."""
    return FRAME_REFERENCE.pack(*FRAME_REFERENCE.unpack(reference)[:2], *watched_box or NO_BOX)


def get_file_identity(path: Path) -> str | None:
    """Return a string that changes whenever the file does."""
    try:
        stat = path.stat()
    except OSError:
        return None
    return ascii((str(path.resolve()), stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns))


class FrameExtractor:
    """Fastest when frames are requested in time order. A seek is accepted only if its JPEG matches the reference."""

    def __init__(self, path: Path, rules: Rules | None = None) -> None:
        self._path = path
        self._rules = rules or Rules()
        self._identity = get_file_identity(path)
        self._seek_margins_s = list(SEEK_MARGINS_S)
        self._start_timestamp: int | None = None
        self._frames: Iterator[tuple[float, av.VideoFrame]] = iter(())
        self._position_s = math.inf
        self._images = FIFOCache[float, RgbImage](CACHE_SIZE)

    def extract_jpeg(self, reference: bytes) -> bytes:
        """Return the JPEG of `reference`. Raises FileChangedError if the file has changed since it was sampled."""
        t, _, *box = FRAME_REFERENCE.unpack(reference)
        image = self._extract_image(t, create_watched_reference(reference, None))
        if tuple(box) != NO_BOX:
            image = crop_image(apply_masks(image, self._rules.zones, self._rules.masks), tuple(box))
        return encode_jpeg(image)

    def _extract_image(self, t: float, reference: bytes) -> RgbImage:
        while True:
            is_sequential = not self._seek_margins_s
            with suppress(InputError, av.FFmpegError):
                image = self._images[t] if t in self._images else self._read_image(t)
                # Error concealment can differ between reads, so a sequential read of an unchanged file is accepted.
                if image is not None and (
                    create_frame_reference(t, encode_jpeg(image)) == reference
                    or (is_sequential and get_file_identity(self._path) == self._identity)
                ):
                    return image
            self._position_s = math.inf
            self._images.clear()
            if is_sequential:
                raise FileChangedError("the file changed during the scan: scan it again")
            del self._seek_margins_s[0]

    def _read_image(self, t: float) -> RgbImage | None:
        from_s = t - self._seek_margins_s[0] if self._seek_margins_s else 0.0
        if t <= self._position_s or from_s > self._position_s + MAX_READ_AHEAD_S:
            frames = self._read_frames(from_s)
            if (first := next(frames, None)) is None:
                return None
            # With sparse keyframes, a seek can end before the current position.
            if t <= self._position_s or first[0] > self._position_s:
                self._frames = chain([first], frames)
                self._position_s = -1.0
        for frame_t, frame in self._frames:
            is_sample = get_sample_index(frame_t) > get_sample_index(self._position_s)
            self._position_s = frame_t
            if frame_t == t or (is_sample and t - PREFETCH_S <= frame_t):  # The next window may need these frames.
                self._images[frame_t] = convert_frame(frame, SNAPSHOT_SIDE_PX, rotation=self._rules.rotation)
            if frame_t >= t:
                break
        return self._images.get(t)

    def _read_frames(self, from_s: float) -> Iterator[tuple[float, av.VideoFrame]]:
        if from_s > 0 and self._start_timestamp is None:
            with VideoFile(self._path) as video:
                next(video.read_frames(), None)
                self._start_timestamp = video.clock.start_timestamp
        with VideoFile(self._path) as video:
            if from_s > 0 and self._start_timestamp is not None:
                video.clock.start_timestamp = self._start_timestamp
                video.container.seek(self._start_timestamp + int(from_s / video.stream.time_base), stream=video.stream)
            yield from video.read_frames()
