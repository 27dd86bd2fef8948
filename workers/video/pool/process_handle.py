"""The pool's handle on one decoder process."""

import os
import re
import socket
import struct
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from queue import SimpleQueue

from workers.video.pool.commands import DecoderCommand
from workers.video.pool.messages import MessageBatch

STARTUP_TIMEOUT_S = 120
HEARTBEAT_TIMEOUT_S = 7
FILE_NICENESS = 5
# Otherwise each thread gets its own heap, and numpy starts a thread pool that a decoder never uses.
LOW_MEMORY_ENVIRONMENT = {"MALLOC_ARENA_MAX": "2", "OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}


class DecoderProcess:
    """Calls `on_batch` with the process's messages, then `on_exit` with the id of the stream that faulted, if any."""

    def __init__(
        self,
        is_live: bool,
        on_batch: Callable[[MessageBatch], None],
        on_exit: Callable[[DecoderProcess, int | None], None],
    ) -> None:
        self.is_live = is_live
        self.is_isolated = False
        self.stream_ids: set[int] = set()
        self._on_batch = on_batch
        self._on_exit = on_exit
        self._commands: SimpleQueue[tuple[int, DecoderCommand] | None] = SimpleQueue()
        self._crash_log = tempfile.TemporaryFile()  # noqa: SIM115
        parent_socket, child_socket = socket.socketpair()
        parent_socket.settimeout(None)
        parent_socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVTIMEO, struct.pack("ll", HEARTBEAT_TIMEOUT_S, 0))
        with child_socket:
            child_socket.settimeout(None)
            fds = child_socket.fileno(), self._crash_log.fileno()
            arguments = map(str, (*fds, 0 if is_live else FILE_NICENESS))
            self._child = subprocess.Popen(
                [sys.executable, "-P", "-m", "workers.video.pool.process_main", *arguments],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                pass_fds=fds,
                env=LOW_MEMORY_ENVIRONMENT | dict(os.environ),
                process_group=0,  # Only the parent receives Ctrl-C, and it then closes the pool.
            )
        self.pid = self._child.pid
        self._connection = Connection(parent_socket.detach())
        self._writer = threading.Thread(target=self._write_commands, name="decoder-commands", daemon=True)
        self._reader = threading.Thread(target=self._read_messages, name="decoder-messages", daemon=True)
        self._writer.start()
        self._reader.start()

    def send_command(self, stream_id: int, command: DecoderCommand) -> None:
        """Enqueue `command` without blocking."""
        self._commands.put((stream_id, command))

    def kill(self) -> None:
        self._child.kill()

    def join(self) -> None:
        self._reader.join()

    def _write_commands(self) -> None:
        with suppress(OSError):
            while item := self._commands.get():
                self._connection.send(item)

    def _read_messages(self) -> None:
        with suppress(EOFError, OSError):
            self._connection.poll(STARTUP_TIMEOUT_S)
            while True:
                self._on_batch(self._connection.recv())
        self._child.kill()
        self._child.wait()
        self._commands.put(None)
        self._writer.join()
        with self._connection, self._crash_log:
            self._crash_log.seek(0)
            report = self._crash_log.read().decode(errors="replace")
        self._on_exit(self, _find_faulting_stream(report))


def _find_faulting_stream(report: str) -> int | None:
    """Return the id of the stream whose thread faulted, or None if the process hung or was killed."""
    match = re.search(r"^Current thread 0x0*(\w+)", report, re.MULTILINE)
    # Thread ids are reused, so the last stream logged for this one is its owner.
    stream_ids = re.findall(rf"^stream (\d+) on {match[1]}$", report, re.MULTILINE) if match else []
    return int(stream_ids[-1]) if stream_ids else None
