"""A stream's last few seconds, from which review windows are built."""

from collections import deque
from dataclasses import dataclass, replace

import numpy as np

from schemas.base import Float32Array
from schemas.reviews import Frame

BUFFER_S = 7.0
FRAME_INTERVAL_S = 1.0
QUICK_FRAME_COUNT = 2
THOROUGH_FRAME_COUNT = 4
EARLIER_FRAME_COUNT = 2


@dataclass(frozen=True)
class BufferedSample:
    t: float
    log_odds: dict[str, float]
    jpeg: bytes
    frame: Frame | None
    """None for a crop sample, which has no JPEG of its own."""


@dataclass(frozen=True)
class WindowSummary:
    frames: list[Frame]
    earlier_frames: list[Frame]
    peaks: dict[str, float]
    """Each class's highest log-odds in the window."""
    jpeg: bytes
    crossing_times: dict[str, float]

    @property
    def from_s(self) -> float:
        return max(0.0, self.frames[0].t - FRAME_INTERVAL_S / 2)

    @property
    def to_s(self) -> float:
        return self.frames[-1].t + FRAME_INTERVAL_S / 2

    def strip_images(self) -> WindowSummary:
        """Keep only the frames' times, since a long upload can have thousands of pending windows."""
        frames = [Frame(t=frame.t, jpeg=b"", embedding=b"") for frame in self.frames]
        return replace(self, frames=frames, earlier_frames=[])


class WindowBuffer:
    def __init__(self) -> None:
        self._samples: deque[BufferedSample] = deque()

    def add_sample(
        self, t: float, log_odds: dict[str, float], jpeg: bytes, watched_jpeg: bytes | None, vector: Float32Array
    ) -> None:
        frame = Frame(t=t, jpeg=watched_jpeg, embedding=vector.astype(np.float16).tobytes()) if watched_jpeg else None
        self._samples.append(BufferedSample(t, log_odds, jpeg, frame))
        while t - self._samples[0].t > BUFFER_S:
            self._samples.popleft()

    def summarize_window(self, thorough: bool, crossing_times: dict[str, float]) -> WindowSummary | None:
        """Select frames about `FRAME_INTERVAL_S` apart, counting back from the newest."""
        frames: list[Frame] = []
        for sample in reversed(self._samples):
            if sample.frame and (not frames or frames[0].t - sample.t > FRAME_INTERVAL_S * 0.75):
                frames.insert(0, sample.frame)
        if not frames:
            return None
        frame_count = THOROUGH_FRAME_COUNT if thorough else QUICK_FRAME_COUNT
        earlier_frames = frames[:-frame_count][-EARLIER_FRAME_COUNT:] if thorough else []
        frames, newest = frames[-frame_count:], self._samples[-1]
        samples = [sample for sample in self._samples if sample.t >= frames[0].t - FRAME_INTERVAL_S / 2]
        peaks = {label: max(sample.log_odds.get(label, -np.inf) for sample in samples) for label in newest.log_odds}
        return WindowSummary(frames, earlier_frames, peaks, newest.jpeg, crossing_times)
