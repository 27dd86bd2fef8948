from dataclasses import replace

import pytest

from schemas.errors import InputError
from schemas.reviews import Frame, Verdict, Window
from schemas.storage import LeaseLostError, review_queue
from schemas.storage.worker_registry import WorkerStatus
from tests.support.fakes import ScriptedVlm
from workers.runtime.review import queue_policy, vlm_monitor
from workers.runtime.review.vlm_monitor import VlmHealthMonitor


@pytest.fixture
def lease(store):
    store.workers.send_heartbeat(WorkerStatus(id="worker", role="watch"))
    return store.leases.claim_streams("worker", ["door"])[0]


def create_window(window_id, suspicious=True):
    frames = [Frame(t=0, jpeg=b"\xff\xd8", embedding=b"\0\0")]
    return Window(
        id=window_id, stream_id="door", suspicious=suspicious, frames=frames, questions={"fall": None}, normal=[]
    )


def test_suspicious_windows_precede_patrols_which_alternate_between_cameras_and_uploads(store, lease):
    for name in ("a", "b"):
        store.reviews.submit_window(lease, create_window(f"upload patrol {name}", False), live=False)
        store.reviews.submit_window(lease, create_window(f"camera patrol {name}", False), live=True)
    store.reviews.submit_window(lease, create_window("upload"), live=False)
    store.reviews.submit_window(lease, create_window("camera"), live=True)
    order, last = [], None
    while job := store.reviews.claim_job(queue_policy.list_queues_to_serve(last, tasks_running=False)):
        order.append(job.window_id)
        last = job.queue
    patrols = ["upload patrol a", "camera patrol a", "upload patrol b", "camera patrol b"]
    assert order == ["camera", "upload", *patrols]


def test_patrols_wait_while_a_task_needs_the_model(store, lease):
    store.reviews.submit_window(lease, create_window("patrol", False), live=True)
    assert store.reviews.claim_job(queue_policy.list_queues_to_serve(None, tasks_running=True)) is None


@pytest.mark.parametrize("live", [True, False])
def test_a_finished_job_leaves_only_its_verdict(store, lease, live):
    store.reviews.submit_window(lease, create_window("w"), live)
    job = store.reviews.claim_job()
    assert store.reviews.load_window(job) == create_window("w")
    store.reviews.finish_job(job, verdict := Verdict(window_id="w", stream_id="door"))
    assert (sum(store.reviews.get_depths().values()), store.media.list_names("windows/door")) == (0, [])
    unacknowledged = store.reviews.read_verdicts("worker")
    assert list(unacknowledged.values()) == [verdict]
    store.reviews.acknowledge_verdicts("worker", unacknowledged)
    assert store.reviews.read_verdicts("worker") == {}


def test_repeatedly_abandoned_job_is_skipped(store, lease, monkeypatch):
    store.reviews.submit_window(lease, create_window("w"), live=False)
    first = store.reviews.claim_job()
    store.reviews.renew_claims([first])
    assert store.reviews.claim_job() is None
    monkeypatch.setattr(review_queue, "ABANDONED_AFTER_S", 0)
    reasons = [
        queue_policy.get_skip_reason(job, None) for job in (first, *(store.reviews.claim_job() for _ in range(3)))
    ]
    assert [reason and reason.counter for reason in reasons] == [None, None, None, "reviews_set_aside"]


def test_stale_work_is_dropped_for_a_camera_and_never_for_an_upload(store, lease):
    for live in (True, False):
        store.reviews.submit_window(lease, create_window("w"), live)
    camera, upload = (replace(store.reviews.claim_job(), waited_s=3600) for _ in range(2))
    assert queue_policy.get_skip_reason(camera, None).counter == "reviews_stale"
    assert queue_policy.get_skip_reason(upload, None) is None


def test_a_worker_that_lost_its_lease_cannot_submit(store, lease):
    store.leases.revoke_lease("door")
    with pytest.raises(LeaseLostError):
        store.reviews.submit_window(lease, create_window("w"), live=False)
    assert (store.reviews.claim_job(), store.media.list_names("windows/door")) == (None, [])


def test_failing_worker_defers_to_a_healthy_one_and_delays_skipping_uploads():
    assert queue_policy.list_queues_to_skip(3600, has_healthy_peer=True) == []
    assert "upload" not in queue_policy.list_queues_to_skip(1, has_healthy_peer=False)
    assert set(queue_policy.list_queues_to_skip(3600, has_healthy_peer=False)) == set(review_queue.REVIEW_QUEUES)


def test_vlm_is_healthy_only_while_it_responds():
    vlm, now = ScriptedVlm(), [0.0]
    monitor = VlmHealthMonitor(lambda: vlm, lambda: now[0])
    assert not monitor.is_healthy
    monitor.probe_if_due()
    monitor.probe_if_due()
    assert (monitor.is_healthy, vlm.calls) == (True, 1)
    vlm.fault = "down"
    monitor.record_result(succeeded=False)
    monitor.probe_if_due()
    assert (monitor.is_healthy, monitor.problem) == (False, "the model did not answer")
    vlm.fault, now[0] = None, vlm_monitor.PROBE_RETRY_S
    assert monitor.get_outage_s() == vlm_monitor.PROBE_RETRY_S
    monitor.probe_if_due()
    assert (monitor.is_healthy, monitor.get_outage_s()) == (True, 0)


def test_vlm_load_failure_is_reported_without_crashing():
    def load_vlm():
        raise InputError("no such model")

    monitor = VlmHealthMonitor(load_vlm)
    monitor.probe_if_due()
    assert (monitor.is_healthy, monitor.problem) == (False, "no such model")
