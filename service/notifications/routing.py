"""Decides which channels are notified of an event. It does no I/O."""

from collections.abc import Iterator, Sequence

from schemas.base import Model
from schemas.channels import StoredChannel, Subject
from schemas.definitions import normalize_phrase
from schemas.events import Event, IncidentRecord
from schemas.notifications import NotificationType
from schemas.storage.channels import QueuedNotification, RoutingState
from schemas.streams import Stream
from service.notifications.formatting import build_incident_notification, build_stream_notification

INCIDENT_STATE_TTL_S = 7 * 24 * 3600
STREAM_STATE_TTL_S = 400 * 24 * 3600
TYPE_BY_STAGE: dict[Subject, NotificationType] = {
    "opened": "incident.opened",
    "confirmed": "incident.confirmed",
    "dismissed": "incident.dismissed",
    "closed": "incident.closed",
}

type RoutingResult = tuple[RoutingState | None, list[QueuedNotification]]


class IncidentProgress(Model):
    """An incident's peak score and the stages it has reached. Both only grow, so a flapping incident notifies once."""

    peak: float = -1
    stages: set[Subject] = set()

    def merge_incident(self, incident: IncidentRecord) -> IncidentProgress:
        stages: set[Subject] = {"opened", *self.stages}
        if incident.status != "suspected":
            stages.add(incident.status)
        if incident.end_s is not None:
            stages.add("closed")
        return IncidentProgress(peak=max(self.peak, incident.score), stages=stages)

    def filter_stages(self, channel: StoredChannel, incident: IncidentRecord) -> set[Subject]:
        subjects = set(channel.subjects)
        if incident.kind == "object" and "confirmed" in subjects:  # It is never reviewed, so its opening is final.
            subjects.add("opened")
        return self.stages & subjects if self.peak >= channel.min_score else set()


def get_routing_key(event: Event) -> str:
    return f"incident:{event.incident.id}" if event.incident else f"stream:{event.stream_id}"


def route_event(event: Event, state: str | None, channels: Sequence[StoredChannel]) -> RoutingResult:
    """Return the new state and the notifications to queue. `state` is the last one for the event's routing key."""
    subscribed = [
        channel
        for channel in channels
        if channel.kind != "heartbeat"
        and channel.created_at <= event.at
        and (not channel.streams or event.stream_id in channel.streams)
    ]
    if event.incident:
        return _route_incident(event, event.incident, state, subscribed)
    if event.stream and event.stream.kind == "camera":
        return _route_stream(event, event.stream, state, subscribed)
    return None, []


def _route_incident(
    event: Event, incident: IncidentRecord, state: str | None, channels: list[StoredChannel]
) -> RoutingResult:
    previous = IncidentProgress.model_validate_json(state or "{}")
    current = previous.merge_incident(incident)
    if state is None and (event.at - incident.created_at).total_seconds() > INCIDENT_STATE_TTL_S:
        # The state has expired, as when an operator keeps last month's incident. Only its closing can be new.
        new_stages = {"closed"} if event.type == "incident.closed" else set()
        previous = IncidentProgress(peak=current.peak, stages=current.stages - new_stages)
    queued = []
    for channel in channels:
        if channel.labels and normalize_phrase(incident.label) not in map(normalize_phrase, channel.labels):
            continue
        stages = current.filter_stages(channel, incident) - previous.filter_stages(channel, incident)
        for kind in _iter_notification_types(stages):
            notification = build_incident_notification(_build_id(event, channel, kind), kind, event.at, incident)
            remind_at = event.at.timestamp() + channel.repeat_s if channel.repeat_s and notification.alarming else None
            queued.append(QueuedNotification(channel.id, notification, remind_at))
    return RoutingState(get_routing_key(event), current.model_dump_json(), INCIDENT_STATE_TTL_S), queued


def _iter_notification_types(new_stages: set[Subject]) -> Iterator[NotificationType]:
    for stage, kind in TYPE_BY_STAGE.items():
        # An incident that a patrol finds opens as confirmed, and one notification reports both stages.
        if stage in new_stages and not (stage == "opened" and "confirmed" in new_stages):
            yield kind


def _route_stream(event: Event, stream: Stream, state: str | None, channels: list[StoredChannel]) -> RoutingResult:
    if event.type == "stream.health":
        subject, new_state, has_changed = "health", None, True
    else:
        connectivity = "online" if event.type == "stream.online" else "offline"
        # A new camera counts as online, so that its first connection is not reported as a recovery.
        subject, has_changed = "offline", connectivity != (state or "online")
        new_state = RoutingState(get_routing_key(event), connectivity, STREAM_STATE_TTL_S)
    return new_state, [
        QueuedNotification(channel.id, build_stream_notification(_build_id(event, channel, event.type), event, stream))
        for channel in channels
        if has_changed and subject in channel.subjects
    ]


def _build_id(event: Event, channel: StoredChannel, kind: str) -> str:
    return f"{channel.id}_{event.id}_{kind.partition('.')[2]}"
