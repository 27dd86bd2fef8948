"""Converts file and camera timestamps, which can jump, wrap or be missing, to continuous seconds."""

import av
from av.format import Flags

DEFAULT_FPS = 25
MAX_PAUSE_S = 3600.0
"""A step forward up to this long is a pause in recording. A longer step is a clock discontinuity."""
STREAM_MAX_STEP_S = 10.0
"""MPEG streams have no checksum on timestamps, so a longer step is a pause only if the next packet follows it."""

MAX_LEAD_S = 0.25
MAX_LAG_S = 2.0
OFFSET_GAIN = 0.04


def get_timestamp(packet: av.Packet) -> int | None:
    """Return the PTS, or else the DTS: AVI stores only decoding times, and raw streams store neither."""
    return packet.dts if packet.pts is None else packet.pts


class FileClock:
    """Measures seconds from a file's first frame, with discontinuities removed."""

    def __init__(self, stream: av.VideoStream) -> None:
        self.frame_interval_s = 1 / float(stream.guessed_rate or DEFAULT_FPS)
        is_stream = stream.container.format.flags & Flags.ts_discont.value
        self.max_step_s = max(STREAM_MAX_STEP_S if is_stream else MAX_PAUSE_S, 10 * self.frame_interval_s)
        self.start_timestamp: int | None = None
        self._tick_s = float(stream.time_base)
        # AVI has no presentation times, and those that FFmpeg generates for it are wrong for reordered frames.
        self._ignore_pts = stream.container.format.name == "avi"
        self._offset = 0
        self._max_timestamp: int | None = None
        self._last_t: float | None = None

    def repair_timestamps(self, packet: av.Packet, next_packet: av.Packet | None) -> None:
        """Offset the timestamps of `packet` to remove a discontinuity. `next_packet` must not be repaired yet."""
        if self._ignore_pts:
            packet.pts = None
        timestamp = get_timestamp(packet)
        if timestamp is None:
            return
        if self._max_timestamp is not None:
            step_s = (timestamp + self._offset - self._max_timestamp) * self._tick_s
            next_timestamp = None if next_packet is None else get_timestamp(next_packet)
            is_confirmed = next_timestamp is not None and (timestamp - next_timestamp) * self._tick_s < step_s / 2
            is_pause = is_confirmed and 0 < step_s <= MAX_PAUSE_S
            # Other frames are stored out of order, but a keyframe is later than every frame stored before it.
            if (abs(step_s) > self.max_step_s and not is_pause) or (packet.is_keyframe and step_s <= 0):
                self._offset = self._max_timestamp + max(1, round(self.frame_interval_s / self._tick_s)) - timestamp
        timestamp += self._offset
        self._max_timestamp = timestamp if self._max_timestamp is None else max(self._max_timestamp, timestamp)
        if packet.pts is not None:
            packet.pts += self._offset
        if packet.dts is not None:
            packet.dts += self._offset

    def to_seconds(self, timestamp: int | None) -> float | None:
        """Convert a repaired timestamp. Returns None until the first frame has set `start_timestamp`."""
        start = self.start_timestamp
        return None if timestamp is None or start is None else round((timestamp - start) * self._tick_s, 6)

    def assign_time(self, frame: av.VideoFrame) -> float:
        """Return the time of the next frame in presentation order. Times are strictly increasing."""
        timestamp = frame.best_effort_timestamp
        expected_t = 0.0 if self._last_t is None else self._last_t + self.frame_interval_s
        if self.start_timestamp is None and timestamp is not None:
            self.start_timestamp = timestamp - round(expected_t / self._tick_s)
        t = self.to_seconds(timestamp)
        if t is None:
            t = expected_t
        self._last_t = t if self._last_t is None else max(t, self._last_t + 1e-3)
        return self._last_t


class ArrivalClock:
    """Measures seconds since `origin` by the arrival of a camera's packets.

    The camera's timestamps only smooth network jitter, within `MAX_LEAD_S` and `MAX_LAG_S` of the arrival time.
    """

    def __init__(self, origin: float) -> None:
        self._origin = origin
        self._arrival_t = float("-inf")
        self._last_monotonic_s = 0.0
        self._offset_s: float | None = None

    def assign_time(self, pts_s: float | None, wall_s: float, monotonic_s: float) -> float:
        # If the wall clock is set back, run 10% slow until it catches up, so that sampling continues.
        now = max(wall_s - self._origin, self._arrival_t + 0.9 * (monotonic_s - self._last_monotonic_s))
        self._arrival_t = now
        self._last_monotonic_s = monotonic_s
        if pts_s is None:
            return now
        if self._offset_s is None or now - (pts_s + self._offset_s) > MAX_LAG_S:
            self._offset_s = now - pts_s
        self._offset_s = min(self._offset_s + OFFSET_GAIN * (now - pts_s - self._offset_s), now + MAX_LEAD_S - pts_s)
        return pts_s + self._offset_s
