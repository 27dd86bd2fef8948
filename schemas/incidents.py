"""Detection output: scores and incidents."""

from datetime import datetime
from typing import Literal

from pydantic import Field

from schemas.base import Model, UnitInterval

Status = Literal["suspected", "confirmed", "dismissed"]
Health = Literal["ok", "covered", "frozen", "turned"]


class Score(Model):
    t: float = Field(description="Seconds from a video's first frame, or from a live stream's creation.")
    score: UnitInterval = Field(description="The highest of `classes`.")
    classes: dict[str, UnitInterval]
    at: datetime | None = Field(default=None, description="The UTC time of `t`, on a live stream.")


class IncidentObject(Model):
    track_id: int
    label: str = Field(description="The detector's class.")
    box: tuple[float, float, float, float] = Field(
        description="Left, top, right and bottom at `peak_s`, as fractions of the frame's width and height."
    )
    score: UnitInterval


class IncidentReview(Model):
    """The verdict that decides an incident's status."""

    model: str = Field(description="The VLM's name.")
    evidence: float = Field(description="A log-likelihood ratio. A positive value supports the incident.")
    default_evidence: float = Field(description="The evidence before the profile's fit for this VLM.")


class Incident(Model):
    id: str
    stream_id: str
    label: str
    start_s: float
    end_s: float | None = Field(default=None, description="Null while the incident is open.")
    alert_s: float = Field(description="The time of the sample at which the incident was first reported.")
    peak_s: float = Field(description="The time of its highest score, and of its snapshot.")
    score: UnitInterval
    status: Status = "suspected"
    explanation: str
    review: IncidentReview | None = Field(default=None, description="Null until the incident has a verdict.")
    paths: list[str] = Field(default=[], description="The graph paths behind the score, strongest first.")
    objects: list[IncidentObject] = Field(default=[], description="The tracked objects that the incident concerns.")
    kind: Literal["event", "object"] = Field(
        default="event", description="Review sees only events, which graphs score."
    )
    source: Literal["watch", "patrol"] = "watch"
    definitions_version: int
    started_at: datetime | None = Field(default=None, description="The UTC time of `start_s`, on a live stream.")
    ended_at: datetime | None = None


class ScanResult(Model):
    video: str
    duration_s: float | None = Field(description="The duration that the file declares, or else the duration read.")
    analysed_s: float
    error: str | None = None
    scores: list[Score] = []
    incidents: list[Incident] = []
