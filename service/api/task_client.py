"""Runs tasks that need a model or a decoder on a worker."""

import json
from contextlib import suppress

import anyio
from fastapi import HTTPException
from pydantic import BaseModel
from redis import RedisError
from starlette.concurrency import run_in_threadpool

from schemas.storage import Store
from schemas.storage.worker_registry import WorkerRole
from schemas.tasks import TaskRequest

TASK_TIMEOUT_S: dict[WorkerRole, int] = {"watch": 120, "review": 600}
MIN_POLL_INTERVAL_S = 0.005
MAX_POLL_INTERVAL_S = 0.25


def require_worker(store: Store, role: WorkerRole) -> None:
    if not store.workers.list_alive(role):
        raise HTTPException(503, f"this request needs a {role} worker, and none is running")


async def run_task[Result: BaseModel](store: Store, request: TaskRequest, result_type: type[Result]) -> Result:
    """Submit `request` and poll for its result. Raise an `HTTPException` if the task fails or times out."""
    role: WorkerRole = "watch" if request.queue == "watch" else "review"
    await run_in_threadpool(require_worker, store, role)
    task_id = (await run_in_threadpool(store.tasks.submit_request, request, TASK_TIMEOUT_S[role])).id
    try:
        interval_s = MIN_POLL_INTERVAL_S
        while (task := await run_in_threadpool(store.tasks.get, task_id)) and task.state in ("queued", "running"):
            await anyio.sleep(interval_s := min(interval_s * 1.5, MAX_POLL_INTERVAL_S))
    finally:
        with suppress(RedisError):
            await run_in_threadpool(store.tasks.delete_task, task_id)
    if task is None:  # Its key has expired.
        raise HTTPException(504, f"no {role} worker finished the task within {TASK_TIMEOUT_S[role]} s")
    if task.state != "done":
        raise HTTPException(422 if task.state == "refused" else 503, task.error)
    return result_type.model_validate_json(json.dumps(task.result))
