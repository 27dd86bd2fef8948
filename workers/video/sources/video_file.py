"""Reads a video file's packets and frames."""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, suppress
from itertools import chain, pairwise
from pathlib import Path

import av

from schemas.errors import InputError
from workers.video.decoding.frame_decoder import FrameDecoder
from workers.video.decoding.timestamps import FileClock, get_timestamp
from workers.video.pool.messages import FileEnded
from workers.video.sources.container import open_video
from workers.video.sources.integrity import MAX_GLITCH_S, IntegrityChecker, is_damaged

MAX_LEAD_IN_S = 15.0
"""A recording that starts between keyframes has up to this much undecodable video, which does not count as lost."""
MIN_THREADED_PIXELS = 1280 * 720


class VideoFile(AbstractContextManager["VideoFile"]):
    """Raises InputError, with the cause, if the file is not a video."""

    def __init__(self, path: Path) -> None:
        self.container, self.stream = open_video(path)
        self.clock = FileClock(self.stream)
        codec, aspect = self.stream.codec_context, self.stream.sample_aspect_ratio
        thread_count = min(os.cpu_count() or 1, 8) if codec.width * codec.height >= MIN_THREADED_PIXELS else 1
        self.decoder = FrameDecoder(codec, thread_count, float(aspect) if aspect != codec.sample_aspect_ratio else None)
        self._integrity = IntegrityChecker(path, self.stream, self.clock.frame_interval_s)
        self.declared_duration_s = self._integrity.declared_duration_s
        self._decoded_end_s: float | None = None
        self._stored_end_s = 0.0
        self._has_demux_error = False
        self._first_keyframe_timestamp: int | None = None
        self._lead_in_packet_count = 0

    def __exit__(self, *_: object) -> None:
        self.container.close()

    def read_packets(self) -> Iterator[av.Packet]:
        """Yield the video packets in decoding order, with repaired timestamps."""
        return (packet for packet, _ in self._read_packet_pairs())

    def read_frames(self, all_frames: bool = False) -> Iterator[tuple[float, av.VideoFrame]]:
        """Yield (time, frame) for at least the first frame of each slot, or for every frame with `all_frames`."""
        for packet, next_packet in self._read_packet_pairs():
            # The last packet is always decoded, because truncation is detected there.
            frames = self._decode_packet(packet, can_skip=not all_frames and next_packet is not None)
            if next_packet is None:
                has_failed = self.decoder.last_packet_failed
                frames += self.decoder.decode(None)
                has_failed |= self.decoder.last_packet_failed
                self._integrity.is_last_frame_damaged = has_failed or any(map(is_damaged, frames))
            else:
                self._integrity.count_damaged_frames(frames)
            for frame in frames:
                yield self._assign_frame_time(frame), frame

    def seek(self, t: float) -> None:
        """Seek to a keyframe before `t` if the index shows no clock discontinuity. Otherwise stay at the start."""
        start, tick_s = self.clock.start_timestamp, float(self.stream.time_base)
        if start is None or not self.container.format.name.startswith(("mov", "matroska")):
            return
        with suppress(av.FFmpegError):
            self.container.seek(start, stream=self.stream)  # Matroska loads its index on the first seek.
            index = self.stream.index_entries
            timestamps = [entry.timestamp for entry in index[:: len(index) // 1000 + 1] + index[-1:]]
            if all(abs(after - before) * tick_s < self.clock.max_step_s for before, after in pairwise(timestamps)):
                self.container.seek(start + int(max(0.0, t - 1) / tick_s), stream=self.stream)

    def get_end_status(self) -> FileEnded:
        """Report how much of the file was read, once `read_frames` is exhausted."""
        declared_s, end_s = self.declared_duration_s or 0.0, self._decoded_end_s
        if end_s is None:
            return FileEnded(declared_s, 0.0, "no frame in it can be decoded: it is damaged or encrypted")
        # The decoder may have skipped the last frames, if sampling did not need them.
        end_s = round(max(end_s, self._stored_end_s if self._stored_end_s < end_s + MAX_GLITCH_S else 0), 3)
        lead_in_s = self._measure_lost_lead_in_s()
        lost_s = round(min(end_s, self._integrity.lost_s), 3)
        analysed_s = round(end_s - lost_s, 3)
        if self._has_demux_error or self._integrity.is_truncated():
            declared_s = round(declared_s, 3)
            suffix = f" of {declared_s:.1f} s" if declared_s > end_s + 0.1 else ""
            error = f"the file ends early, after {end_s:.1f} s{suffix}"
            return FileEnded(max(end_s, declared_s), analysed_s, error, lost_s)
        if lost_s + lead_in_s > MAX_GLITCH_S:
            error = f"the file is damaged: {lost_s + lead_in_s:.1f} s of it could not be read"
            return FileEnded(end_s + lead_in_s, analysed_s, error, lost_s)
        return FileEnded(end_s, end_s, self._integrity.describe_corruption(end_s))

    def get_failure_status(self, error: InputError) -> FileEnded:
        """Report how much of the file was read before a frame exceeded a limit."""
        read_s = round(self._decoded_end_s or 0.0, 3)
        return FileEnded(max(read_s, self.declared_duration_s or 0.0), read_s, str(error))

    def _read_packet_pairs(self) -> Iterator[tuple[av.Packet, av.Packet | None]]:
        """Yield each video packet, with repaired timestamps, and the packet that follows it."""
        for packet, next_packet in pairwise(chain(self._demux_video(), [None])):
            assert packet is not None
            self.clock.repair_timestamps(packet, next_packet)
            yield packet, next_packet

    def _demux_video(self) -> Iterator[av.Packet]:
        try:
            for packet in self.container.demux():
                if packet.size:
                    self._integrity.record_packet(packet)
                    if packet.stream_index == self.stream.index:
                        yield packet
        except av.FFmpegError:
            self._has_demux_error = True

    def _measure_lost_lead_in_s(self) -> float:
        """Return the duration that is stored before the first decoded frame and should have been decodable."""
        after_keyframe_s = -(self.clock.to_seconds(self._first_keyframe_timestamp) or 0.0)
        before_keyframe_s = self._lead_in_packet_count * self.clock.frame_interval_s
        return max(0.0, after_keyframe_s) + (before_keyframe_s if before_keyframe_s > MAX_LEAD_IN_S else 0.0)

    def _decode_packet(self, packet: av.Packet, can_skip: bool) -> list[av.VideoFrame]:
        t = self.clock.to_seconds(get_timestamp(packet))
        if self._decoded_end_s is None and self._first_keyframe_timestamp is None and not packet.is_discard:
            # A damaged keyframe loses its flag, but not its index entry.
            is_indexed = any(entry.is_keyframe and entry.pos == packet.pos for entry in self.stream.index_entries[:1])
            if packet.is_keyframe or is_indexed:
                self._first_keyframe_timestamp = get_timestamp(packet)
            else:
                self._lead_in_packet_count += 1
        if t is not None and not packet.is_discard:
            self._integrity.expect_frame(t)
            self._stored_end_s = max(self._stored_end_s, t + self._to_duration_s(packet.duration))
        frames = self.decoder.decode(packet, t if can_skip and packet.pts is not None else None)
        if self.decoder.last_packet_failed and t is None and self._decoded_end_s is not None:
            self._integrity.lost_s += self.clock.frame_interval_s
        return frames

    def _assign_frame_time(self, frame: av.VideoFrame) -> float:
        t = self.clock.assign_time(frame)
        self._integrity.record_frame(t)
        self._decoded_end_s = t + self._to_duration_s(frame.duration if frame.pts is not None else None)
        return t

    def _to_duration_s(self, ticks: int | None) -> float:
        return ticks * float(self.stream.time_base) if ticks else self.clock.frame_interval_s
