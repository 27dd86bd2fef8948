"""Broadcasts the event log to this gateway's subscribers.

One thread reads the log and serializes each event once. A subscriber holds only a log position: recent events come from
a shared buffer, and older ones from Redis. So a slow subscriber needs no queue, blocks no other, and loses nothing.
"""

import asyncio
import threading
from bisect import bisect_right
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager
from functools import partial
from operator import attrgetter

from starlette.concurrency import run_in_threadpool

from schemas.background import start_loop
from schemas.events import Event
from schemas.storage.event_log import START_ID, EventLog, parse_event_id
from schemas.streams import get_utc_now

BUFFER_SIZE = 1000
BATCH_SIZE = 200
READ_TIMEOUT_S = 0.25


class SerializedEvent:
    def __init__(self, event: Event) -> None:
        self.event = event
        self.position = parse_event_id(event.id)
        self.json = event.model_dump_json(exclude={name for name, value in event if value is None})


class EventBroadcaster:
    def __init__(self, event_log: EventLog) -> None:
        self.event_log = event_log
        self.subscriber_count = 0
        self._buffer: list[SerializedEvent] = []
        self._buffer_start: tuple[int, int] | None = None  # The buffer holds every event after this position.
        self._buffer_changed = asyncio.Event()
        self._last_read_id: str | None = None  # Only the reader thread uses it.

    @contextmanager
    def run_reader(self) -> Iterator[None]:
        stop = threading.Event()
        reader = start_loop("event-broadcaster", partial(self._read_batch, asyncio.get_running_loop()), stop)
        try:
            yield
        finally:
            stop.set()
            reader.join()

    async def iter_batches(self, after: str, validate: bool) -> AsyncIterator[list[SerializedEvent]]:
        """Yield the events that follow the id `after`, indefinitely. Set `validate` if a client supplied the id."""
        while True:
            buffer_changed, position = self._buffer_changed, parse_event_id(after)
            # The buffer may hold events from before Redis lost the log, so it cannot tell where the log starts.
            if validate or after == START_ID or self._buffer_start is None or position < self._buffer_start:
                batch, validate = await run_in_threadpool(self._replay_batch, after), False
            else:
                batch = self._buffer[bisect_right(self._buffer, position, key=attrgetter("position")) :][:BATCH_SIZE]
            if batch:
                yield batch
                after = batch[-1].event.id
                await asyncio.sleep(0)
            else:
                await buffer_changed.wait()

    def _replay_batch(self, after: str) -> list[SerializedEvent]:
        events = self.event_log.read(after, BATCH_SIZE)
        if not self.event_log.can_replay(after):  # Checked after the read, to detect a concurrent trim.
            marker = Event(id=START_ID, type="replay.expired", at=get_utc_now())
            events = [marker, *self.event_log.read(START_ID, BATCH_SIZE)]
        return [SerializedEvent(event) for event in events]

    def _read_batch(self, loop: asyncio.AbstractEventLoop) -> None:
        if self._last_read_id is None:
            self._last_read_id = self.event_log.get_latest_id()
            loop.call_soon_threadsafe(self._reset_buffer, parse_event_id(self._last_read_id))
        events = self.event_log.read(self._last_read_id, BATCH_SIZE, READ_TIMEOUT_S)
        if len(events) == BATCH_SIZE and not self.event_log.can_replay(self._last_read_id):
            self._last_read_id = None
        elif events:
            loop.call_soon_threadsafe(self._extend_buffer, [SerializedEvent(event) for event in events])
            self._last_read_id = events[-1].id

    def _reset_buffer(self, start: tuple[int, int]) -> None:
        self._buffer = []
        self._buffer_start = start
        self._extend_buffer([])

    def _extend_buffer(self, batch: list[SerializedEvent]) -> None:
        self._buffer += batch
        if (excess := len(self._buffer) - BUFFER_SIZE) > 0:
            self._buffer_start = self._buffer[excess - 1].position
            del self._buffer[:excess]
        self._buffer_changed.set()
        self._buffer_changed = asyncio.Event()
