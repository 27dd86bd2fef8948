"""The notification payload that a channel receives."""

from datetime import datetime
from typing import Literal

from pydantic import Field

from schemas.base import Model
from schemas.events import IncidentRecord
from schemas.incidents import Health

NotificationType = Literal[
    "incident.opened",
    "incident.confirmed",
    "incident.dismissed",
    "incident.closed",
    "incident.reminder",
    "stream.offline",
    "stream.online",
    "stream.health",
    "test",
]


class NotificationStream(Model):
    id: str
    name: str
    live: bool = Field(description="True for a camera, false for an upload.")
    health: Health | None = Field(default=None, description="Set on `stream.*` notifications.")


class NotificationLinks(Model):
    """URLs under WATCHWORD_PUBLIC_URL, or else under the channel's `base_url`. Paths if neither is set."""

    snapshot: str | None = Field(default=None, description="A signed link: it needs no token, and expires.")
    clip: str | None = Field(default=None, description="A signed link. It returns 404 until the clip is stored.")
    console: str | None = None


class Notification(Model):
    id: str = Field(description="The same on every delivery attempt, so that a receiver can discard duplicates.")
    type: NotificationType
    timestamp: datetime = Field(description="When the event occurred. After an outage, delivery can be much later.")
    title: str
    text: str
    alarming: bool = Field(description="False for a recovery, an end, a dismissal or a test.")
    stream: NotificationStream | None = None
    incident: IncidentRecord | None = None
    links: NotificationLinks = NotificationLinks()
