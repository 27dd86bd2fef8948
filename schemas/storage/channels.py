"""Channels, and each channel's notification queue.

One consumer group routes events from the shared log into the per-channel queues. An unavailable receiver therefore
delays no other channel, and trimming the log cannot delete its undelivered notifications.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import astuple, dataclass
from datetime import UTC, datetime

from redis import ResponseError

from schemas.channels import DeliveryStatus, StoredChannel
from schemas.events import Event
from schemas.limits import MAX_CHANNELS
from schemas.notifications import Notification
from schemas.storage import keys
from schemas.storage.connection import RedisClient, decode_optional
from schemas.storage.encryption import SecretCipher
from schemas.storage.errors import ConflictError
from schemas.storage.event_log import START_ID, parse_event
from schemas.storage.notification_queue import PUSH_BOUNDED, NotificationQueue, read_statuses

CONSUMER_GROUP = "delivery"

_COMPARE_AND_SET = f"""
local id, expected, channel = unpack(ARGV)
if (redis.call('HGET', '{keys.CHANNELS}', id) or '') ~= expected then return 'changed' end
if expected == '' and redis.call('HLEN', '{keys.CHANNELS}') >= {MAX_CHANNELS} then return 'full' end
redis.call('HSET', '{keys.CHANNELS}', id, channel)
redis.call('INCR', '{keys.CHANNELS_REVISION}')
return 'ok'
"""
# The writes precede XACK, so that if Redis is out of memory the script fails with the event still pending.
_COMMIT_ROUTING = f"""{PUSH_BOUNDED}
local event_id, state_key, state, ttl_s = unpack(ARGV, 1, 4)
if #redis.call('XPENDING', '{keys.EVENTS}', '{CONSUMER_GROUP}', event_id, event_id, 1) == 0 then return end
if state_key ~= '' then redis.call('SET', '{keys.ROUTING_STATE_PREFIX}' .. state_key, state, 'EX', ttl_s) end
for i = 5, #ARGV, 4 do
  local id, notification, incident_id, remind_at = unpack(ARGV, i, i + 3)
  if redis.call('HEXISTS', '{keys.CHANNELS}', id) == 1 then
    push_bounded('{keys.NOTIFICATIONS_PREFIX}', id, notification)
    if remind_at ~= '' then redis.call('ZADD', '{keys.REMINDERS_PREFIX}' .. id, remind_at, incident_id) end
  end
end
redis.call('XACK', '{keys.EVENTS}', '{CONSUMER_GROUP}', event_id)
"""


@dataclass(frozen=True)
class QueuedNotification:
    channel_id: str
    notification: Notification
    remind_at: float | None = None


@dataclass(frozen=True)
class RoutingState:
    """The router's serialized state for one incident or stream."""

    key: str
    state: str
    ttl_s: int


class ChannelRepository:
    def __init__(self, redis: RedisClient, cipher: SecretCipher) -> None:
        self._redis = redis
        self._cipher = cipher
        self._compare_and_set = redis.register_script(_COMPARE_AND_SET)
        self._commit_routing = redis.register_script(_COMMIT_ROUTING)

    def get_server_time(self) -> datetime:
        """Return the Redis server's time, truncated to milliseconds like event timestamps."""
        seconds, microseconds = self._redis.time()
        return datetime.fromtimestamp(seconds + microseconds // 1000 / 1000, UTC)

    def add(self, channel: StoredChannel) -> None:
        encrypted = self._cipher.encrypt_channel(channel)
        if self._compare_and_set(args=[channel.id, "", encrypted]) == b"full":
            raise ConflictError(f"the limit of {MAX_CHANNELS} channels has been reached: delete some first")

    def update(self, channel_id: str, transform: Callable[[StoredChannel], StoredChannel]) -> StoredChannel | None:
        while stored := self._redis.hget(keys.CHANNELS, channel_id):
            updated = transform(self._cipher.decrypt_channel(stored))
            encrypted = self._cipher.encrypt_channel(updated)
            if self._compare_and_set(args=[channel_id, stored, encrypted]) == b"ok":
                return updated
        return None

    def remove(self, channel_id: str) -> bool:
        pipeline = self._redis.pipeline().hdel(keys.CHANNELS, channel_id).incr(keys.CHANNELS_REVISION)
        pipeline.delete(keys.NOTIFICATIONS_PREFIX + channel_id, keys.DELIVERY_STATUS_PREFIX + channel_id)
        pipeline.delete(keys.REMINDERS_PREFIX + channel_id, keys.MQTT_TOPICS_PREFIX + channel_id)
        pipeline.delete(keys.RETRIES_PREFIX + channel_id)
        return bool(pipeline.execute()[0])

    def get(self, channel_id: str) -> StoredChannel | None:
        stored = self._redis.hget(keys.CHANNELS, channel_id)
        return self._cipher.decrypt_channel(stored) if stored else None

    def list_all(self) -> list[StoredChannel]:
        channels = map(self._cipher.decrypt_channel, self._redis.hvals(keys.CHANNELS))
        return sorted(channels, key=lambda channel: (channel.created_at, channel.id))

    def get_revision(self) -> int:
        return int(self._redis.get(keys.CHANNELS_REVISION) or 0)

    def get_queue(self, channel_id: str) -> NotificationQueue:
        return NotificationQueue(self._redis, channel_id)

    def get_statuses(self, channel_ids: list[str]) -> list[DeliveryStatus]:
        return read_statuses(self._redis, channel_ids)

    def create_consumer_group(self) -> None:
        with suppress(ResponseError):  # The group exists. Any other cause also fails the first read.
            self._redis.xgroup_create(keys.EVENTS, CONSUMER_GROUP, START_ID, mkstream=True)

    def read_unrouted_events(self, block_s: float, count: int = 100) -> list[Event]:
        """Read pending events, or else new ones. Gateways share one consumer name, because only the leader reads."""
        block_ms = round(block_s * 1000)
        for after_id in (START_ID, ">"):
            reply = self._redis.xreadgroup(CONSUMER_GROUP, CONSUMER_GROUP, {keys.EVENTS: after_id}, count, block_ms)
            if entries := reply[0][1] if reply else []:
                if trimmed_ids := [event_id for event_id, fields in entries if not fields]:
                    self._redis.xack(keys.EVENTS, CONSUMER_GROUP, *trimmed_ids)
                return [parse_event(event_id, fields) for event_id, fields in entries if fields]
        return []

    def get_routing_state(self, key: str) -> str | None:
        return decode_optional(self._redis.get(keys.ROUTING_STATE_PREFIX + key))

    def commit_routing(self, event_id: str, state: RoutingState | None, queued: Sequence[QueuedNotification]) -> None:
        """Store `state`, enqueue the notifications and acknowledge the event, atomically and at most once."""
        args = [event_id, *(astuple(state) if state else ("", "", 0))]
        for item in queued:
            incident_id = item.notification.incident.id if item.notification.incident else ""
            args += [item.channel_id, item.notification.model_dump_json(), incident_id, item.remind_at or ""]
        self._commit_routing(args=args)
