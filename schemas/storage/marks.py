"""Mark storage. A mark has its own copy of the embeddings, so the retention of its incident does not affect it."""

from schemas.limits import MAX_MARKS
from schemas.marks import Mark
from schemas.storage import keys
from schemas.storage.connection import RedisClient
from schemas.streams import StreamConfig

UPLOADS_SCOPE = "uploads"


def get_mark_scope(stream: StreamConfig) -> str:
    """A camera has its own marks. Uploads share theirs, so that a mark applies to later uploads of the same scene."""
    return stream.id if stream.kind == "camera" else UPLOADS_SCOPE


class MarkRepository:
    def __init__(self, redis: RedisClient) -> None:
        self._redis = redis

    def put_mark(self, scope: str, mark: Mark) -> None:
        """Add or replace the mark of an incident, and delete the oldest marks in excess of `MAX_MARKS`."""
        pipeline = self._redis.pipeline().hset(keys.MARKS_PREFIX + scope, mark.incident_id, mark.model_dump_json())
        self._increment_revision(pipeline.hdel(keys.MARK_EMBEDDINGS_PREFIX + scope, mark.incident_id), scope).execute()
        self.delete_marks(scope, [old.incident_id for old in self.list_marks(scope)[MAX_MARKS:]])

    def resolve_mark(self, scope: str, pending: Mark, embeddings: bytes = b"", reason: str | None = None) -> None:
        """Activate `pending`, or deactivate it for `reason`. Do nothing if it has been replaced or deleted."""
        mark = pending.model_copy(update={"state": "inactive" if reason else "active", "reason": reason})

        def compare_and_set(pipeline: RedisClient) -> None:
            if self.get_mark(scope, mark.incident_id) == pending:
                pipeline.multi()
                pipeline.hset(keys.MARKS_PREFIX + scope, mark.incident_id, mark.model_dump_json())
                pipeline.hset(keys.MARK_EMBEDDINGS_PREFIX + scope, mark.incident_id, embeddings)
                self._increment_revision(pipeline, scope)

        self._redis.transaction(compare_and_set, keys.MARKS_PREFIX + scope)

    def delete_marks(self, scope: str, incident_ids: list[str]) -> None:
        if incident_ids:
            pipeline = self._redis.pipeline().hdel(keys.MARKS_PREFIX + scope, *incident_ids)
            self._increment_revision(pipeline.hdel(keys.MARK_EMBEDDINGS_PREFIX + scope, *incident_ids), scope).execute()

    def delete_stream_marks(self, stream_id: str) -> None:
        for scope in (stream_id, UPLOADS_SCOPE):
            marks = self.list_marks(scope)
            self.delete_marks(scope, [mark.incident_id for mark in marks if mark.stream_id == stream_id])
        self._redis.hdel(keys.MARK_REVISIONS, stream_id)

    def get_mark(self, scope: str, incident_id: str) -> Mark | None:
        stored = self._redis.hget(keys.MARKS_PREFIX + scope, incident_id)
        return Mark.model_validate_json(stored) if stored else None

    def list_marks(self, scope: str) -> list[Mark]:
        """Return the marks, newest first."""
        marks = map(Mark.model_validate_json, self._redis.hvals(keys.MARKS_PREFIX + scope))
        return sorted(marks, key=lambda mark: mark.created_at, reverse=True)

    def load_active(self, scope: str) -> list[tuple[Mark, bytes]]:
        """Return each active mark with its serialized embeddings."""
        pipeline = self._redis.pipeline().hgetall(keys.MARKS_PREFIX + scope)
        marks, embeddings = pipeline.hgetall(keys.MARK_EMBEDDINGS_PREFIX + scope).execute()
        return [(Mark.model_validate_json(marks[key]), data) for key, data in sorted(embeddings.items()) if data]

    def get_revisions(self) -> dict[str, int]:
        """Return the change counter of each scope that has had a mark."""
        return {scope.decode(): int(count) for scope, count in self._redis.hgetall(keys.MARK_REVISIONS).items()}

    def _increment_revision(self, pipeline: RedisClient, scope: str) -> RedisClient:
        return pipeline.hincrby(keys.MARK_REVISIONS, scope).hincrby(keys.REVISIONS, "marks")
