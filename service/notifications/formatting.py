"""Builds the title and text of each kind of notification."""

from datetime import datetime, timedelta

from schemas.events import Event, IncidentRecord
from schemas.notifications import Notification, NotificationStream, NotificationType
from schemas.streams import Stream, generate_id, get_utc_now

TITLE_PREFIXES: dict[NotificationType, str] = {
    "incident.opened": "Suspected",
    "incident.confirmed": "Confirmed",
    "incident.dismissed": "Dismissed by the model",
    "incident.closed": "Ended",
    "incident.reminder": "Not acknowledged",
}
HEALTH_PHRASES = {
    "ok": "has a normal image again",
    "covered": "is covered or dark",
    "frozen": "has a frozen image",
    "turned": "has been turned away",
}


def build_incident_notification(
    notification_id: str, kind: NotificationType, timestamp: datetime, incident: IncidentRecord
) -> Notification:
    started_at, offset = incident.started_at, timedelta(seconds=int(incident.start_s))
    start_text = f"at {_format_local_time(started_at)}" if started_at else f"{offset} into the video"
    prefix = "Detected" if incident.kind == "object" and kind == "incident.opened" else TITLE_PREFIXES[kind]
    return Notification(
        id=notification_id,
        type=kind,
        timestamp=timestamp,
        title=_to_single_line(f"{prefix}: {incident.label} ({incident.stream_name})"),
        text=f"{_to_single_line(incident.explanation)}\nBegan {start_text}. Score {incident.score:.2f}.".strip(),
        alarming=kind not in ("incident.dismissed", "incident.closed"),
        stream=NotificationStream(id=incident.stream_id, name=incident.stream_name, live=started_at is not None),
        incident=incident,
    )


def build_stream_notification(notification_id: str, event: Event, stream: Stream) -> Notification:
    kind: NotificationType
    if event.type == "stream.health":
        kind, phrase, alarming = "stream.health", HEALTH_PHRASES[stream.health], stream.health != "ok"
    elif event.type == "stream.online":
        kind, phrase, alarming = "stream.online", "is back online", False
    else:
        kind, phrase, alarming = "stream.offline", "is offline", True
    cause = f" Cause: {_to_single_line(stream.error)}" if kind == "stream.offline" and stream.error else ""
    return Notification(
        id=notification_id,
        type=kind,
        timestamp=event.at,
        title=_to_single_line(f"{stream.name} {phrase}"),
        text=f"Since {_format_local_time(event.at)}.{cause}",
        alarming=alarming,
        stream=NotificationStream(id=stream.id, name=stream.name, live=True, health=stream.health),
    )


def build_test_notification() -> Notification:
    return Notification(
        id=f"test_{generate_id()}",
        type="test",
        timestamp=get_utc_now(),
        title="Watchword test",
        text="This channel works. Nothing has happened.",
        alarming=False,
    )


def _format_local_time(timestamp: datetime) -> str:
    return f"{timestamp.astimezone():%Y-%m-%d %H:%M:%S %Z}"


def _to_single_line(text: str) -> str:
    """Replace control characters and collapse whitespace, because titles become mail and HTTP headers."""
    return " ".join("".join(" " if ord(character) < 32 else character for character in text).split())
