"""Decodes files and cameras in torch-free child processes, and delivers their samples to one consumer."""

import itertools
import logging
import os
import threading
import time
from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Self

from workers.types import Sample, SamplingConfig
from workers.video.pool import commands
from workers.video.pool.message_queue import FairMessageQueue
from workers.video.pool.messages import (
    CameraOffline,
    CameraSource,
    ClipReady,
    DecoderMessage,
    FileEnded,
    FileOpened,
    MessageBatch,
    Source,
)
from workers.video.pool.process_handle import DecoderProcess

log = logging.getLogger(__name__)

CAMERAS_PER_PROCESS = 16
FILES_PER_PROCESS = 2
"""A process is added only when each has this many streams, because it takes as much memory as many streams."""
MAX_FILE_ATTEMPTS = 3
SPAWN_RETRY_S = 5.0
MAX_BACKOFF_S = 60.0
CRASH_COUNT_RESET_S = 600.0


@dataclass
class _Stream[Key: Hashable]:
    id: int
    key: Key
    source: Source
    config: SamplingConfig
    process: DecoderProcess | None = None
    started_at: float = 0.0
    last_sample_t: float = float("-inf")
    opened: FileOpened | None = None
    has_ended: bool = False
    crash_count: int = 0
    is_isolated: bool = False

    @property
    def is_live(self) -> bool:
        return isinstance(self.source, CameraSource)

    def send_command(self, command: commands.DecoderCommand) -> None:
        if self.process:
            self.process.send_command(self.id, command)

    def accept_message(self, message: DecoderMessage) -> bool:
        """Record `message`, or return False for a duplicate: after a crash, a file is read again from its start."""
        if isinstance(message, Sample):
            if message.t <= self.last_sample_t:
                if not self.is_live:
                    self.send_command(commands.GrantCredits(1))
                return False
            self.last_sample_t = message.t
        elif isinstance(message, FileOpened):
            is_first, self.opened = self.opened is None, message
            return is_first
        self.has_ended = isinstance(message, FileEnded)
        return True


class DecoderPool[Key: Hashable]:
    """Thread-safe. A file is decoded only as fast as it is polled, and loses no samples; a camera never blocks.

    Files and cameras never share a process. `max_processes` applies to each kind, and defaults to the core count.
    """

    def __init__(self, max_processes: int | None = None) -> None:
        self._max_processes = max_processes or os.process_cpu_count() or 1
        self._processes: list[DecoderProcess] = []
        self._streams: dict[int, _Stream[Key]] = {}
        self._streams_by_key: dict[Key, _Stream[Key]] = {}
        self._ids = itertools.count()
        self._queue = FairMessageQueue()
        self._clip_requests: dict[object, tuple[Key, object, DecoderProcess]] = {}
        self._clips: list[tuple[Key, DecoderMessage]] = []
        self._files_paused = False
        self._condition = threading.Condition()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._condition:
            self._streams.clear()
            self._streams_by_key.clear()
            self._queue = FairMessageQueue()
            processes = list(self._processes)
        for process in processes:
            process.kill()
            process.join()

    @property
    def pids(self) -> list[int]:
        with self._condition:
            return [process.pid for process in self._processes]

    def open(self, key: Key, source: Source, config: SamplingConfig) -> None:
        """Start decoding `source`, replacing any stream that is open under `key`."""
        with self._condition:
            self.close(key)
            stream = _Stream(next(self._ids), key, source, config)
            self._streams[stream.id] = self._streams_by_key[key] = stream
            self._queue.add_stream(stream.id, stream.is_live)
            self._start_stream(stream)

    def close(self, key: Key) -> None:
        """Stop all messages for `key`, except clips already requested. A file closes itself with `FileEnded`."""
        with self._condition:
            if (stream := self._streams_by_key.pop(key, None)) is None:
                return
            del self._streams[stream.id]
            self._queue.remove_stream(stream.id)
            stream.send_command(commands.CloseStream())
            if process := stream.process:
                process.stream_ids.discard(stream.id)
                if process.is_isolated:
                    process.kill()

    def set_sampling_config(self, key: Key, config: SamplingConfig) -> None:
        with self._condition:
            if stream := self._streams_by_key.get(key):
                stream.config = config
                stream.send_command(commands.SetSamplingConfig(config))

    def request_clip(self, key: Key, token: object, from_s: float, to_s: float) -> None:
        """Request exactly one `ClipReady`. `to_s` may be in the future: an early request preserves the pre-roll."""
        with self._condition:
            stream = self._streams_by_key.get(key)
            if stream is None or not stream.is_live or stream.process is None:
                self._clips.append((key, ClipReady(token, error="the camera is not being watched")))
                self._condition.notify_all()
                return
            request_id = next(self._ids)
            self._clip_requests[request_id] = key, token, stream.process
            stream.send_command(commands.RequestClip(request_id, from_s, to_s))

    def set_files_paused(self, paused: bool) -> None:
        """Pause or resume both the decoding of files and the delivery of their messages."""
        with self._condition:
            if paused != self._files_paused:
                self._files_paused = paused
                for stream in self._streams.values():
                    if not stream.is_live:
                        stream.send_command(commands.SetPaused(paused))

    def poll(self, timeout_s: float, limit: int = 64) -> list[tuple[Key, DecoderMessage]]:
        """Return the ready messages, in order for each stream, with at most `limit` samples that have images."""
        with self._condition:
            self._condition.wait_for(lambda: self._queue.has_messages(not self._files_paused) or self._clips, timeout_s)
            messages: list[tuple[Key, DecoderMessage]] = []
            credits = Counter[int]()
            for stream_id, message in self._queue.take_batch(limit, not self._files_paused):
                stream = self._streams[stream_id]
                messages.append((stream.key, message))
                if isinstance(message, Sample) and not stream.is_live:
                    credits[stream_id] += 1
            for stream_id, sample_count in credits.items():
                self._streams[stream_id].send_command(commands.GrantCredits(sample_count))
            for key, message in messages:
                if isinstance(message, FileEnded):
                    self.close(key)
            clips, self._clips = self._clips, []
            return messages + clips

    def _start_stream(self, stream: _Stream[Key]) -> None:
        with self._condition:
            if stream.id not in self._streams:
                return
            try:
                stream.process = self._assign_process(stream)
            except OSError as error:
                reason = f"no decoder process can be started: {error.strerror}"
                self._queue.put(stream.id, CameraOffline(reason) if stream.is_live else FileEnded(0.0, 0.0, reason))
                self._condition.notify_all()
                if stream.is_live:
                    self._schedule_start(stream, SPAWN_RETRY_S)
                return
            stream.started_at = time.monotonic()
            stream.process.stream_ids.add(stream.id)
            stream.send_command(commands.OpenStream(stream.source, stream.config))
            if self._files_paused and not stream.is_live:
                stream.send_command(commands.SetPaused(True))

    def _schedule_start(self, stream: _Stream[Key], delay_s: float) -> None:
        timer = threading.Timer(delay_s, self._start_stream, [stream])
        timer.daemon = True
        timer.start()

    def _assign_process(self, stream: _Stream[Key]) -> DecoderProcess:
        shared = [other for other in self._processes if other.is_live == stream.is_live and not other.is_isolated]
        if shared and not stream.is_isolated:
            least_loaded = min(shared, key=lambda process: len(process.stream_ids))
            capacity = CAMERAS_PER_PROCESS if stream.is_live else FILES_PER_PROCESS
            if len(least_loaded.stream_ids) < capacity or len(shared) >= self._max_processes:
                return least_loaded
        process = DecoderProcess(stream.is_live, self._receive_batch, self._handle_process_exit)
        process.is_isolated = stream.is_isolated
        self._processes.append(process)
        return process

    def _receive_batch(self, batch: MessageBatch) -> None:
        with self._condition:
            for stream_id, message in batch:
                if isinstance(message, ClipReady):
                    key, token, _ = self._clip_requests.pop(message.token)
                    self._clips.append((key, ClipReady(token, message.mp4, message.error)))
                elif (stream := self._streams.get(stream_id)) and stream.accept_message(message):
                    self._queue.put(stream_id, message)
            self._condition.notify_all()

    def _handle_process_exit(self, process: DecoderProcess, faulting_id: int | None) -> None:
        with self._condition:
            self._processes.remove(process)
            for request_id, (key, token, owner) in list(self._clip_requests.items()):
                if owner is process:
                    del self._clip_requests[request_id]
                    self._clips.append((key, ClipReady(token, error="the decoder stopped before the clip was made")))
            streams = [self._streams[stream_id] for stream_id in sorted(process.stream_ids & self._streams.keys())]
            if streams:
                log.warning("A decoder process stopped; restarting its %d streams", len(streams))
            for stream in streams:
                stream.process = None
                if not stream.has_ended:
                    self._restart_stream(stream, faulting_id)
            self._condition.notify_all()

    def _restart_stream(self, stream: _Stream[Key], faulting_id: int | None) -> None:
        """Restart a stream whose process exited. If `faulting_id` is None, any stream may have been the cause."""
        has_faulted = faulting_id == stream.id
        may_have_faulted = has_faulted or faulting_id is None
        if time.monotonic() - stream.started_at >= CRASH_COUNT_RESET_S:
            stream.crash_count = 0
        stream.crash_count += may_have_faulted
        stream.is_isolated |= has_faulted if stream.is_live else may_have_faulted
        if stream.is_live and has_faulted:
            self._queue.put(stream.id, CameraOffline("the camera's video crashed the decoder"))
            self._schedule_start(stream, min(MAX_BACKOFF_S, 2.0 ** min(stream.crash_count - 1, 9)))
        elif stream.is_live:
            self._queue.put(stream.id, CameraOffline("the decoder stopped, and is restarting"))
            self._start_stream(stream)
        elif stream.crash_count < MAX_FILE_ATTEMPTS:
            self._start_stream(stream)
        else:
            read_s = max(0.0, stream.last_sample_t)
            duration_s = max(read_s, (stream.opened and stream.opened.duration_s) or 0.0)
            self._queue.put(stream.id, FileEnded(duration_s, read_s, f"it crashes the decoder, after {read_s:.1f} s"))
