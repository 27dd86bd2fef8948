"""Restarts child processes that exit, and leaves no orphans."""

import logging
import os
import signal
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Self

log = logging.getLogger(__name__)

STABLE_UPTIME_S = 30.0
"""A child that has run for this long is restarted without backoff."""
MAX_BACKOFF_S = 5.0
SHUTDOWN_TIMEOUT_S = 8.0
FLUSH_TIMEOUT_S = 20.0
"""The shutdown timeout of a child that buffers writes."""
STARTUP_ERROR_STATUSES = (1, 2)

# Reads from a pipe that only the supervisor holds open. However the supervisor exits, SIGKILL included, the read
# returns and the guard kills its process group: the child and all its descendants.
GUARD_COMMAND = ["/bin/sh", "-c", "read -r _; kill -s KILL 0"]


class StartupError(Exception):
    """A child printed an error and exited during startup. Restarting it would not help."""


class ShutdownError(Exception):
    """A child that buffers writes failed during shutdown, so those writes may be lost."""


class ChildProcess:
    """One child, in a separate process group so that Ctrl-C reaches only the supervisor."""

    def __init__(
        self,
        name: str,
        command: Sequence[str],
        environment: Mapping[str, str] | None = None,
        buffers_writes: bool = False,
    ) -> None:
        self.name = name
        self.buffers_writes = buffers_writes
        self.pid = 0
        self._command = command
        self._environment = environment
        self._guard: subprocess.Popen[bytes]
        self._process: subprocess.Popen[bytes] | None = None
        self._started_at = 0.0
        self._restart_at = 0.0
        self._crash_count = 0

    def poll_and_restart(self) -> int | None:
        """Start the child once its backoff has elapsed. Return its exit status if it exited since the last call."""
        if self._process is None:
            if time.monotonic() >= self._restart_at:
                self._spawn_group()
            return None
        if self._process.poll() is None and self._guard.poll() is None:
            return None
        status = self._kill_group(self._process)
        now = time.monotonic()
        self._crash_count = self._crash_count + 1 if now - self._started_at < STABLE_UPTIME_S else 0
        self._restart_at = now + min(max(self._crash_count - 1, 0) * 0.5, MAX_BACKOFF_S)
        return status

    def request_shutdown(self) -> None:
        if self._process:
            self._process.terminate()

    def wait_and_kill(self, request_time: float) -> int:
        """Wait until the shutdown timeout after the monotonic `request_time`, kill the group, and return the status."""
        if self._process is None:
            return 0
        deadline = request_time + (FLUSH_TIMEOUT_S if self.buffers_writes else SHUTDOWN_TIMEOUT_S)
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(max(deadline - time.monotonic(), 0))
        return self._kill_group(self._process)

    def _spawn_group(self) -> None:
        self._guard = subprocess.Popen(GUARD_COMMAND, stdin=subprocess.PIPE, process_group=0)
        self._process = subprocess.Popen(
            self._command, env=self._environment, stdin=subprocess.DEVNULL, process_group=self._guard.pid
        )
        self._started_at = time.monotonic()
        self.pid = self._process.pid

    def _kill_group(self, process: subprocess.Popen[bytes]) -> int:
        self._process = None
        with suppress(ProcessLookupError, PermissionError):  # macOS raises PermissionError for a group of zombies.
            os.killpg(self._guard.pid, signal.SIGKILL)
        self._guard.communicate()
        return process.wait()


class Supervisor:
    """Runs children in layers, and stops the layers in reverse order, so that Redis outlives its clients."""

    def __init__(self, on_exit: Callable[[int], object]) -> None:
        """`on_exit` is called with the pid of each child that exits unexpectedly."""
        self.starting = True
        self._on_exit = on_exit
        self._layers: list[Sequence[ChildProcess]] = []

    def add_layer(self, *children: ChildProcess) -> None:
        self._layers.append(children)

    def poll_and_restart(self) -> None:
        for child in [*layer for layer in self._layers]:
            status = child.poll_and_restart()
            if self.starting and status in STARTUP_ERROR_STATUSES:
                raise StartupError(f"the {child.name} could not start")
            if status is not None:
                log.warning("The %s %s. Restarting it.", child.name, _describe_exit(status))
                self._on_exit(child.pid)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        failures = []
        for layer in reversed(self._layers):
            for child in layer:
                child.request_shutdown()
            request_time = time.monotonic()
            for child in layer:
                status = child.wait_and_kill(request_time)
                # SIGTERM terminates a worker only while it starts, when it has no writes.
                if child.buffers_writes and status not in (0, -signal.SIGTERM):
                    failures.append(f"the {child.name} {_describe_exit(status)}")
        if failures and error_type is None:
            raise ShutdownError(f"{', '.join(failures)} during shutdown, so incidents may be lost")


def _describe_exit(status: int) -> str:
    return f"exited on signal {-status} ({signal.strsignal(-status)})" if status < 0 else f"exited with status {status}"
