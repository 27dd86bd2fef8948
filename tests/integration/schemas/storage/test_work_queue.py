"""The shared work queue, and its compatibility with entries stored in format 1."""

import pytest

from schemas.storage import review_queue, task_queue
from schemas.storage.leases import Lease
from schemas.storage.work_queue import WorkQueue


@pytest.fixture
def queue(store):
    return WorkQueue(store.redis, "group")


def test_entries_are_claimed_once_in_key_order_and_then_oldest_first(queue):
    for key, name in [("low", "c"), ("high", "a"), ("high", "b")]:
        queue.add_entry(key, {"name": name})
    entries = [queue.claim_entry(["missing", "high", "low"], 3600) for _ in range(3)]
    assert [entry.fields for entry in entries] == [{"name": b"a"}, {"name": b"b"}, {"name": b"c"}]
    assert queue.claim_entry(["high", "low"], 3600) is None


def test_renewal_prevents_reclaiming_and_does_not_count_as_an_attempt(store, queue):
    queue.add_entry("jobs", {"name": "a"})
    entry = queue.claim_entry(["jobs"], 3600)
    store.redis.xclaim("jobs", "group", "group", 0, [entry.id], idle=7_200_000, justid=True)
    queue.renew_claim("jobs", entry.id)
    assert queue.claim_entry(["jobs"], 3600) is None
    reclaimed = queue.claim_entry(["jobs"], 0)
    assert (reclaimed.id, entry.attempts, reclaimed.attempts) == (entry.id, 1, 2)


def test_completed_and_trimmed_entries_are_not_reclaimed(store, queue):
    for name in "abc":
        queue.add_entry("jobs", {"name": name})
    completed, trimmed = (queue.claim_entry(["jobs"], 3600) for _ in range(2))
    queue.complete_entry("jobs", completed.id, store.redis.pipeline())
    store.redis.xdel("jobs", trimmed.id)
    assert queue.claim_entry(["jobs"], 0).fields == {"name": b"c"}
    assert (store.redis.xlen("jobs"), store.redis.xpending("jobs", "group")["pending"]) == (1, 1)


def test_adding_trims_entries_older_than_the_max_age(store, queue):
    store.redis.xadd("jobs", {"name": "old"}, id="1-0")
    queue.add_entry("jobs", {"name": "new"}, max_age_s=60)
    assert [fields for _, fields in store.redis.xrange("jobs")] == [{b"name": b"new"}]


def test_stored_task_stream_without_a_consumer_group_is_claimed(store):
    store.redis.xadd("watchword:tasks:learn", {"id": "task"})
    assert store.tasks.claim_entry("learn", 0).fields == {"id": b"task"}


def test_stored_task_pending_under_a_worker_id_is_reclaimed(store, monkeypatch):
    key = "watchword:tasks:learn"
    store.redis.xadd(key, {"id": "task"})
    store.redis.xgroup_create(key, "workers", "0")
    store.redis.xreadgroup("workers", "review-host-1-abc", {key: ">"})
    assert store.tasks.claim_entry("learn", 0) is None
    monkeypatch.setattr(task_queue, "ABANDONED_AFTER_S", 0)
    entry = store.tasks.claim_entry("learn", 0)
    assert (entry.fields, entry.attempts) == ({"id": b"task"}, 2)


def test_stored_pending_review_is_reclaimed(store, monkeypatch):
    key = "watchword:reviews:upload"
    store.redis.xgroup_create(key, "review", "0", mkstream=True)
    store.redis.xadd(key, {"stream": "door", "token": "worker/1", "id": "w", "window": "windows/door/1-w.json"})
    store.redis.xreadgroup("review", "review", {key: ">"})
    monkeypatch.setattr(review_queue, "ABANDONED_AFTER_S", 0)
    job = store.reviews.claim_job()
    assert (job.queue, job.lease, job.window_id) == ("upload", Lease("door", "worker/1"), "w")
    assert (job.payload, job.attempts) == (b"windows/door/1-w.json", 2)
