"""Leases that assign each stream to one watch worker.

A lease is valid while its worker's heartbeat is, so renewal costs the same for any number of streams. Each grant has a
new fencing token, which every write for the stream checks in the same script. A worker that resumes after a pause
therefore cannot overwrite its successor's data.
"""

import secrets
from collections.abc import Sequence
from dataclasses import dataclass

from schemas.storage import keys
from schemas.storage.connection import RedisClient, decode_fields
from schemas.storage.worker_registry import WorkerRegistry

LUA_HOLDS_LEASE = f"""
local function holds_lease(stream_id, token)  -- An empty token skips the check.
  return token == '' or redis.call('HGET', '{keys.LEASES}', stream_id) == token
end
"""
_CLAIM = f"""
local worker_id, new_token = unpack(ARGV, 1, 2)
local claimed = {{}}
if redis.call('EXISTS', '{keys.HEARTBEAT_PREFIX}' .. worker_id) == 0 then return claimed end
for i = 3, #ARGV do
  local token = redis.call('HGET', '{keys.LEASES}', ARGV[i])
  local owner = token and string.match(token, '^(.*)/')
  local is_dead = owner and redis.call('EXISTS', '{keys.HEARTBEAT_PREFIX}' .. owner) == 0
  if not owner or is_dead or owner == worker_id then
    if is_dead then redis.call('HINCRBY', '{keys.CRASH_COUNTS}', ARGV[i], 1) end
    redis.call('HSET', '{keys.LEASES}', ARGV[i], new_token)
    table.insert(claimed, ARGV[i])
  end
end
return claimed
"""
_RELEASE = f"""
local stream_id, token = unpack(ARGV)
if redis.call('HGET', '{keys.LEASES}', stream_id) ~= token then return end
redis.call('HDEL', '{keys.LEASES}', stream_id)
redis.call('HDEL', '{keys.CRASH_COUNTS}', stream_id)
"""


@dataclass(frozen=True)
class Lease:
    stream_id: str
    token: str

    @property
    def worker_id(self) -> str:
        return self.token.rpartition("/")[0]


class LeaseLostError(Exception):
    """The stream was deleted or has another owner, so nothing was written."""


class LeaseRepository:
    def __init__(self, redis: RedisClient) -> None:
        self._redis = redis
        self._claim = redis.register_script(_CLAIM)
        self._release = redis.register_script(_RELEASE)

    def claim_streams(self, worker_id: str, stream_ids: Sequence[str]) -> list[Lease]:
        """Acquire leases on those of `stream_ids` that no other live worker owns."""
        token = f"{worker_id}/{secrets.token_hex(6)}"
        claimed_ids = self._claim(args=[worker_id, token, *stream_ids]) if stream_ids else []
        return [Lease(stream_id.decode(), token) for stream_id in claimed_ids]

    def release_lease(self, lease: Lease) -> None:
        self._release(args=[lease.stream_id, lease.token])

    def revoke_lease(self, stream_id: str) -> None:
        self._redis.pipeline().hdel(keys.LEASES, stream_id).hdel(keys.CRASH_COUNTS, stream_id).execute()

    def is_held(self, lease: Lease) -> bool:
        return bool(self._redis.hget(keys.LEASES, lease.stream_id) == lease.token.encode())

    def get_all(self) -> dict[str, Lease]:
        """Return every lease by stream id, including those of dead workers."""
        tokens = decode_fields(self._redis.hgetall(keys.LEASES))
        return {stream_id: Lease(stream_id, token) for stream_id, token in tokens.items()}

    def get_live_owners(self) -> dict[str, str]:
        """Return the worker id of each stream whose owner is alive."""
        alive = {status.id for status in WorkerRegistry(self._redis).list_alive("watch")}
        return {stream_id: lease.worker_id for stream_id, lease in self.get_all().items() if lease.worker_id in alive}

    def get_crash_counts(self) -> dict[str, int]:
        """Return, by stream id, the number of consecutive owners that died while holding the lease."""
        return {key.decode(): int(count) for key, count in self._redis.hgetall(keys.CRASH_COUNTS).items()}

    def reset_crash_count(self, stream_id: str) -> None:
        self._redis.hdel(keys.CRASH_COUNTS, stream_id)
