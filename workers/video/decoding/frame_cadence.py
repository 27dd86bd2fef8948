"""Measures a stream's frame interval, from which a camera's timeouts are derived."""

from collections import deque
from statistics import median_high

MAX_FRAME_INTERVAL_S = 10.0
"""The longest frame interval that is supported, and the one assumed until it has been measured."""
MAX_KEYFRAME_INTERVAL_S = 130.0
MIN_READ_TIMEOUT_S = 6.0
JITTER_S = 2.0
MIN_INTERVAL_COUNT = 2
MAX_INTERVAL_COUNT = 5


class FrameCadence:
    """The median of the latest intervals between packets, so that one delay or timestamp jump does not change it."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self.interval_s = MAX_FRAME_INTERVAL_S
        self._intervals_s: deque[float] = deque(maxlen=MAX_INTERVAL_COUNT)
        self._previous: tuple[float | None, float] | None = None

    @property
    def read_timeout_s(self) -> float:
        """Covers two intervals, because FFmpeg's parser returns a frame only when the next frame starts."""
        return max(MIN_READ_TIMEOUT_S, 2 * self.interval_s + JITTER_S)

    def record_packet(self, pts_s: float | None, received_at: float) -> None:
        """Use the longer of the arrival and PTS intervals: packets can arrive in a burst, and the PTS can stop."""
        if self._previous is not None:
            previous_pts_s, previous_received_at = self._previous
            pts_interval_s = 0.0 if pts_s is None or previous_pts_s is None else pts_s - previous_pts_s
            self._intervals_s.append(min(MAX_FRAME_INTERVAL_S, max(pts_interval_s, received_at - previous_received_at)))
            if len(self._intervals_s) >= MIN_INTERVAL_COUNT:
                self.interval_s = median_high(self._intervals_s)
        self._previous = (pts_s, received_at)
