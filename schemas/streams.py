"""A stream: one camera, or one uploaded video."""

from datetime import UTC, datetime
from typing import Annotated, Literal
from uuid import uuid4

from pydantic import Field, StringConstraints

from schemas.base import Model, UnitInterval
from schemas.incidents import Health
from schemas.limits import MAX_NAME_CHARS
from schemas.rules import Rules

StreamState = Literal["queued", "connecting", "running", "offline", "done", "failed"]
FINISHED_STATES: tuple[StreamState, ...] = ("done", "failed")
DisplayName = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=MAX_NAME_CHARS)]


def generate_id() -> str:
    return uuid4().hex[:16]


def get_utc_now() -> datetime:
    return datetime.now(UTC)


class StreamConfig(Model):
    """The operator's configuration of a stream. Only gateways write it."""

    id: str = Field(default_factory=generate_id)
    kind: Literal["camera", "upload"]
    name: DisplayName
    url: str | None = Field(default=None, description="A camera's URL, with credentials, path and query redacted.")
    size_bytes: int | None = Field(default=None, description="The file size of an upload.")
    created_at: datetime = Field(default_factory=get_utc_now, description="On a camera, the time at which `t` is 0.")
    start_time: datetime | None = Field(default=None, description="When an upload was recorded, for schedules.")
    paused: bool = False
    rules: Rules = Rules()
    source_version: int = Field(default=1, description="Incremented when the URL or the credentials change.")


def requires_reanalysis(old: StreamConfig, new: StreamConfig) -> bool:
    return new.kind == "upload" and new.rules != old.rules


class StreamStatus(Model):
    """The processing status of a stream. Only the worker that holds its lease writes it."""

    state: StreamState = "queued"
    error: str | None = Field(default=None, description="Why it is offline or failed, or why a file ends early.")
    health: Health = "ok"
    duration_s: float | None = Field(default=None, description="The duration that an upload declares.")
    analysed_s: float | None = Field(default=None, description="Seconds of an upload that have been analysed.")
    reviewed_share: UnitInterval | None = Field(default=None, description="The fraction of its windows reviewed.")
    dropped: int = Field(default=0, description="The number of samples dropped because of overload.")
    overloaded: bool = Field(default=False, description="True while samples are being dropped.")


class Stream(StreamStatus, StreamConfig):
    @classmethod
    def from_parts(cls, config: StreamConfig, status: StreamStatus) -> Stream:
        return cls.model_construct(**dict(config), **dict(status))


class AddedStream(Stream):
    warnings: list[str] = Field(default=[], description="What is configured, but does not apply to this stream.")
