"""Reads one camera. One thread always drains its socket, and another decodes as much as time allows."""

import logging
import os
import signal
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import dataclass
from queue import Empty, SimpleQueue

from schemas.errors import InputError
from schemas.sampling import SAMPLE_INTERVAL_S
from workers.types import SamplingConfig
from workers.video.clips.muxing import make_clip, rotate_clip
from workers.video.clips.packet_buffer import TIME_BASE, ClipPackets, EncodedPacket, PacketRingBuffer
from workers.video.decoding.frame_cadence import MAX_KEYFRAME_INTERVAL_S, FrameCadence
from workers.video.decoding.frame_decoder import FrameDecoder
from workers.video.decoding.timestamps import ArrivalClock
from workers.video.pool.commands import CloseStream, ReaderCommand, RequestClip, SetSamplingConfig
from workers.video.pool.messages import CameraOffline, CameraOnline, CameraSource, ClipReady, SamplesDropped
from workers.video.sampling.sample_repeater import SampleRepeater
from workers.video.sampling.slots import get_sample_index
from workers.video.sources.readers import EmitCallback, StreamReader
from workers.video.sources.rtsp import (
    CONNECTION_CLOSED,
    LOGIN_FAILURES,
    NO_DECODABLE_FRAME,
    CameraError,
    receive_packets,
)

log = logging.getLogger(__name__)

RETRY_DELAYS_S = (0.5, 1.0, 2.0, 4.0)
AUTH_RETRY_DELAY_S = 30.0
"""Cameras lock an account after a few failed logins in quick succession."""
MIN_OFFLINE_TIMEOUT_S = 12.0
OFFLINE_TIMEOUT_FRAMES = 5
"""A slow camera's offline timeout, in frame intervals. The parser and the decoder both delay frames."""
RECONNECT_DELAY_S = 18.0
"""How long a connection without decodable frames is kept after its offline timeout."""
MAX_DECODE_LAG_S = 2.0
MAX_UNCONSUMED_PACKETS = 600
CLIP_GRACE_PERIOD_S = 3.0

_clip_executor = ThreadPoolExecutor(1, "clips")


@dataclass(frozen=True)
class _DecodePacket:
    packet: EncodedPacket
    arrived_at: float
    is_new_connection: bool


class CameraReader(StreamReader):
    def __init__(self, source: CameraSource, config: SamplingConfig, emit: EmitCallback) -> None:
        super().__init__(config, emit)
        self._source = source
        self._commands: SimpleQueue[ReaderCommand | _DecodePacket | CameraOffline] = SimpleQueue()
        self._unconsumed_count = 0
        self._decode_thread_id: int | None = None
        # Only the receive thread writes these two.
        self._cadence = FrameCadence()
        self._keyframe_awaited_at = float("-inf")
        # Only the decode thread writes the attributes below.
        self._state: CameraOnline | CameraOffline | None = None
        self._decoder: FrameDecoder | None = None
        self._last_frame_at = time.monotonic()
        self._skipped_sample_index: int | None = None
        self._repeater: SampleRepeater | None = None
        self._buffer = PacketRingBuffer()
        self._pending_clips: dict[int, ClipPackets] = {}

    def get_thread_targets(self) -> list[Callable[[], None]]:
        return [self._run_receive_loop, self._run_decode_loop]

    def handle_command(self, command: ReaderCommand) -> None:
        self._commands.put(command)

    def _run_receive_loop(self) -> None:
        clock, failure_count = ArrivalClock(self._source.origin), 0
        while not self._stopped.is_set():
            started_at = time.monotonic()
            reason = self._drain_connection(clock, started_at)
            failure_count = 0 if self._last_frame_at > started_at + 1 else failure_count + 1
            # Many cameras close a session periodically. That is not an outage if the reconnection succeeds.
            if failure_count or reason != CONNECTION_CLOSED:
                self._commands.put(CameraOffline(reason))
                self._cadence.reset()  # The camera may return with another frame rate.
            delay_s = RETRY_DELAYS_S[min(failure_count, len(RETRY_DELAYS_S) - 1)]
            self._stopped.wait(AUTH_RETRY_DELAY_S if reason in LOGIN_FAILURES else delay_s)

    def _drain_connection(self, clock: ArrivalClock, started_at: float) -> str:
        """Read one connection until it fails, and return the reason."""
        has_keyframe = False
        try:
            with closing(receive_packets(self._source.url, clock, self._cadence)) as packets:
                for index, packet in enumerate(packets):
                    if not has_keyframe:
                        self._keyframe_awaited_at = min(time.monotonic(), started_at + MAX_KEYFRAME_INTERVAL_S)
                        has_keyframe = packet.is_keyframe
                    self._commands.put(_DecodePacket(packet, time.time(), is_new_connection=index == 0))
                    self._unconsumed_count += 1
                    if self._stopped.is_set() or time.monotonic() > self._get_offline_deadline() + RECONNECT_DELAY_S:
                        break
                    if self._unconsumed_count > MAX_UNCONSUMED_PACKETS and self._decode_thread_id:
                        # A thread that hangs in a codec cannot be stopped. The abort makes the pool isolate the camera.
                        signal.pthread_kill(self._decode_thread_id, signal.SIGABRT)
        except CameraError as error:
            return str(error)
        except Exception as error:
            return f"reading from the camera failed ({type(error).__name__})"
        return NO_DECODABLE_FRAME

    def _get_offline_deadline(self) -> float:
        """Return the monotonic time by which a frame must be decoded. Waiting for the first keyframe extends it."""
        timeout_s = max(MIN_OFFLINE_TIMEOUT_S, OFFLINE_TIMEOUT_FRAMES * self._cadence.interval_s)
        return max(self._last_frame_at, self._keyframe_awaited_at) + timeout_s

    def _run_decode_loop(self) -> None:
        self._decode_thread_id = threading.get_ident()
        while not self._stopped.is_set():
            with suppress(Empty):
                self._execute_command(self._commands.get(timeout=SAMPLE_INTERVAL_S))
            if self._repeater and (sample := self._repeater.repeat_sample(time.monotonic(), self._cadence.interval_s)):
                self._emit_sample(sample)
            if time.monotonic() > self._get_offline_deadline() and not isinstance(self._state, CameraOffline):
                self._set_state(CameraOffline(NO_DECODABLE_FRAME))
            self._submit_finished_clips()

    def _execute_command(self, command: ReaderCommand | _DecodePacket | CameraOffline) -> None:
        self._unconsumed_count = 0
        match command:
            case _DecodePacket(packet, arrived_at, is_new_connection):
                self._decode_packet(packet, arrived_at, is_new_connection)
            case CameraOffline():
                self._set_state(command)
            case RequestClip(token, from_s, to_s):
                self._pending_clips[token] = self._buffer.extract_clip(from_s, to_s)
            case SetSamplingConfig(config):
                self._reset_sampler(config)
            case CloseStream():
                self._stopped.set()

    def _decode_packet(self, packet: EncodedPacket, arrived_at: float, is_new_connection: bool) -> None:
        self._buffer.add_packet(packet)
        for clip in self._pending_clips.values():
            clip.add_packet(packet)
        if self._skip_if_lagging(packet, arrived_at):
            return
        try:
            if is_new_connection or self._decoder is None:
                self._decoder = packet.codec.create_decoder()
            for frame in self._decoder.decode(packet.to_av_packet(), packet.t):
                self._last_frame_at = time.monotonic()
                self._set_state(CameraOnline())
                t = packet.t if frame.pts is None else float(frame.pts * TIME_BASE)
                # A repeated sample must not displace a frame that arrives late.
                min_t = max(0.0, self._repeater.last_repeat_t + 1e-3) if self._repeater else 0.0
                if sample := self._sample_frame(frame, max(min_t, t), arrived_at):
                    self._repeater = SampleRepeater(sample, self._last_frame_at)
        except InputError as error:
            self._set_state(CameraOffline(f"the camera's stream cannot be used: {error}"))
        except Exception:
            log.exception("Sampling a camera frame failed")
            os.abort()  # The pool then reports the camera as offline, and isolates it.

    def _skip_if_lagging(self, packet: EncodedPacket, arrived_at: float) -> bool:
        """Return True from when decoding lags until the next timely keyframe, and report the samples lost."""
        is_lagging = time.time() - arrived_at > MAX_DECODE_LAG_S
        if not is_lagging and (self._skipped_sample_index is None or packet.is_keyframe):
            self._skipped_sample_index = None
            return False
        sample_index = get_sample_index(packet.t)
        if self._skipped_sample_index is not None and sample_index > self._skipped_sample_index:
            self._emit(SamplesDropped(1))
        self._skipped_sample_index = max(sample_index, self._skipped_sample_index or 0)
        self._decoder = None
        self._last_frame_at = time.monotonic()
        return True

    def _set_state(self, state: CameraOnline | CameraOffline) -> None:
        if state != self._state:
            self._state = state
            self._repeater = None
            self._reset_sampler(self._config)  # Frames from before an outage are no reference for motion.
            self._emit(state)

    def _submit_finished_clips(self) -> None:
        for token, clip in list(self._pending_clips.items()):
            is_overdue = time.time() - self._source.origin > clip.to_s + CLIP_GRACE_PERIOD_S and self._commands.empty()
            if clip.is_complete or is_overdue or self._stopped.is_set():
                _clip_executor.submit(self._emit_clip, token, self._pending_clips.pop(token))

    def _emit_clip(self, token: int, clip: ClipPackets) -> None:
        try:
            self._emit(ClipReady(token, rotate_clip(make_clip(clip), self._config.rotation)))
        except InputError as error:
            self._emit(ClipReady(token, error=str(error)))
        except Exception:
            log.exception("Making a clip failed")
            self._emit(ClipReady(token, error="the clip could not be made"))
