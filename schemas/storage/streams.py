"""Stream storage. Configurations, statuses and encrypted camera URLs are in separate hashes, keyed by stream id."""

from collections.abc import Callable, Iterable

from schemas.limits import MAX_STREAMS
from schemas.storage import keys
from schemas.storage.connection import RedisClient
from schemas.storage.encryption import SecretCipher
from schemas.storage.errors import ConflictError
from schemas.storage.event_log import LUA_EMIT_EVENT
from schemas.storage.leases import LUA_HOLDS_LEASE, Lease, LeaseLostError
from schemas.storage.media_store import MediaStore
from schemas.streams import FINISHED_STATES, Stream, StreamConfig, StreamStatus, generate_id, requires_reanalysis

TEMPORARY_SOURCE_TTL_S = 120

_COMPARE_AND_SET = f"""
local id, expected, config, source, limit, requeue = unpack(ARGV)
if (redis.call('HGET', '{keys.STREAMS}', id) or '') ~= expected then return 'changed' end
if expected == '' and redis.call('HLEN', '{keys.STREAMS}') >= tonumber(limit) then return 'full' end
redis.call('HSET', '{keys.STREAMS}', id, config)
if source ~= '' then redis.call('HSET', '{keys.SOURCE_URLS}', id, source) end
if requeue == '1' then  -- Revoking the lease fences the worker that is still applying the previous rules.
  redis.call('HDEL', '{keys.STREAM_STATUSES}', id)
  redis.call('HDEL', '{keys.LAST_STATE_EVENTS}', id)
  redis.call('HDEL', '{keys.LEASES}', id)
  redis.call('HDEL', '{keys.CRASH_COUNTS}', id)
end
redis.call('HINCRBY', '{keys.REVISIONS}', 'streams', 1)
return 'ok'
"""
_SET_STATUS = f"""{LUA_EMIT_EVENT}{LUA_HOLDS_LEASE}
local id, token, status, stream, event_type, health = unpack(ARGV)
if not holds_lease(id, token) or redis.call('HEXISTS', '{keys.STREAMS}', id) == 0 then return 0 end
local old = redis.call('HGET', '{keys.STREAM_STATUSES}', id)
if old ~= status then redis.call('HSET', '{keys.STREAM_STATUSES}', id, status) end
if event_type ~= '' and redis.call('HGET', '{keys.LAST_STATE_EVENTS}', id) ~= event_type then
  redis.call('HSET', '{keys.LAST_STATE_EVENTS}', id, event_type)
  emit_event(event_type, id, 'stream', stream)
  if event_type == 'stream.done' then redis.call('HINCRBY', '{keys.REVISIONS}', 'streams', 1) end
end
if health ~= (old and cjson.decode(old).health or 'ok') then emit_event('stream.health', id, 'stream', stream) end
return 1
"""


def get_upload_file_name(stream_id: str) -> str:
    return f"uploads/{stream_id}"


def _get_state_event_type(stream: Stream) -> str:
    if stream.state in FINISHED_STATES:
        return "stream.done"
    if stream.kind == "upload":
        return ""
    return {"running": "stream.online", "offline": "stream.offline"}.get(stream.state, "")


def _parse_stream(config_json: bytes, status_json: bytes | None, has_owner: bool) -> Stream:
    config = StreamConfig.model_validate_json(config_json)
    stream = Stream.from_parts(config, StreamStatus.model_validate_json(status_json or "{}"))
    if stream.state in ("connecting", "running") and (stream.paused or not has_owner):
        stream.state = "queued"  # No worker is processing it, so the stored state is stale.
    return stream


class StreamRepository:
    def __init__(self, redis: RedisClient, media: MediaStore, cipher: SecretCipher) -> None:
        self._redis = redis
        self._cipher = cipher
        self._media = media
        self._compare_and_set = redis.register_script(_COMPARE_AND_SET)
        self._set_status = redis.register_script(_SET_STATUS)

    def add(self, config: StreamConfig, source: str | None = None) -> Stream:
        """Add a stream. `source` is a camera's URL with credentials. An upload's file must already be stored."""
        ciphertext = self._cipher.encrypt_text(source) if source else ""
        reply = self._compare_and_set(args=[config.id, "", config.model_dump_json(), ciphertext, MAX_STREAMS])
        if reply == b"full":
            raise ConflictError(f"the limit of {MAX_STREAMS:,} streams has been reached: delete some first")
        if reply == b"changed":
            raise ConflictError(f"the stream {config.id} already exists")
        return Stream.from_parts(config, StreamStatus())

    def update(
        self, stream_id: str, transform: Callable[[StreamConfig], StreamConfig], source: str | None = None
    ) -> Stream | None:
        """Update the configuration atomically. An upload whose rules change is queued again."""
        ciphertext = self._cipher.encrypt_text(source) if source else ""
        while stored := self._redis.hget(keys.STREAMS, stream_id):
            updated = transform(config := StreamConfig.model_validate_json(stored))
            args = [stream_id, stored, updated.model_dump_json(), ciphertext, MAX_STREAMS]
            if self._compare_and_set(args=[*args, int(requires_reanalysis(config, updated))]) == b"ok":
                break
        return self.get(stream_id)

    def remove(self, stream_id: str) -> None:
        pipeline = self._redis.pipeline().hdel(keys.LEASES, stream_id)
        for key in (keys.STREAMS, keys.STREAM_STATUSES, keys.LAST_STATE_EVENTS, keys.SOURCE_URLS, keys.DEFINITIONS):
            pipeline.hdel(key, stream_id)
        pipeline.delete(keys.build_definitions_history_key(stream_id)).hincrby(keys.REVISIONS, "streams").execute()
        self._media.delete_path(get_upload_file_name(stream_id))

    def get(self, stream_id: str) -> Stream | None:
        pipeline = self._redis.pipeline().hget(keys.STREAMS, stream_id).hget(keys.STREAM_STATUSES, stream_id)
        config, status, token = pipeline.hget(keys.LEASES, stream_id).execute()
        return _parse_stream(config, status, bool(self._filter_live_tokens([token]))) if config else None

    def list_all(self) -> list[Stream]:
        pipeline = self._redis.pipeline().hgetall(keys.STREAMS).hgetall(keys.STREAM_STATUSES).hgetall(keys.LEASES)
        configs, statuses, tokens = pipeline.execute()
        live = self._filter_live_tokens(tokens.values())
        streams = (_parse_stream(config, statuses.get(key), tokens.get(key) in live) for key, config in configs.items())
        return sorted(streams, key=lambda stream: (stream.created_at, stream.id))

    def set_status(self, config: StreamConfig, status: StreamStatus, token: str | None) -> None:
        """Store the status and emit one `stream.*` event per change of state or health, or raise LeaseLostError."""
        config_fields = {name: getattr(config, name) for name in StreamConfig.model_fields}  # It may be a `Stream`.
        stream = Stream.from_parts(StreamConfig(**config_fields), status)
        args = [config.id, token or "", status.model_dump_json(), stream.model_dump_json()]
        if not self._set_status(args=[*args, _get_state_event_type(stream), status.health]):
            raise LeaseLostError(config.id)

    def get_source_url(self, source_id: str) -> str | None:
        """Return the URL, with credentials, of a camera or a connection test. Never display or log it."""
        ciphertext = self._redis.hget(keys.SOURCE_URLS, source_id)
        ciphertext = ciphertext or self._redis.get(keys.build_temporary_source_key(source_id))
        return self._cipher.decrypt_text(ciphertext) if ciphertext else None

    def store_temporary_source(self, source: str) -> str:
        """Store a URL for the duration of a connection test, and return its source id."""
        source_id, ciphertext = generate_id(), self._cipher.encrypt_text(source)
        self._redis.set(keys.build_temporary_source_key(source_id), ciphertext, ex=TEMPORARY_SOURCE_TTL_S)
        return source_id

    def _filter_live_tokens(self, tokens: Iterable[bytes | None]) -> set[bytes]:
        """Return the lease tokens whose worker has a heartbeat."""
        distinct = list(set(filter(None, tokens)))
        heartbeat_keys = [keys.HEARTBEAT_PREFIX + Lease("", token.decode()).worker_id for token in distinct]
        heartbeats = self._redis.mget(heartbeat_keys) if distinct else []
        return {token for token, heartbeat in zip(distinct, heartbeats, strict=True) if heartbeat}
