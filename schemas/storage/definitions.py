"""Global definitions and per-stream overrides. They share one version counter, so each version is unique."""

from collections.abc import Callable, Iterator
from datetime import datetime
from functools import partial
from itertools import batched
from math import inf

from pydantic import Field

from schemas.definitions import DEFAULT_LISTS, Definitions, Lists
from schemas.limits import MAX_EVENTS
from schemas.storage import keys
from schemas.storage.connection import RedisClient
from schemas.storage.errors import StaleVersionError
from schemas.streams import get_utc_now

GLOBAL_FIELD = ""
MAX_HISTORY_LENGTH = 200
READ_BATCH_SIZE = 20
DEFAULT_DEFINITIONS = Definitions.from_subjects(DEFAULT_LISTS)


class PastDefinitions(Definitions):
    saved_at: datetime | None = Field(default=None, description="Null for the defaults.")


class DefinitionRepository:
    def __init__(self, redis: RedisClient) -> None:
        self._redis = redis

    def get(self, stream_id: str | None = None) -> Definitions:
        """Return the active definitions: the stream's override, or else the global ones."""
        override, fallback = self._redis.hmget(keys.DEFINITIONS, stream_id or GLOBAL_FIELD, GLOBAL_FIELD)
        return Definitions.model_validate_json(override or fallback) if override or fallback else DEFAULT_DEFINITIONS

    def get_overrides(self) -> dict[str, Definitions]:
        return dict(self.iter_overrides())

    def list_overridden_ids(self) -> set[str]:
        return set(map(bytes.decode, self._redis.hkeys(keys.DEFINITIONS))) - {GLOBAL_FIELD}

    def iter_overrides(self, after_stream_id: str = GLOBAL_FIELD) -> Iterator[tuple[str, Definitions]]:
        """Yield (stream id, override) in order of id, fetching lazily in batches."""
        fields = [field for field in self.list_overridden_ids() if field > after_stream_id]
        for stream_ids in batched(sorted(fields), READ_BATCH_SIZE, strict=False):
            for stream_id, stored in zip(stream_ids, self._redis.hmget(keys.DEFINITIONS, stream_ids), strict=True):
                if stored:
                    yield stream_id, Definitions.model_validate_json(stored)

    def has_override(self, stream_id: str) -> bool:
        return bool(self._redis.hexists(keys.DEFINITIONS, stream_id))

    def iter_history(self, stream_id: str | None = None, before_version: float = inf) -> Iterator[PastDefinitions]:
        """Yield the saved versions below `before_version`, newest first, fetching lazily in batches."""
        key, offset = keys.build_definitions_history_key(stream_id), 0
        while entries := self._redis.lrange(key, offset, offset + READ_BATCH_SIZE - 1):
            offset += len(entries)
            for past in map(PastDefinitions.model_validate_json, entries):
                if past.version < before_version:
                    before_version = past.version  # A concurrent save shifts entries into the next batch.
                    yield past
        if stream_id is None and offset < MAX_HISTORY_LENGTH and DEFAULT_DEFINITIONS.version < before_version:
            yield PastDefinitions(**dict(DEFAULT_DEFINITIONS))

    def put(self, lists: Lists, stream_id: str | None = None, if_version: set[int] | None = None) -> Definitions:
        """Save a new version. Raise StaleVersionError if `if_version` is given and lacks the active version."""

        def save_version(pipeline: RedisClient) -> Definitions:
            self.require_version(stream_id, if_version)
            version = int(pipeline.get(keys.DEFINITIONS_VERSION) or DEFAULT_DEFINITIONS.version) + 1
            saved = Definitions(**dict(lists) | {"version": version})
            history_key = keys.build_definitions_history_key(stream_id)
            pipeline.multi()
            pipeline.set(keys.DEFINITIONS_VERSION, version)
            pipeline.hset(keys.DEFINITIONS, stream_id or GLOBAL_FIELD, saved.model_dump_json())
            pipeline.lpush(history_key, PastDefinitions(**dict(saved), saved_at=get_utc_now()).model_dump_json())
            pipeline.ltrim(history_key, 0, MAX_HISTORY_LENGTH - 1)
            _emit_change(pipeline, stream_id, saved)
            return saved

        return self._redis.transaction(save_version, keys.DEFINITIONS, value_from_callable=True)

    def remove(self, stream_id: str, if_version: set[int] | None = None) -> None:
        """Delete the stream's override, so that it uses the global definitions."""

        def delete_override(pipeline: RedisClient) -> None:
            self.require_version(stream_id, if_version)
            if self.has_override(stream_id):
                pipeline.multi()
                pipeline.hdel(keys.DEFINITIONS, stream_id)
                _emit_change(pipeline, stream_id, self.get())

        self._redis.transaction(delete_override, keys.DEFINITIONS)

    def migrate_conditions(self, compile_lists: Callable[[Lists], Definitions]) -> None:
        """Add conditions to the definitions and history that were stored without them. Versions do not change.

        It is safe to interrupt, and to run in several processes at once.
        """

        def add_conditions[Stored: Definitions](stored: Stored) -> str:
            compiled = stored if stored.conditions else compile_lists(stored)
            update = {"conditions": compiled.conditions, "warnings": compiled.warnings}
            return stored.model_copy(update=update).model_dump_json()

        def migrate_active(pipeline: RedisClient) -> None:
            stored_by_field = pipeline.hgetall(keys.DEFINITIONS)
            pipeline.multi()
            for field, stored in stored_by_field.items():
                pipeline.hset(keys.DEFINITIONS, field, add_conditions(Definitions.model_validate_json(stored)))

        def migrate_history(key: bytes, pipeline: RedisClient) -> None:
            history = pipeline.lrange(key, 0, -1)
            pipeline.multi()
            for index, past in enumerate(history):
                pipeline.lset(key, index, add_conditions(PastDefinitions.model_validate_json(past)))

        if self._redis.exists(keys.CONDITIONS_MIGRATED):
            return
        self._redis.transaction(migrate_active, keys.DEFINITIONS)
        for key in self._redis.scan_iter(keys.build_definitions_history_key("*"), count=10_000):
            self._redis.transaction(partial(migrate_history, key), key)
        self._redis.set(keys.CONDITIONS_MIGRATED, 1)

    def require_version(self, stream_id: str | None, versions: set[int] | None) -> None:
        if versions is not None and (version := self.get(stream_id).version) not in versions:
            raise StaleVersionError(f"the definitions have changed, and are at version {version} now: read them again")


def _emit_change(pipeline: RedisClient, stream_id: str | None, definitions: Definitions) -> None:
    event = {"type": "definitions.changed", "stream_id": stream_id or "", "definitions": definitions.model_dump_json()}
    pipeline.hincrby(keys.REVISIONS, "definitions")
    pipeline.xadd(keys.EVENTS, event, maxlen=MAX_EVENTS)
