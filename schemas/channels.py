"""Notification channels: their destinations, filters and delivery status."""

import base64
from datetime import datetime
from typing import Annotated, Literal

from pydantic import AfterValidator, ConfigDict, Field, StringConstraints

from schemas.base import Model, UnitInterval
from schemas.definitions import Phrase
from schemas.limits import MAX_ENTRIES, MAX_STREAMS, MAX_URL_CHARS
from schemas.streams import DisplayName

ChannelKind = Literal["webhook", "mqtt", "apprise", "heartbeat"]
Subject = Literal["opened", "confirmed", "dismissed", "closed", "offline", "health"]
"""The event categories that a channel can subscribe to. `offline` and `health` include the recovery."""


def _validate_signing_secret(secret: str) -> str:
    try:
        key = base64.b64decode(secret.removeprefix("whsec_"), validate=True)
    except ValueError:
        key = b""
    if len(key) < 24:
        raise ValueError("a signing secret is whsec_ followed by at least 24 bytes in base64; omit it to generate one")
    return secret


def _reject_private_key(pem: str) -> str:
    if "PRIVATE KEY" in pem:
        raise ValueError("ca_certificate contains a private key: give only the certificate")
    return pem


ChannelUrl = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=MAX_URL_CHARS)]
Credential = Annotated[str, StringConstraints(max_length=1000)]
BaseUrl = Annotated[str, StringConstraints(max_length=MAX_URL_CHARS, pattern=r"^https?://[^/\s@?#]+(/[^\s?#]*)?$")]
CaCertificate = Annotated[str, StringConstraints(max_length=65_536), AfterValidator(_reject_private_key)]
Topic = Annotated[str, StringConstraints(strip_whitespace=True, max_length=200, pattern=r"^[\w-]+(/[\w-]+)*$")]


class ChannelOptions(Model):
    """The non-secret fields of a channel."""

    model_config = ConfigDict(hide_input_in_errors=True)

    name: DisplayName | None = Field(default=None, description="Defaults to the channel's `target`.")
    enabled: bool = Field(default=True, description="While false, nothing is sent or added to the queue.")
    subjects: list[Subject] = Field(default=["opened", "confirmed", "offline", "health"], max_length=6)
    streams: list[DisplayName] = Field(default=[], max_length=MAX_STREAMS, description="Stream ids. Empty means all.")
    labels: list[Phrase] = Field(default=[], max_length=MAX_ENTRIES, description="Empty means all.")
    min_score: UnitInterval = 0
    repeat_s: float | None = Field(default=None, ge=1, le=86_400, description="Reminder interval, until acknowledged.")
    attach_snapshot: bool = Field(default=True, description="apprise and mqtt: attach the snapshot image.")
    topic: Topic = Field(default="watchword", description="mqtt: the prefix of every topic.")
    discovery_topic: Topic | None = Field(default="homeassistant", description="mqtt: null disables discovery.")
    interval_s: float = Field(default=60, ge=1, le=86_400, description="heartbeat: seconds between requests.")
    base_url: BaseUrl | None = Field(
        default=None,
        description="The base of links, unless WATCHWORD_PUBLIC_URL is set. Defaults to this request's address.",
    )
    ca_certificate: CaCertificate | None = Field(
        default=None, description="PEM certificates to trust instead of the public CAs. Not for apprise."
    )


class ChannelSecrets(Model):
    """The write-only fields of a channel. They include `url`, because most services put a token in it."""

    model_config = ConfigDict(hide_input_in_errors=True)

    url: ChannelUrl = Field(repr=False, description="http(s):// (webhook, heartbeat), mqtt(s)://, or an apprise URL.")
    username: Credential | None = Field(default=None, repr=False, description="Not used by apprise.")
    password: Credential | None = Field(default=None, repr=False)
    secret: Annotated[Credential, AfterValidator(_validate_signing_secret)] | None = Field(
        default=None, repr=False, description="webhook: the signing secret. Generated if omitted."
    )


class NewChannel(ChannelOptions, ChannelSecrets):
    kind: ChannelKind


class ChannelChange(ChannelOptions, ChannelSecrets):
    """A partial update: omitted fields keep their values."""

    url: ChannelUrl = Field(default="", repr=False)


class StoredChannel(NewChannel):
    id: str
    target: str
    created_at: datetime
    revision: int = 0
    """Incremented by each update, so that the ETag also covers the secrets."""


class DeliveryStatus(Model):
    waiting: int = Field(default=0, description="Notifications queued for delivery.")
    delivered: int = 0
    dropped: int = Field(default=0, description="Notifications that were rejected, discarded, or lost to overflow.")
    dropped_unacknowledged: int = Field(default=0, description="Rejected or lost since the last acknowledgement.")
    delivered_at: datetime | None = None
    error: str | None = Field(default=None, description="Why the latest attempt failed. Null after a success.")
    warning: str | None = Field(default=None, description="Why the latest notification was sent without its snapshot.")


class Channel(ChannelOptions):
    id: str
    kind: ChannelKind
    target: str = Field(description="The receiver's host, or the service's name.")
    has_credentials: bool = Field(description="True if a username or a password is stored. False for apprise.")
    created_at: datetime
    status: DeliveryStatus


class CreatedChannel(Channel):
    secret: str | None = Field(default=None, description="A webhook's signing secret, returned only on creation.")


class ChannelList(Model):
    channels: list[Channel]


class ChannelTest(Model):
    ok: bool
    error: str | None = None
