"""Storage of edited and generated graphs, and each class's history. Library and profile graphs are not stored here."""

from collections.abc import Callable
from datetime import datetime
from itertools import accumulate

from pydantic import Field

from schemas.base import Model
from schemas.definitions import normalize_phrase
from schemas.graphs import Graph
from schemas.storage import keys
from schemas.storage.connection import RedisClient
from schemas.storage.definitions import MAX_HISTORY_LENGTH
from schemas.streams import get_utc_now

MAX_HISTORY_BYTES = 8 * 2**20
"""For each class. A graph can be as large as a request body."""


class PastGraph(Model):
    version: int
    saved_at: datetime | None = Field(description="Null for a graph that was in use without having been saved here.")
    graph: Graph | None = Field(description="Null for a reset.")


class GraphRepository:
    def __init__(self, redis: RedisClient) -> None:
        self._redis = redis

    def list_all(self) -> list[Graph]:
        return [Graph.model_validate_json(graph) for _, graph in sorted(self._redis.hgetall(keys.GRAPHS).items())]

    def get(self, label: str) -> Graph | None:
        graph = self._redis.hget(keys.GRAPHS, normalize_phrase(label))
        return Graph.model_validate_json(graph) if graph else None

    def get_history(self, label: str, active: Graph | None = None) -> list[PastGraph]:
        """Return the class's versions, newest first, including the stored graph and `active` if they are unrecorded."""
        entries = self._redis.lrange(keys.build_graph_history_key(normalize_phrase(label)), 0, -1)
        history = [PastGraph.model_validate_json(entry) for entry in entries]
        stored = self.get(label)
        if stored and all(past.graph != stored for past in history):
            history.insert(0, _create_next_version(history, stored, None))
        if active and not (history and history[0].graph == active):
            history.insert(0, _create_next_version(history, active, None))
        return history

    def get_edit_revision(self) -> int:
        """Return a counter of the edits and resets of all classes."""
        newest = self._redis.zrange(keys.GRAPH_EDIT_REVISIONS, -1, -1, withscores=True)
        return int(newest[0][1]) if newest else 0

    def get_labels_edited_after(self, edit_revision: int) -> set[str]:
        """Return the normalized labels of the classes that were edited or reset after `edit_revision`."""
        return {
            label.decode() for label in self._redis.zrangebyscore(keys.GRAPH_EDIT_REVISIONS, edit_revision + 1, "+inf")
        }

    def update(self, label: str, transform: Callable[[], tuple[Graph | None, Graph | None]]) -> None:
        """Edit or reset a class. `transform` returns its active graph and the replacement, which is None for a reset.

        It is called again after a concurrent change, and can raise to cancel the write.
        """
        field = normalize_phrase(label)

        def save_version(pipeline: RedisClient) -> None:
            active, graph = transform()
            history = self.get_history(label, active)
            history.insert(0, _create_next_version(history, graph, get_utc_now()))
            history_key, edit_revision = keys.build_graph_history_key(field), self.get_edit_revision() + 1
            pipeline.multi()
            if graph:
                pipeline.hset(keys.GRAPHS, field, graph.model_dump_json())
            else:
                pipeline.hdel(keys.GRAPHS, field)
            pipeline.delete(history_key)
            pipeline.rpush(history_key, *_serialize_history(history))
            pipeline.zadd(keys.GRAPH_EDIT_REVISIONS, {field: edit_revision})
            pipeline.hincrby(keys.REVISIONS, "graphs")
            pipeline.hincrby(keys.REVISIONS, "profile")  # The profile's graph for this class no longer applies.

        self._redis.transaction(save_version, keys.GRAPHS, keys.GRAPH_EDIT_REVISIONS, keys.ACTIVE_PROFILE)

    def put_if_absent(self, graph: Graph) -> None:
        """Store a generated graph unless its class has one, so that a concurrent edit is not overwritten."""
        pipeline = self._redis.pipeline().hsetnx(keys.GRAPHS, normalize_phrase(graph.label), graph.model_dump_json())
        pipeline.hincrby(keys.REVISIONS, "graphs").execute()


def _serialize_history(history: list[PastGraph]) -> list[bytes]:
    """Serialize the newest versions that fit both limits."""
    entries = [past.model_dump_json().encode() for past in history[:MAX_HISTORY_LENGTH]]
    return entries[: max(sum(total <= MAX_HISTORY_BYTES for total in accumulate(map(len, entries))), 1)]


def _create_next_version(history: list[PastGraph], graph: Graph | None, saved_at: datetime | None) -> PastGraph:
    return PastGraph(version=history[0].version + 1 if history else 1, saved_at=saved_at, graph=graph)
