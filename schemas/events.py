"""Events sent to subscribers, and the stored form of an incident."""

from datetime import datetime
from typing import Literal

from pydantic import Field, field_validator

from schemas.base import Model
from schemas.definitions import Definitions, Phrase
from schemas.incidents import Incident
from schemas.streams import Stream

EventType = Literal[
    "incident.opened",
    "incident.updated",
    "incident.closed",
    "stream.offline",
    "stream.online",
    "stream.done",
    "stream.health",
    "definitions.changed",
    "replay.expired",
]


class Feedback(Model):
    correct: bool
    label: Phrase | None = Field(default=None, description="The true class, if it differs from the reported one.")

    @field_validator("label", mode="before")
    @classmethod
    def _convert_blank_to_none(cls, label: object) -> object:
        return None if isinstance(label, str) and not label.strip() else label


class IncidentRecord(Incident):
    """An incident, with the availability of its evidence and the operator's annotations."""

    stream_name: str = Field(description="The stream's name when the incident opened.")
    created_at: datetime = Field(description="When the service first reported it.")
    acknowledged: bool = False
    keep: bool = Field(default=False, description="If true, retention never deletes the incident or its evidence.")
    feedback: Feedback | None = None
    has_snapshot: bool = False
    has_clip: bool = False

    @property
    def true_label(self) -> str | None:
        """The class according to feedback; None for a false alarm, or without feedback."""
        if self.feedback is None:
            return None
        return self.feedback.label or (self.label if self.feedback.correct else None)


class Event(Model):
    id: str = Field(description="Pass it as `after` to resume after this event.")
    type: EventType
    at: datetime
    stream_id: str | None = None
    incident: IncidentRecord | None = None
    stream: Stream | None = Field(default=None, description="On `stream.*` events.")
    definitions: Definitions | None = Field(default=None, description="The active ones, on `definitions.changed`.")
