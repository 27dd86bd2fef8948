"""Runs queued tasks on a worker, and stores their progress and results."""

import logging
import threading
from collections.abc import Callable

from pydantic import BaseModel
from redis import RedisError

from schemas.background import start_loop
from schemas.errors import InputError
from schemas.storage import task_queue
from schemas.storage.errors import DiskFullError, UnavailableError
from schemas.storage.task_queue import TaskQueue
from schemas.tasks import Task, TaskProgressCallback, TaskQueueName, TaskRequest

log = logging.getLogger(__name__)

MAX_ATTEMPTS = 3
type TaskHandler = Callable[[TaskRequest, TaskProgressCallback], BaseModel]


def run_next_task(tasks: TaskQueue, queue: TaskQueueName, handler: TaskHandler, block_s: float = 1.0) -> bool:
    """Run one abandoned or new task. Return False if none was claimed within `block_s`."""
    entry = tasks.claim_entry(queue, block_s)
    if entry is None:
        return False
    task = tasks.get(entry.fields["id"].decode())
    if task and entry.attempts > MAX_ATTEMPTS:
        tasks.update(task, state="failed", error=f"the task crashed a worker {MAX_ATTEMPTS} times, and is not retried")
    elif task and task.state in ("queued", "running"):
        finished = threading.Event()
        start_loop("task-renewal", lambda: tasks.renew_claim(entry), finished, task_queue.ABANDONED_AFTER_S / 5)
        try:
            _run_handler(tasks, task, handler)
        finally:
            finished.set()
    tasks.complete_entry(entry)
    return True


def _run_handler(tasks: TaskQueue, task: Task, handler: TaskHandler) -> None:
    def report_progress(fraction: float, step: str) -> None:
        tasks.update(task, state="running", progress=min(max(fraction, 0.0), 1.0), step=step)

    report_progress(0.0, "")
    try:
        result = handler(task.request, report_progress)
    except InputError as error:
        tasks.update(task, state="refused", error=str(error))
    except (DiskFullError, UnavailableError) as error:
        tasks.update(task, state="failed", error=str(error))
    except RedisError:
        raise  # The entry stays pending, and is reclaimed later.
    except Exception as error:
        log.exception("the %s task %s failed", task.request.kind, task.id)
        tasks.update(task, state="failed", error=f"the worker failed with {type(error).__name__}: see its log")
    else:
        tasks.update(task, state="done", progress=1.0, result=result.model_dump(mode="json"))
