"""Worker heartbeats, which carry each worker's status and metrics."""

from typing import Literal

from pydantic import Field

from schemas.base import Model
from schemas.storage import keys
from schemas.storage.connection import RedisClient

HEARTBEAT_TTL_S = 6.0
"""A worker that sends no heartbeat for this long counts as dead."""

WorkerRole = Literal["watch", "review"]


class WorkerStatus(Model):
    id: str
    role: WorkerRole
    ready: bool = Field(default=False, description="Its models are loaded, and have completed an inference.")
    model: str | None = None
    capacity: int = Field(default=0, description="Watch: its weight in camera assignment. Review: concurrent windows.")
    problems: list[str] = Field(default=[], description="Messages that tell an operator what is degraded.")
    counters: dict[str, float] = Field(default={}, description="Totals since the worker started, by metric name.")
    gauges: dict[str, float] = Field(default={}, description="Current values, by metric name.")


class WorkerRegistry:
    def __init__(self, redis: RedisClient) -> None:
        self._redis = redis

    def send_heartbeat(self, status: WorkerStatus) -> None:
        pipeline = self._redis.pipeline()
        pipeline.set(keys.HEARTBEAT_PREFIX + status.id, status.model_dump_json(), px=int(HEARTBEAT_TTL_S * 1000))
        pipeline.sadd(keys.WORKERS, status.id).execute()

    def deregister_worker(self, worker_id: str) -> None:
        self._redis.pipeline().delete(keys.HEARTBEAT_PREFIX + worker_id).srem(keys.WORKERS, worker_id).execute()

    def list_alive(self, role: WorkerRole | None = None) -> list[WorkerStatus]:
        ids = sorted(member.decode() for member in self._redis.smembers(keys.WORKERS))
        heartbeats = self._redis.mget([keys.HEARTBEAT_PREFIX + worker_id for worker_id in ids]) if ids else []
        if dead_ids := [worker_id for worker_id, heartbeat in zip(ids, heartbeats, strict=True) if heartbeat is None]:
            self._redis.srem(keys.WORKERS, *dead_ids)
        statuses = map(WorkerStatus.model_validate_json, filter(None, heartbeats))
        return [status for status in statuses if role in (None, status.role)]
