"""The WebSocket of live events."""

from contextlib import suppress
from typing import Annotated

import anyio
from cachetools import FIFOCache
from fastapi import APIRouter, Query, WebSocket, WebSocketDisconnect
from redis import RedisError
from starlette.concurrency import run_in_threadpool

from schemas.definitions import normalize_phrase
from schemas.events import Event
from service.api.event_broadcaster import EventBroadcaster

router = APIRouter()

CLOSE_POLICY_VIOLATION = 1008
CLOSE_TRY_AGAIN_LATER = 1013
CLOSED_SOCKET_ERRORS = (WebSocketDisconnect, RuntimeError)  # uvicorn raises the latter just after the close.
SESSION_CHECK_INTERVAL_S = 2.0
MAX_TRACKED_INCIDENTS = 1000


class SubscriptionFilter:
    """Selects one subscriber's events. `labels` and `min_score` apply only to incidents, so camera failures pass."""

    def __init__(self, streams: list[str], labels: list[str], min_score: float) -> None:
        self.streams = set(streams)
        self.labels = {normalize_phrase(label) for label in labels}
        self.min_score = min_score
        self.sent_incident_ids: FIFOCache[str, None] = FIFOCache(MAX_TRACKED_INCIDENTS)

    def should_send(self, event: Event) -> bool:
        if self.streams and event.stream_id and event.stream_id not in self.streams:
            return False
        if (incident := event.incident) is None:
            return True
        if self.labels and normalize_phrase(incident.label) not in self.labels:
            return False
        if incident.score < self.min_score:
            return incident.id in self.sent_incident_ids  # An alerted subscriber must learn that the score fell.
        if self.min_score:
            self.sent_incident_ids.setdefault(incident.id, None)
        return True


@router.websocket("/alerts")
async def stream_alerts(
    socket: WebSocket,
    after: Annotated[str | None, Query(pattern=r"^[0-9]{1,18}(-[0-9]{1,18})?$")] = None,
    stream: Annotated[list[str] | None, Query()] = None,
    label: Annotated[list[str] | None, Query()] = None,
    min_score: Annotated[float, Query(ge=0, le=1)] = 0,
) -> None:
    broadcaster: EventBroadcaster = socket.app.state.broadcaster
    subscription = SubscriptionFilter(stream or [], label or [], min_score)
    # Read before accepting, so that the client receives every event that follows the handshake.
    start_id = after or await run_in_threadpool(broadcaster.event_log.get_latest_id)
    await socket.accept()
    broadcaster.subscriber_count += 1
    try:
        async with anyio.create_task_group() as group:
            group.start_soon(_send_events, socket, start_id, bool(after), subscription)
            if socket.state.session_cookie:
                group.start_soon(_monitor_session, socket)
            while (await socket.receive())["type"] != "websocket.disconnect":
                pass
            group.cancel_scope.cancel()
    finally:
        broadcaster.subscriber_count -= 1


async def _send_events(socket: WebSocket, after: str, validate: bool, subscription: SubscriptionFilter) -> None:
    with suppress(*CLOSED_SOCKET_ERRORS):
        try:
            async for batch in socket.app.state.broadcaster.iter_batches(after, validate):
                messages = [serialized.json for serialized in batch if subscription.should_send(serialized.event)]
                if messages and await _close_if_signed_out(socket):
                    return
                for message in messages:
                    await socket.send_text(message)
        except RedisError:
            await socket.close(CLOSE_TRY_AGAIN_LATER, "Redis cannot be reached: connect again with `after`")


async def _monitor_session(socket: WebSocket) -> None:
    """Close an idle socket after its session has ended. Sessions are in Redis, so any gateway may have ended it."""
    with suppress(*CLOSED_SOCKET_ERRORS):
        while True:
            await anyio.sleep(SESSION_CHECK_INTERVAL_S)
            with suppress(RedisError):
                if await _close_if_signed_out(socket):
                    return


async def _close_if_signed_out(socket: WebSocket) -> bool:
    cookie = socket.state.session_cookie
    if not cookie or await run_in_threadpool(socket.app.state.sessions.find_role, cookie):
        return False
    await socket.close(CLOSE_POLICY_VIOLATION, "the session has ended: sign in again")
    return True
