"""Detects truncation and data loss in a video file. FFmpeg reports no error for most of either."""

from pathlib import Path
from typing import cast

import av
from av.container import InputContainer

from workers.video.decoding.timestamps import get_timestamp
from workers.video.sampling.slots import get_slot_index

MAX_GLITCH_S = 1.0
"""A shorter loss in the middle of a file is not reported. It costs at most two samples."""
MIN_BYTES_PER_S = 100
TS_PACKET_BYTES = (188, 192, 204)
MATROSKA_BLOCK_STARTS = (b"\xa3", b"\xa0", b"\x1f")
MATROSKA_BLOCK_HEADER_BYTES = 4


def is_damaged(frame: av.VideoFrame) -> bool:
    return frame.is_corrupt or bool(frame.decode_error_flags)


class IntegrityChecker:
    """Observes every packet and frame, and compares them with the container's metadata."""

    def __init__(self, path: Path, stream: av.VideoStream, frame_interval_s: float) -> None:
        self._path = path
        self._stream = stream
        self._container = cast(InputContainer, stream.container)
        self._frame_interval_s = frame_interval_s
        self._format = self._container.format.name.split(",")[0]
        self._file_size = self._container.size or 0
        self._last_packet: av.Packet | None = None
        self._end_offset = 0
        self._packets_end_s = 0.0
        self._last_video_position: tuple[int, float] | None = None
        self._bytes_since_video = 0
        self._has_skipped_bytes = False
        self._expected_slots: set[int] = set()
        self._last_frame_t = 0.0
        self._has_keyframe = False
        self._damaged_frame_count = 0
        self.lost_s = 0.0
        """The duration in the middle of the file that could not be read."""
        self.is_last_frame_damaged = False

    @property
    def declared_duration_s(self) -> float | None:
        """The duration in the metadata, unless it is implausible: a clock discontinuity can add hours to it."""
        ticks = self._stream.frames if self._format == "avi" else self._stream.duration
        seconds = ticks * float(self._stream.time_base) if ticks else (self._container.duration or 0) / av.time_base
        is_estimate = self._container.duration_estimation_method == "bitrate"
        return None if seconds <= 0 or is_estimate or self._file_size / seconds < MIN_BYTES_PER_S else seconds

    def record_packet(self, packet: av.Packet) -> None:
        """Record a packet of any stream, before its timestamps are repaired."""
        self._last_packet = packet
        self._end_offset = max(self._end_offset, (packet.pos or 0) + packet.size)
        self._bytes_since_video += packet.size
        timestamp = get_timestamp(packet)
        if timestamp is None:
            return
        t = timestamp * float(packet.time_base)
        self._packets_end_s = max(self._packets_end_s, t + (packet.duration or 0) * float(packet.time_base))
        if packet.stream_index == self._stream.index and packet.pos is not None and self._format != "mov":
            if self._last_video_position is not None:
                previous_offset, previous_t = self._last_video_position
                unaccounted_bytes = packet.pos - previous_offset - 1.25 * self._bytes_since_video
                self._has_skipped_bytes |= unaccounted_bytes > 2048 and t - previous_t > MAX_GLITCH_S
            self._last_video_position = (packet.pos, t)
            self._bytes_since_video = packet.size

    def expect_frame(self, t: float) -> None:
        self._expected_slots.add(get_slot_index(t))

    def record_frame(self, t: float) -> None:
        """Count a gap before this frame as lost if data was stored for it. Otherwise the recorder had paused."""
        gap_s = t - self._last_frame_t - self._frame_interval_s
        previous_slot, slot = get_slot_index(self._last_frame_t), get_slot_index(t)
        if gap_s > MAX_GLITCH_S and (
            self._has_skipped_bytes or any(previous_slot < expected < slot for expected in self._expected_slots)
        ):
            self.lost_s += gap_s
            self._has_skipped_bytes = False
        if slot != previous_slot:
            self._expected_slots = {expected for expected in self._expected_slots if expected > slot}
        self._last_frame_t = t

    def count_damaged_frames(self, frames: list[av.VideoFrame]) -> None:
        """Count the frames with concealed errors, except those that precede the first keyframe."""
        for frame in frames:
            self._has_keyframe |= frame.key_frame
            self._damaged_frame_count += self._has_keyframe and is_damaged(frame)

    def describe_corruption(self, end_s: float) -> str | None:
        """Return the error for damaged frames in a file that is not otherwise truncated, if they matter."""
        # A frame that is cut short cannot be distinguished from one with bit errors.
        is_end_damaged = self.is_last_frame_damaged or (self._last_packet is not None and self._last_packet.is_corrupt)
        may_be_cut = is_end_damaged and not self._has_verifiable_length()
        if may_be_cut and not self._damaged_frame_count:
            return f"the last frame, at {end_s:.1f} s, is incomplete: its packet is corrupt, or the file ends early"
        if may_be_cut or self._damaged_frame_count * self._frame_interval_s > MAX_GLITCH_S:
            frame_count = self._damaged_frame_count + self.is_last_frame_damaged
            return f"the file has corrupt packets: {frame_count} frames were decoded with errors"
        return None

    def is_truncated(self) -> bool:
        has_missing_frames = get_slot_index(self._last_frame_t + MAX_GLITCH_S) < max(self._expected_slots, default=0)
        if self._last_packet is None or has_missing_frames:
            return True
        if self._last_packet.is_corrupt and self._format != "mpegts":  # In MPEG-TS, bit errors also set this flag.
            return True
        if self._format == "mov":
            entries = self._stream.index_entries
            return len(entries) > 0 and entries[-1].pos + entries[-1].size > self._file_size
        if self._format == "mpegts" and self._has_partial_ts_packet(self._last_packet):
            return True
        if self._format == "matroska" and self._has_partial_block(self._last_packet):
            return True
        if self._has_verifiable_length() and self.declared_duration_s:
            return self.declared_duration_s - self._packets_end_s > max(0.5, 3 * self._frame_interval_s)
        return self._file_size - self._end_offset > max(2**20, self._file_size / 20)

    def _has_verifiable_length(self) -> bool:
        return self._format == "mov" or (self._format in ("matroska", "avi", "flv") and bool(self.declared_duration_s))

    def _has_partial_ts_packet(self, last: av.Packet) -> bool:
        """Check the last packet's offset as well as the file size: some recorders prepend their own header."""
        return all(self._file_size % size and (self._file_size - (last.pos or 0)) % size for size in TS_PACKET_BYTES)

    def _has_partial_block(self, last: av.Packet) -> bool:
        """Check whether another block starts after the last complete one. Live recorders declare no duration."""
        if last.pos is None or last.stream_index != self._stream.index:
            return False
        with self._path.open("rb") as file:
            file.seek(last.pos + MATROSKA_BLOCK_HEADER_BYTES + last.size)
            return file.read(1) in MATROSKA_BLOCK_STARTS
