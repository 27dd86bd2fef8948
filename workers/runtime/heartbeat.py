"""Publishes a worker's liveness, problems and metrics in Redis."""

import logging
import os
import secrets
import socket
import threading
import time
from collections import defaultdict
from contextlib import suppress
from math import inf

from redis import RedisError

from schemas import background
from schemas.storage.worker_registry import WorkerRegistry, WorkerRole, WorkerStatus
from workers.runtime.clock import Clock

log = logging.getLogger(__name__)

HEARTBEAT_INTERVAL_S = 1.0
SETUP_ERROR_TTL_S = 30.0


def get_worker_id_prefix(pid: int) -> str:
    return f"{socket.gethostname()}-{pid}-"


class Heartbeat:
    """As a context manager, sends heartbeats from its own thread. Its methods are thread-safe."""

    def __init__(self, workers: WorkerRegistry, role: WorkerRole, clock: Clock = time) -> None:
        self.id = get_worker_id_prefix(os.getpid()) + secrets.token_hex(2)
        self.ready = False
        self.model: str | None = None
        self.capacity = 0
        self.gauges: dict[str, float] = {}
        self.liveness_deadline = inf
        """A monotonic time that the main loop keeps advancing. Past it heartbeats stop, so that others take over."""
        self.last_outage_time = -inf
        self._workers = workers
        self._role = role
        self._clock = clock
        self._counters: defaultdict[str, float] = defaultdict(float)
        self._problems: dict[str, tuple[str, float]] = {}
        self._lock = threading.Lock()
        self._stop = threading.Event()

    def increment_counter(self, name: str, amount: float = 1) -> None:
        with self._lock:
            self._counters[f"{name}_total"] += amount

    def report_problem(self, topic: str, problem: str | None, ttl_s: float = inf) -> None:
        """Show `problem` as degraded for `ttl_s`, or until None is reported for `topic`. Log only changes."""
        now = self._clock.monotonic()
        with self._lock:
            previous, expiry_time = self._problems.pop(topic, ("", -inf))
            if problem:
                self._problems[topic] = (problem, now + ttl_s)
        if problem and (problem != previous or expiry_time < now):
            log.warning("%s", problem)
        elif not problem and expiry_time > now:
            log.info("Resolved: %s", previous)

    def report_setup_error(self, stream_name: str, error: Exception) -> None:
        log.debug("Could not set up %r", stream_name, exc_info=error)
        problem = f"The stream {stream_name!r} could not be set up as it is configured: {type(error).__name__}: {error}"
        self.report_problem(f"stream/{stream_name}", problem, SETUP_ERROR_TTL_S)

    def get_status(self) -> WorkerStatus:
        now = self._clock.monotonic()
        with self._lock:
            return WorkerStatus(
                id=self.id,
                role=self._role,
                ready=self.ready,
                model=self.model,
                capacity=self.capacity,
                problems=[problem for problem, expiry_time in self._problems.values() if expiry_time > now],
                counters=dict(self._counters),
                gauges=dict(self.gauges),
            )

    def send_status(self) -> None:
        if self._clock.monotonic() > self.liveness_deadline:
            return
        try:
            self._workers.send_heartbeat(self.get_status())
        except RedisError as error:
            self.last_outage_time = self._clock.monotonic()
            self.report_problem("redis", f"Redis is not accepting writes ({type(error).__name__}).")
        else:
            self.report_problem("redis", None)

    def __enter__(self) -> Heartbeat:
        self._thread = background.start_loop("heartbeat", self.send_status, self._stop, HEARTBEAT_INTERVAL_S)
        return self

    def __exit__(self, *_: object) -> None:
        self._stop.set()
        self._thread.join(HEARTBEAT_INTERVAL_S)
        if not self._thread.is_alive():  # Otherwise Redis is not answering, and the heartbeat expires.
            with suppress(RedisError):
                self._workers.deregister_worker(self.id)
