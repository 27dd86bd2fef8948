"""One queue of the storage writer, and the rules by which writes are routed, coalesced and dropped."""

from collections import OrderedDict
from dataclasses import dataclass, field
from math import inf

from workers.runtime.watch import writes
from workers.runtime.watch.writes import QueueName, Write

MAX_SCORES_PER_WRITE = 100
"""Queued scores are merged up to this count, so that a full queue holds more than Redis would retain."""

type Route = tuple[QueueName, ...]


def get_route(write: Write) -> Route:
    if isinstance(write, writes.AppendScores):
        return ("scores",)
    if write.target.is_live:
        return write.route
    return tuple(dict.fromkeys("uploads" if name in ("alerts", "history") else name for name in write.route))


def get_coalescing_key(write: Write) -> object:
    """Return a key that is equal for two writes of the same file. The newer one replaces the older in its queue."""
    match write:
        case writes.MergeScores(target, scores):
            return type(write), target.lease.stream_id, scores[0].t, scores[-1].t
        case writes.WriteScores(target, items) | writes.WriteObservations(target, items):
            return type(write), target.lease, items[0].t
        case writes.WriteLatestImage() | writes.WriteCalibration():
            return type(write), write.target.lease.stream_id
    return object()


def is_droppable(write: Write) -> bool:
    match write:
        case writes.WriteLatestImage() | writes.WriteCalibration():
            return True
        case writes.SubmitWindow() | writes.WriteScores() | writes.WriteObservations() | writes.AttachClip():
            return write.target.is_live  # A camera cannot be paused, and these are large.
    return False


@dataclass
class WriteQueue:
    entries: OrderedDict[object, tuple[Write, Route]] = field(default_factory=OrderedDict)
    """Each write, with the rest of its route."""
    current_write: Write | None = None
    is_stalled: bool = False
    disk_full_deadline: float = inf

    def mark_stalled(self) -> None:
        self.is_stalled = True

    def merge_scores(self, write: writes.AppendScores) -> bool:
        """Merge `write` into the newest entry. Return False if that is another kind of write, or is too large."""
        key = next(reversed(self.entries), None)
        newest, route = self.entries.get(key, (None, ()))
        if not isinstance(newest, writes.AppendScores) or len(newest.scores) >= MAX_SCORES_PER_WRITE:
            return False
        self.entries[key] = writes.AppendScores(newest.scores + write.scores), route
        return True

    def drop_oldest_scores(self) -> None:
        keys = (key for key, (write, _) in self.entries.items() if isinstance(write, writes.AppendScores))
        del self.entries[next(keys)]
