"""One channel's notification queue, retry list, reminders and delivery status."""

from datetime import UTC, datetime
from itertools import batched

from schemas.base import Model
from schemas.channels import DeliveryStatus
from schemas.limits import MAX_QUEUED_NOTIFICATIONS
from schemas.notifications import Notification
from schemas.storage import keys
from schemas.storage.connection import RedisClient, decode_fields

PUSH_BOUNDED = f"""
local function push_bounded(prefix, id, entry)
  if redis.call('RPUSH', prefix .. id, entry) > {MAX_QUEUED_NOTIFICATIONS} then
    redis.call('LPOP', prefix .. id)
    redis.call('HINCRBY', '{keys.DELIVERY_STATUS_PREFIX}' .. id, 'dropped', 1)
    redis.call('HINCRBY', '{keys.DELIVERY_STATUS_PREFIX}' .. id, 'dropped_unacknowledged', 1)
  end
end
"""
_PREAMBLE = f"""
local id = ARGV[1]
if redis.call('HEXISTS', '{keys.CHANNELS}', id) == 0 then return end
local status_key = '{keys.DELIVERY_STATUS_PREFIX}' .. id
local queue_key, retries_key = '{keys.NOTIFICATIONS_PREFIX}' .. id, '{keys.RETRIES_PREFIX}' .. id
"""
_RECORD_ATTEMPT = f"""{_PREAMBLE}
local entry, counter = ARGV[2], ARGV[3]
if entry ~= '' and redis.call('LREM', queue_key, 1, entry) == 0 then redis.call('LREM', retries_key, 1, entry) end
if counter ~= '' then redis.call('HINCRBY', status_key, counter, 1) end
if counter == 'dropped' then redis.call('HINCRBY', status_key, 'dropped_unacknowledged', 1) end
for i = 4, #ARGV, 2 do
  local field, value = ARGV[i], ARGV[i + 1]
  if value == '' then redis.call('HDEL', status_key, field) else redis.call('HSET', status_key, field, value) end
end
"""
_DEFER = f"""{PUSH_BOUNDED}{_PREAMBLE}
local entry, retry = ARGV[2], ARGV[3]
if redis.call('LREM', queue_key, 1, entry) == 1 then return push_bounded('{keys.RETRIES_PREFIX}', id, retry) end
local index = redis.call('LPOS', retries_key, entry)
if index then redis.call('LSET', retries_key, index, retry) end
"""
_DISCARD = f"""{_PREAMBLE}
local waiting_count = redis.call('LLEN', queue_key) + redis.call('LLEN', retries_key)
redis.call('DEL', queue_key, retries_key, '{keys.REMINDERS_PREFIX}' .. id)
redis.call('HINCRBY', status_key, 'dropped', waiting_count)
"""


class Retry(Model):
    """A notification that some of a channel's targets have not accepted. `receipts` identifies those that have."""

    notification: Notification
    receipts: frozenset[str]


def read_statuses(redis: RedisClient, channel_ids: list[str]) -> list[DeliveryStatus]:
    pipeline = redis.pipeline()
    for channel_id in channel_ids:
        pipeline.hgetall(keys.DELIVERY_STATUS_PREFIX + channel_id)
        pipeline.llen(keys.NOTIFICATIONS_PREFIX + channel_id).llen(keys.RETRIES_PREFIX + channel_id)
    return [
        DeliveryStatus.model_validate({**decode_fields(fields), "waiting": queue_length + retry_count})
        for fields, queue_length, retry_count in batched(pipeline.execute(), 3, strict=True)
    ]


class NotificationQueue:
    """An entry is a notification's or a retry's JSON. It stays stored until it is marked as delivered or dropped."""

    def __init__(self, redis: RedisClient, channel_id: str) -> None:
        self._redis = redis
        self._channel_id = channel_id
        self._record_attempt = redis.register_script(_RECORD_ATTEMPT)
        self._defer = redis.register_script(_DEFER)
        self._discard = redis.register_script(_DISCARD)

    def peek_first(self) -> bytes | None:
        return self._redis.lindex(keys.NOTIFICATIONS_PREFIX + self._channel_id, 0) or None

    def peek_retry(self, index: int) -> bytes | None:
        """Return the entry at `index`, modulo the length of the retry list."""
        retry_count = self._redis.llen(keys.RETRIES_PREFIX + self._channel_id)
        return self._redis.lindex(keys.RETRIES_PREFIX + self._channel_id, index % retry_count) if retry_count else None

    def defer_entry(self, entry: bytes, retry: Retry) -> None:
        """Replace `entry` with `retry` in the retry list, where it blocks no later notification."""
        self._defer(args=[self._channel_id, entry, retry.model_dump_json()])

    def mark_delivered(self, entry: bytes = b"", error: str | None = None, warning: str | None = None) -> None:
        self._update_status(
            entry, "delivered", delivered_at=datetime.now(UTC).isoformat(), error=error, warning=warning
        )

    def mark_dropped(self, entry: bytes, error: str) -> None:
        self._update_status(entry, "dropped", error=error)

    def set_error(self, error: str | None) -> None:
        self._update_status(error=error)

    def clear_problems(self) -> None:
        self._update_status(error=None, warning=None)

    def acknowledge_dropped(self) -> None:
        self._update_status(dropped_unacknowledged=None)

    def discard_waiting(self) -> None:
        self._discard(args=[self._channel_id])

    def get_status(self) -> DeliveryStatus:
        return read_statuses(self._redis, [self._channel_id])[0]

    def _update_status(self, entry: bytes = b"", counter: str = "", **fields: str | None) -> None:
        """Remove `entry`, increment `counter` and set `fields`, atomically. None deletes a field."""
        field_args = [item for name, value in fields.items() for item in (name, value or "")]
        self._record_attempt(args=[self._channel_id, entry, counter, *field_args])

    def get_due_reminder(self, now: float) -> tuple[str, float] | None:
        """Return the incident id and due time of the earliest reminder that is due at the Unix time `now`."""
        due = self._redis.zrangebyscore(keys.REMINDERS_PREFIX + self._channel_id, "-inf", now, 0, 1, withscores=True)
        return (due[0][0].decode(), due[0][1]) if due else None

    def reschedule_reminder(self, incident_id: str, due_at: float) -> None:
        self._redis.zadd(keys.REMINDERS_PREFIX + self._channel_id, {incident_id: due_at}, xx=True)

    def cancel_reminder(self, incident_id: str) -> None:
        self._redis.zrem(keys.REMINDERS_PREFIX + self._channel_id, incident_id)

    def get_topics(self) -> set[str]:
        """Return the MQTT topics on which this channel may have published a retained message."""
        return {topic.decode() for topic in self._redis.smembers(keys.MQTT_TOPICS_PREFIX + self._channel_id)}

    def set_topics(self, topics: set[str]) -> None:
        pipeline = self._redis.pipeline().delete(keys.MQTT_TOPICS_PREFIX + self._channel_id)
        (pipeline.sadd(keys.MQTT_TOPICS_PREFIX + self._channel_id, *topics) if topics else pipeline).execute()
