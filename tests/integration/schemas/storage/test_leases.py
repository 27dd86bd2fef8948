import time

import pytest

from schemas.storage.worker_registry import WorkerStatus
from workers.runtime.heartbeat import Heartbeat


@pytest.fixture
def leases(store):
    for worker in ("a", "b"):
        store.workers.send_heartbeat(WorkerStatus(id=worker, role="watch", ready=True))
    return store.leases


def test_stream_of_a_live_worker_cannot_be_claimed(leases):
    assert [lease.stream_id for lease in leases.claim_streams("a", ["door"])] == ["door"]
    assert [lease.stream_id for lease in leases.claim_streams("b", ["door", "yard"])] == ["yard"]
    assert leases.get_live_owners() == {"door": "a", "yard": "b"}


def test_resumed_worker_does_not_regain_a_reassigned_lease(store, leases):
    [old] = leases.claim_streams("a", ["door"])
    store.workers.deregister_worker("a")
    assert leases.get_live_owners() == {}
    [new] = leases.claim_streams("b", ["door"])
    store.workers.send_heartbeat(WorkerStatus(id="a", role="watch"))
    leases.release_lease(old)
    assert (leases.is_held(old), leases.is_held(new)) == (False, True)


def test_worker_without_a_heartbeat_cannot_claim(leases):
    assert leases.claim_streams("nobody", ["door"]) == []


def test_crashes_are_counted_until_the_lease_is_released(store, leases):
    leases.claim_streams("a", ["video"])
    store.workers.deregister_worker("a")
    [lease] = leases.claim_streams("b", ["video"])
    assert leases.get_crash_counts() == {"video": 1}
    leases.release_lease(lease)
    assert (leases.get_crash_counts(), leases.get_all()) == ({}, {})


def test_worker_with_a_stalled_loop_stops_sending_heartbeats(store):
    heartbeat = Heartbeat(store.workers, "watch")
    heartbeat.liveness_deadline = time.monotonic() - 1
    heartbeat.send_status()
    assert store.workers.list_alive() == []
    heartbeat.liveness_deadline += 3600
    heartbeat.send_status()
    assert [worker.id for worker in store.workers.list_alive()] == [heartbeat.id]
