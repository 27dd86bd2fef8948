"""Task records, and the queues that carry their ids from gateways to workers."""

from collections.abc import Iterable

from schemas.storage import keys
from schemas.storage.connection import RedisClient
from schemas.storage.event_log import START_ID
from schemas.storage.work_queue import ClaimedEntry, WorkQueue
from schemas.streams import generate_id, get_utc_now
from schemas.tasks import Task, TaskQueueName, TaskRequest

CONSUMER_GROUP = "workers"
ABANDONED_AFTER_S = 15.0


class TaskQueue:
    def __init__(self, redis: RedisClient) -> None:
        self._redis = redis
        self._queue = WorkQueue(redis, CONSUMER_GROUP)

    def submit_request(self, request: TaskRequest, ttl_s: int | None = 3600) -> Task:
        """Queue a task whose record expires after `ttl_s`, or never if that is None."""
        task = Task(id=generate_id(), request=request, created_at=get_utc_now())
        pipeline = self._redis.pipeline().set(keys.build_task_key(task.id), task.model_dump_json(), ex=ttl_s)
        self._queue.add_entry(keys.build_task_queue_key(request.queue), {"id": task.id}, pipeline=pipeline)
        pipeline.execute()
        return task

    def get(self, task_id: str) -> Task | None:
        task = self._redis.get(keys.build_task_key(task_id))
        return Task.model_validate_json(task) if task else None

    def update(self, task: Task, **changes: object) -> None:
        """Store `task` with `changes` applied, unless its record has expired or been deleted."""
        updated = task.model_copy(update=changes)
        self._redis.set(keys.build_task_key(task.id), updated.model_dump_json(), xx=True, keepttl=True)

    def delete_task(self, task_id: str) -> None:
        """Delete the task and its result. If it is still queued, no worker will run it."""
        self._redis.delete(keys.build_task_key(task_id))

    def has_pending(self, queues: Iterable[TaskQueueName]) -> bool:
        """Return whether any of `queues` has a queued or running task."""
        return any(self._redis.xlen(keys.build_task_queue_key(queue)) for queue in queues)

    def claim_entry(self, queue: TaskQueueName, block_s: float) -> ClaimedEntry | None:
        """Claim an entry, whose `id` field names a task, waiting up to `block_s` for one."""
        key = keys.build_task_queue_key(queue)
        # Read before the claim, so that an entry added between the claim and the wait still ends the wait.
        latest = self._redis.xrevrange(key, count=1)
        entry = self._queue.claim_entry([key], ABANDONED_AFTER_S)
        if entry is None and self._queue.wait_for_entry([key], block_s, latest[0][0] if latest else START_ID):
            return self._queue.claim_entry([key], ABANDONED_AFTER_S)
        return entry

    def renew_claim(self, entry: ClaimedEntry) -> None:
        self._queue.renew_claim(entry.key, entry.id)

    def complete_entry(self, entry: ClaimedEntry) -> None:
        self._queue.complete_entry(entry.key, entry.id, self._redis.pipeline())
