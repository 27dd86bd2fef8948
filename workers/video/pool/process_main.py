"""A decoder process. It runs one reader for each stream, and exits when the pool's connection closes."""

import faulthandler
import os
import sys
import threading
from collections.abc import Callable
from functools import partial
from multiprocessing.connection import Connection
from typing import NoReturn

import cv2

from workers.video.pool.commands import CloseStream, DecoderCommand, OpenStream
from workers.video.pool.message_queue import FairMessageQueue
from workers.video.pool.messages import CameraSource, ClipReady, DecoderMessage, MessageBatch
from workers.video.sources.camera_reader import CameraReader
from workers.video.sources.readers import FileReader, StreamReader

HEARTBEAT_INTERVAL_S = 1.0


class DecoderWorker:
    def __init__(self, connection: Connection, crash_log_fd: int) -> None:
        self._connection = connection
        self._crash_log_fd = crash_log_fd
        self._readers: dict[int, StreamReader] = {}
        self._queue = FairMessageQueue()
        self._clips: MessageBatch = []
        """Separate from `_queue`, because a clip is delivered even after its stream is closed."""
        self._condition = threading.Condition()

    def run(self) -> NoReturn:
        threading.Thread(target=self._send_messages, daemon=True).start()
        while True:
            try:
                stream_id, command = self._connection.recv()
            except EOFError, OSError:
                os._exit(0)
            self._handle_command(stream_id, command)

    def _handle_command(self, stream_id: int, command: DecoderCommand) -> None:
        match command:
            case OpenStream(source, config):
                with self._condition:
                    self._queue.add_stream(stream_id, is_live=isinstance(source, CameraSource))
                emit = partial(self._emit_message, stream_id)
                if isinstance(source, CameraSource):
                    self._readers[stream_id] = CameraReader(source, config, emit)
                else:
                    self._readers[stream_id] = FileReader(source, config, emit)
                for target in self._readers[stream_id].get_thread_targets():
                    threading.Thread(target=self._run_thread, args=(stream_id, target), daemon=True).start()
            case CloseStream():
                self._readers.pop(stream_id).handle_command(command)
                with self._condition:
                    self._queue.remove_stream(stream_id)
            case _:
                self._readers[stream_id].handle_command(command)

    def _run_thread(self, stream_id: int, target: Callable[[], None]) -> None:
        # A crash report identifies only a thread. This line lets the pool map the thread to its stream.
        os.write(self._crash_log_fd, f"stream {stream_id} on {threading.get_ident():x}\n".encode())
        target()

    def _emit_message(self, stream_id: int, message: DecoderMessage) -> None:
        with self._condition:
            if isinstance(message, ClipReady):
                self._clips.append((stream_id, message))
            else:
                self._queue.put(stream_id, message)
            self._condition.notify()

    def _send_messages(self) -> None:
        """Send batches from this thread, so that readers never block on the socket. An empty batch is a heartbeat."""
        while True:
            with self._condition:
                self._condition.wait_for(lambda: self._queue.has_messages() or self._clips, HEARTBEAT_INTERVAL_S)
                batch, self._clips = self._queue.take_batch(16) + self._clips, []
            try:
                self._connection.send(batch)
            except OSError:
                os._exit(0)


if __name__ == "__main__":
    socket_fd, crash_log_fd, niceness = map(int, sys.argv[1:])
    faulthandler.enable(crash_log_fd)
    os.nice(niceness)
    cv2.setNumThreads(1)
    DecoderWorker(Connection(socket_fd), crash_log_fd).run()
