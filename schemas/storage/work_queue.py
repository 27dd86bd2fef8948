"""A reliable work queue on Redis streams, with one consumer group per stream.

An entry stays pending from its claim until its completion. Abandoned entries are reclaimed by idle time, so all workers
share one consumer name, and no dead consumers accumulate.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import batched

from schemas.storage.connection import RedisClient
from schemas.storage.event_log import parse_event_id
from schemas.storage.leases import LUA_HOLDS_LEASE, Lease

_ADD = f"""{LUA_HOLDS_LEASE}
local key, group, max_age_ms, stream_id, token = KEYS[1], unpack(ARGV, 1, 4)
if not holds_lease(stream_id, token) then return 0 end
if redis.call('EXISTS', key) == 0 then redis.call('XGROUP', 'CREATE', key, group, '0', 'MKSTREAM') end
if max_age_ms ~= '0' then redis.call('XTRIM', key, 'MINID', redis.call('TIME')[1] * 1000 - max_age_ms) end
return redis.call('XADD', key, '*', unpack(ARGV, 5))
"""
_CLAIM = """
local group, min_idle_ms = unpack(ARGV)
for _, key in ipairs(KEYS) do
  if redis.call('XLEN', key) > 0 then
    -- Stored data can contain a task stream that has entries and no group.
    if #redis.call('XINFO', 'GROUPS', key) == 0 then redis.call('XGROUP', 'CREATE', key, group, '0') end
    for _, pending in ipairs(redis.call('XPENDING', key, group, 'IDLE', min_idle_ms, '-', '+', 100)) do
      local entry = redis.call('XCLAIM', key, group, group, 0, pending[1])[1]
      if entry then return {key, entry, pending[4] + 1, redis.call('TIME')} end
      redis.call('XACK', key, group, pending[1])  -- The entry was trimmed.
    end
    local new = redis.call('XREADGROUP', 'GROUP', group, group, 'COUNT', 1, 'STREAMS', key, '>')
    if new then return {key, new[1][2][1], 1, redis.call('TIME')} end
  end
end
"""


@dataclass(frozen=True)
class ClaimedEntry:
    key: str
    id: str
    fields: dict[str, bytes]
    attempts: int
    """The number of claims so far, including this one."""
    age_s: float


class WorkQueue:
    def __init__(self, redis: RedisClient, group: str) -> None:
        self._redis = redis
        self._group = group
        self._add = redis.register_script(_ADD)
        self._claim = redis.register_script(_CLAIM)

    def add_entry(
        self,
        key: str,
        fields: Mapping[str, str | bytes],
        lease: Lease | None = None,
        max_age_s: float = 0,
        pipeline: RedisClient = None,
    ) -> bool:
        """Append an entry, and trim those older than a non-zero `max_age_s`. Return False if `lease` is lost."""
        args = [self._group, int(max_age_s * 1000), *((lease.stream_id, lease.token) if lease else ("", ""))]
        return bool(self._add([key], args + [*item for item in fields.items()], pipeline))

    def claim_entry(self, keys: Sequence[str], abandoned_after_s: float) -> ClaimedEntry | None:
        """Claim an abandoned entry, or else the oldest new one, from the first of `keys` that has either."""
        if not (reply := self._claim(keys, [self._group, int(abandoned_after_s * 1000)])):
            return None
        key, (entry_id, flat_fields), attempts, (seconds, microseconds) = reply
        fields = {name.decode(): value for name, value in batched(flat_fields, 2, strict=True)}
        age_s = int(seconds) + int(microseconds) / 1e6 - parse_event_id(entry_id.decode())[0] / 1000
        return ClaimedEntry(key.decode(), entry_id.decode(), fields, attempts, age_s)

    def wait_for_entry(self, keys: Sequence[str], timeout_s: float, after_id: str | bytes = "$") -> bool:
        """Block until one of `keys` has an entry newer than `after_id`. Return False on timeout."""
        return bool(self._redis.xread(dict.fromkeys(keys, after_id), count=1, block=max(1, int(timeout_s * 1000))))

    def renew_claim(self, key: str, entry_id: str) -> None:
        """Reset the entry's idle time without counting an attempt."""
        self._redis.xclaim(key, self._group, self._group, 0, [entry_id], justid=True)

    def complete_entry(self, key: str, entry_id: str, pipeline: RedisClient) -> None:
        """Acknowledge and delete the entry, in one transaction with the commands already in `pipeline`."""
        pipeline.xack(key, self._group, entry_id).xdel(key, entry_id).execute()
