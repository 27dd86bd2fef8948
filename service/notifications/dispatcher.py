"""Routes events to channel queues, and runs a worker for each channel, on the one gateway that is the leader."""

import logging
import threading
import time
from typing import Self

from redis import RedisError

from schemas.background import start_loop
from schemas.channels import StoredChannel
from schemas.storage import Store, keys
from schemas.storage.leadership import LeaderLock
from service.notifications.channel_worker import WORKER_TYPES, ChannelWorker
from service.notifications.routing import get_routing_key, route_event

log = logging.getLogger(__name__)

LEADER_TTL_S = 10.0
"""The time from the leader's crash until another gateway takes over."""
POLL_INTERVAL_S = 0.25
SHUTDOWN_TIMEOUT_S = 3.0


class NotificationDispatcher:
    """A context manager. It uses its own threads, so that no receiver can slow the gateway's requests."""

    def __init__(self, store: Store, public_url: str | None = None) -> None:
        self._store = store
        self._public_url = (public_url or "").rstrip("/")
        self._leader_lock = LeaderLock(store.redis, keys.DISPATCHER_LOCK, LEADER_TTL_S)
        self._stopping = threading.Event()
        self._workers: dict[str, ChannelWorker] = {}
        self._is_failing = False

    def __enter__(self) -> Self:
        self._thread = start_loop("notifications", self._dispatch_if_leader, self._stopping, 2 * POLL_INTERVAL_S)
        return self

    def __exit__(self, *_: object) -> None:
        self._stopping.set()
        self._thread.join(SHUTDOWN_TIMEOUT_S + 1)

    def _dispatch_if_leader(self) -> None:
        try:
            if self._leader_lock.try_acquire():
                self._dispatch_events()
        except Exception as error:  # Handled here so that each outage, including one of Redis, is logged once.
            if not self._is_failing:
                log.warning("notifications are delayed: %s", error, exc_info=not isinstance(error, RedisError))
            self._is_failing = True

    def _dispatch_events(self) -> None:
        repository, revision = self._store.channels, None
        try:
            repository.create_consumer_group()
            while not self._stopping.is_set():
                events = repository.read_unrouted_events(POLL_INTERVAL_S)
                self._leader_lock.renew_ttl()
                # Read after the events, so that it includes every channel that was added before them.
                if (latest_revision := repository.get_revision()) != revision:
                    revision = latest_revision
                    channels = [channel for channel in repository.list_all() if channel.enabled]
                    self._sync_channel_workers(channels)
                for event in events:
                    state, queued = route_event(event, repository.get_routing_state(get_routing_key(event)), channels)
                    repository.commit_routing(event.id, state, queued)
                    for item in queued:
                        self._workers[item.channel_id].wakeup.set()
                self._is_failing = False
        finally:
            self._stop_channel_workers()
            self._leader_lock.release_if_held()

    def _sync_channel_workers(self, channels: list[StoredChannel]) -> None:
        for channel_id, worker in list(self._workers.items()):
            if worker.channel not in channels:
                worker.stop()
            if not worker.is_alive():
                del self._workers[channel_id]
        for channel in channels:
            predecessor = self._workers.get(channel.id)
            if predecessor is None or predecessor.stopping.is_set():
                worker_type = WORKER_TYPES.get(channel.kind, ChannelWorker)
                self._workers[channel.id] = worker_type(self._store, channel, self._public_url, predecessor)
                self._workers[channel.id].start()

    def _stop_channel_workers(self) -> None:
        self._sync_channel_workers([])
        deadline = time.monotonic() + SHUTDOWN_TIMEOUT_S
        for worker in self._workers.values():
            worker.join(max(0.0, deadline - time.monotonic()))
