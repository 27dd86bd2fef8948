"""Retains the cameras' incident updates and score files that could not be stored, for a retry or the spool."""

import threading

from workers.runtime.clock import Clock
from workers.runtime.watch import writes
from workers.runtime.watch.write_queue import get_coalescing_key
from workers.runtime.watch.writes import Write


class FailedWrites:
    """Thread-safe."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._updates: list[tuple[float, writes.SaveIncident]] = []
        """Each with the monotonic time of its failure."""
        self._score_files: dict[object, writes.WriteScores] = {}
        self._lock = threading.Lock()

    def add_write(self, write: Write, max_score_files: int) -> None:
        with self._lock:
            if isinstance(write, writes.SaveIncident) and write.target.is_live:
                self._updates.append((self._clock.monotonic(), write))
            elif isinstance(write, writes.WriteScores) and write.target.is_live:
                self._score_files[get_coalescing_key(write)] = write
                if len(self._score_files) > max_score_files:
                    del self._score_files[next(iter(self._score_files))]

    def list_writes(self) -> list[Write]:
        with self._lock:
            return [*(write for _, write in self._updates), *self._score_files.values()]

    def list_updates(self, min_age_s: float) -> list[writes.SaveIncident]:
        """Return the updates of each incident whose last failure is at least `min_age_s` old."""
        cutoff_time = self._clock.monotonic() - min_age_s
        with self._lock:
            recent_ids = {write.update.incident.id for time, write in self._updates if time > cutoff_time}
            return [write for _, write in self._updates if write.update.incident.id not in recent_ids]

    def discard_updates(self, updates: list[writes.SaveIncident]) -> None:
        identities = set(map(id, updates))
        with self._lock:
            self._updates = [(time, write) for time, write in self._updates if id(write) not in identities]

    def take_retries(self, stored_write: Write) -> dict[object, writes.WriteScores]:
        """Remove and return the score files, by coalescing key, if `stored_write` shows that files can be stored."""
        retries: dict[object, writes.WriteScores] = {}
        with self._lock:
            self._score_files.pop(get_coalescing_key(stored_write), None)
            if isinstance(stored_write, writes.WriteLatestImage):
                retries, self._score_files = self._score_files, {}
            elif isinstance(stored_write, writes.DeleteOrphanedHistory):  # A retry would restore deleted history.
                files = self._score_files.items()
                self._score_files = {key: write for key, write in files if write.target != stored_write.target}
        return retries
