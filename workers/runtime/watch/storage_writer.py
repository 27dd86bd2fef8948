"""Executes writes on background threads, so that neither Redis nor the media store can block the shard.

Each queue has one thread, and keeps its order:

- alerts: the cameras' incidents, statuses, windows and leases. They wait for no score write and no history file.
- scores: the recent scores of all streams, in Redis.
- history: the cameras' files.
- uploads: for an upload, what a camera has in alerts and history.
- evidence: clips, incidents' observations, and the final writes of uploads.

A full queue drops the writes that `is_droppable` allows. It accepts all others, and reports that it is over capacity.
Files are paused before an upload's writes can fill a queue. A camera's incident updates and score files are retained
if they fail, so that they can be replayed or spooled.
"""

import logging
import threading
import time
from math import inf
from queue import SimpleQueue
from typing import get_args

from schemas import background
from schemas.storage import DiskFullError, LeaseLostError
from workers.runtime.clock import Clock
from workers.runtime.heartbeat import Heartbeat
from workers.runtime.watch import writes
from workers.runtime.watch.commands import DropWindow, ShardCommand
from workers.runtime.watch.failed_writes import FailedWrites
from workers.runtime.watch.write_executor import WriteExecutor
from workers.runtime.watch.write_queue import Route, WriteQueue, get_coalescing_key, get_route, is_droppable
from workers.runtime.watch.writes import QueueName, Write

log = logging.getLogger(__name__)

BASE_CAPACITY = 256
CAPACITY_PER_STREAM = 8
"""When a worker stops, all its cameras submit several writes at once."""
DISK_FULL_TIMEOUT_S = 300.0
"""How long uploads wait for disk space. It is finite, because the waiting uploads may be what fills the disk."""
DISK_RETRY_DELAY_S = 0.5
PROBLEM_TTL_S = 90.0


class StorageWriter:
    def __init__(
        self, executor: WriteExecutor, commands: SimpleQueue[ShardCommand], heartbeat: Heartbeat, clock: Clock
    ) -> None:
        self.peak_stream_count = 0
        self.failed_writes = FailedWrites(clock)
        self._executor = executor
        self._commands = commands
        self._heartbeat = heartbeat
        self._clock = clock
        self._queues = {name: WriteQueue() for name in get_args(QueueName)}
        self._changed = threading.Condition()

    @property
    def capacity(self) -> int:
        """The number of writes at which a queue is full."""
        return BASE_CAPACITY + CAPACITY_PER_STREAM * self.peak_stream_count

    @property
    def pending_count(self) -> int:
        return sum(len(queue.entries) + bool(queue.current_write) for queue in self._queues.values())

    @property
    def needs_backpressure(self) -> bool:
        """Whether to pause files. Half of each queue is left for samples in flight and for the cameras."""
        return any(len(self._queues[name].entries) >= self.capacity // 2 for name in ("scores", "uploads", "evidence"))

    def start(self) -> None:
        for name in self._queues:
            threading.Thread(target=self._serve_queue, args=[name], name=name, daemon=True).start()

    def submit_write(self, write: Write) -> None:
        """Queue `write` without blocking."""
        is_live_window = isinstance(write, writes.SubmitWindow) and write.target.is_live
        is_outage = self._queues["alerts"].is_stalled or self._queues["scores"].is_stalled
        if is_outage and is_live_window:
            self._drop_write(write, "Redis was unavailable")  # It would be stale by the time Redis is back.
        elif isinstance(write, writes.AppendScores):
            self._enqueue_scores(write)
        else:
            self._enqueue_write(write, get_route(write))

    def process_next(self, name: QueueName, timeout_s: float | None = None) -> bool:
        """Execute or forward the oldest write of a queue. Return False if none arrives within `timeout_s`."""
        queue = self._queues[name]
        with self._changed:
            if not self._changed.wait_for(lambda: queue.entries, timeout_s):
                return False
            _, (write, remaining_route) = queue.entries.popitem(last=False)
            queue.current_write = write
        if remaining_route:
            self._enqueue_write(write, remaining_route)
        elif reason := self._try_write(write, queue):
            self._heartbeat.increment_counter("writes_failed")
            self._report_problem(f"writes/{name}", f"Some {name} data could not be stored: {reason}.")
            self._notify_failure(write, reason)
            self._retain_write(write)
        elif name == "history":
            self._retry_score_files(write)
        with self._changed:
            queue.current_write, queue.is_stalled = None, False
            self._changed.notify_all()
        return True

    def drain_queues(self, deadline: float) -> bool:
        """Wait until no write is pending. Return False if the monotonic time `deadline` comes first."""
        with self._changed:
            return self._changed.wait_for(lambda: not self.pending_count, deadline - self._clock.monotonic())

    def list_unsent_writes(self) -> list[Write]:
        """Return the retained, executing and queued writes. Those of one incident or one file are oldest first."""
        with self._changed:
            unsent = self.failed_writes.list_writes()
            for queue in self._queues.values():
                unsent += [queue.current_write] if queue.current_write else []
                unsent += [write for write, _ in queue.entries.values()]
        return unsent

    def _serve_queue(self, name: QueueName) -> None:
        while True:
            self.process_next(name)

    def _enqueue_scores(self, write: writes.AppendScores) -> None:
        """If the queue is full, drop its oldest scores, because the history files have those already."""
        queue = self._queues["scores"]
        with self._changed:
            if queue.merge_scores(write):
                return
            queue.entries[object()] = write, ()
            if is_full := len(queue.entries) > self.capacity:
                queue.drop_oldest_scores()
            self._changed.notify_all()
        if is_full:
            self._report_problem("dropped/scores", "Some scores data was dropped: its write queue is full.")
            self._heartbeat.increment_counter("writes_dropped")

    def _enqueue_write(self, write: Write, route: Route) -> None:
        name, key = route[0], get_coalescing_key(write)
        entries = self._queues[name].entries
        with self._changed:
            is_full = len(entries) >= self.capacity and key not in entries
            if not is_full or not is_droppable(write):
                entries[key] = write, route[1:]
                self._changed.notify_all()
        if is_full and is_droppable(write):
            self._report_problem(f"dropped/{name}", f"Some {name} data was dropped: its write queue is full.")
            self._drop_write(write, "the write queue was full")
        elif is_full:
            self._report_problem(f"backlog/{name}", f"The {name} write queue is over capacity, and grows in memory.")

    def _try_write(self, write: Write, queue: WriteQueue) -> str | None:
        """Execute `write`, retrying while Redis is unavailable. Return the reason if it fails."""
        try:
            background.retry_until_available(lambda: self._execute_write(write, queue), queue.mark_stalled)
        except LeaseLostError:
            self._retain_write(write)  # The stream was deleted, or has another owner.
        except DiskFullError as error:
            return str(error)
        except Exception as error:  # Each remote store has its own errors, and their text can contain its address.
            log.debug("%s failed", type(write).__name__, exc_info=True)
            return f"a write failed with {type(error).__name__}"
        return None

    def _execute_write(self, write: Write, queue: WriteQueue) -> None:
        """Execute `write`. If it is one of an upload's files, retry while the disk is full, up to a timeout."""
        file_writes = writes.WriteScores, writes.AdjustScores, writes.WriteObservations, writes.SubmitWindow
        if not isinstance(write, file_writes) or write.target.is_live:
            self._executor.execute_write(write)
            return
        while True:
            try:
                self._executor.execute_write(write)
            except DiskFullError:
                now = self._clock.monotonic()
                queue.disk_full_deadline = min(queue.disk_full_deadline, now + DISK_FULL_TIMEOUT_S)
                if now >= queue.disk_full_deadline:
                    raise
                time.sleep(DISK_RETRY_DELAY_S)
            else:
                queue.disk_full_deadline = inf
                return

    def _retain_write(self, write: Write) -> None:
        self.failed_writes.add_write(write, max_score_files=self.capacity // 4)

    def _retry_score_files(self, stored_write: Write) -> None:
        with self._changed:
            for key, write in self.failed_writes.take_retries(stored_write).items():
                self._queues["history"].entries.setdefault(key, (write, ()))

    def _drop_write(self, write: Write, reason: str) -> None:
        self._heartbeat.increment_counter("writes_dropped")
        self._notify_failure(write, reason)

    def _notify_failure(self, write: Write, reason: str) -> None:
        self._executor.record_failure(write, reason)
        if isinstance(write, writes.SubmitWindow):
            self._commands.put(DropWindow(write.target.lease, write.window.id, reason))

    def _report_problem(self, topic: str, problem: str) -> None:
        self._heartbeat.report_problem(topic, problem, PROBLEM_TTL_S)
