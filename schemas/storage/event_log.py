"""The event log. Every reader receives every event, in the same order."""

from datetime import UTC, datetime
from typing import Any

from schemas.definitions import Definitions
from schemas.events import Event
from schemas.limits import MAX_EVENTS
from schemas.storage import keys
from schemas.storage.connection import RedisClient, decode_fields
from schemas.storage.incident_records import parse_record
from schemas.streams import Stream

START_ID = "0-0"

LUA_EMIT_EVENT = f"""
local function emit_event(type, stream_id, ...)
  redis.call('XADD', '{keys.EVENTS}', 'MAXLEN', '~', {MAX_EVENTS}, '*', 'type', type, 'stream_id', stream_id, ...)
end
"""


def parse_event_id(event_id: str) -> tuple[int, int]:
    """Split a Redis stream id into (milliseconds, sequence number), which sorts chronologically."""
    milliseconds, _, sequence = event_id.partition("-")
    return int(milliseconds), int(sequence or 0)


def parse_event(event_id: bytes, entry: dict[bytes, bytes]) -> Event:
    """Parse a log entry from an XREAD or XREADGROUP reply."""
    fields: dict[str, Any] = decode_fields(entry)
    return Event(
        id=event_id.decode(),
        type=fields["type"],
        at=datetime.fromtimestamp(parse_event_id(event_id.decode())[0] / 1000, UTC),
        stream_id=fields["stream_id"] or None,
        incident=parse_record(fields) if "body" in fields else None,
        stream=Stream.model_validate_json(fields["stream"]) if "stream" in fields else None,
        definitions=Definitions.model_validate_json(fields["definitions"]) if "definitions" in fields else None,
    )


class EventLog:
    def __init__(self, redis: RedisClient) -> None:
        self._redis = redis

    def read(self, after: str = START_ID, count: int = 500, block_s: float | None = None) -> list[Event]:
        block_ms = None if block_s is None else max(1, round(block_s * 1000))
        reply = self._redis.xread({keys.EVENTS: after}, count=count, block=block_ms)
        return [parse_event(*entry) for _, entries in reply or () for entry in entries]

    def get_latest_id(self) -> str:
        entries = self._redis.xrevrange(keys.EVENTS, count=1)
        return entries[0][0].decode() if entries else START_ID

    def can_replay(self, after: str) -> bool:
        """Return whether the log contains every event after the id `after`. False for an id from a lost log."""
        info = self._redis.xinfo_stream(keys.EVENTS) if self._redis.exists(keys.EVENTS) else None
        if parse_event_id(after) == parse_event_id(START_ID):
            return info is None or info["entries-added"] == info["length"]
        if info is None or not info["length"]:
            return False
        first, last = (parse_event_id(info[entry][0].decode()) for entry in ("first-entry", "last-entry"))
        return first <= parse_event_id(after) <= last
