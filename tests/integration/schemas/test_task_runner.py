from unittest.mock import Mock

import pytest
from redis import RedisError

from schemas.definitions import Lists
from schemas.errors import InputError
from schemas.storage import task_queue
from schemas.storage.errors import UnavailableError
from schemas.storage.work_queue import WorkQueue
from schemas.task_runner import run_next_task
from schemas.tasks import ProseRequest
from tests.support.waiting import wait_until

REQUEST = ProseRequest(text="People walk here.")
RESULT = Lists(normal=["walking"])


def test_progress_and_result_are_stored(store):
    task = store.tasks.submit_request(REQUEST)

    def handle_request(request, report_progress):
        report_progress(0.5, "parsing")
        running = store.tasks.get(task.id)
        assert (request, running.state, running.progress, running.step) == (REQUEST, "running", 0.5, "parsing")
        return RESULT

    assert run_next_task(store.tasks, "review", handle_request)
    assert store.tasks.get(task.id).result == RESULT.model_dump()
    assert not store.tasks.has_pending(["review"])
    assert not run_next_task(store.tasks, "review", handle_request, block_s=0)


@pytest.mark.parametrize(
    ("error", "expected"),
    [
        (InputError("invalid text"), ("refused", "invalid text")),
        (UnavailableError("no VLM"), ("failed", "no VLM")),
        (KeyError("secret"), ("failed", "the worker failed with KeyError: see its log")),
    ],
)
def test_handler_exception_sets_the_state_and_a_safe_message(store, error, expected):
    task = store.tasks.submit_request(REQUEST)
    run_next_task(store.tasks, "review", Mock(side_effect=error))
    failed = store.tasks.get(task.id)
    assert (failed.state, failed.error) == expected


def test_redis_error_leaves_the_task_pending(store):
    store.tasks.submit_request(REQUEST)
    with pytest.raises(RedisError):
        run_next_task(store.tasks, "review", Mock(side_effect=RedisError()))
    assert store.tasks.has_pending(["review"])


def test_deleted_task_is_not_run(store):
    store.tasks.delete_task(store.tasks.submit_request(REQUEST).id)
    handler = Mock()
    assert run_next_task(store.tasks, "review", handler)
    assert not handler.called


def test_claim_is_renewed_while_the_handler_runs(store, monkeypatch):
    monkeypatch.setattr(task_queue, "ABANDONED_AFTER_S", 0.05)
    renew_claim = Mock(wraps=store.tasks.renew_claim)
    monkeypatch.setattr(store.tasks, "renew_claim", renew_claim)
    task = store.tasks.submit_request(REQUEST)
    run_next_task(store.tasks, "review", lambda *_: wait_until(lambda: renew_claim.call_count >= 3) and RESULT)
    assert store.tasks.get(task.id).state == "done"


def test_task_submitted_just_before_the_wait_is_claimed_without_delay(store, monkeypatch):
    wait_for_entry = WorkQueue.wait_for_entry

    def submit_then_wait(*arguments):
        store.tasks.submit_request(REQUEST)
        return wait_for_entry(*arguments)

    monkeypatch.setattr(WorkQueue, "wait_for_entry", submit_then_wait)
    assert run_next_task(store.tasks, "review", lambda *_: RESULT)
