"""The coordinator, on a real Redis and a fake clock."""

from concurrent.futures import Executor, Future
from queue import SimpleQueue

import numpy as np
import pytest

from schemas.definitions import Lists
from schemas.marks import Mark
from schemas.reviews import Verdict, Window
from schemas.storage.worker_registry import WorkerStatus
from schemas.streams import StreamConfig, get_utc_now
from tests.unit.workers.runtime.support import ENCODER, drain_queue, filter_by_type
from workers.detection.marks import EmbeddedMark
from workers.runtime.watch import commands
from workers.runtime.watch.config_cache import ConfigCache
from workers.runtime.watch.coordinator import OUTAGE_GRACE_PERIOD_S, REBALANCE_INTERVAL_S, Coordinator
from workers.runtime.watch.model_cache import BUILD_RETRY_S

URL = "rtsp://camera.invalid/"


class ManualExecutor(Executor):
    """Runs no build until `finish_builds` is called."""

    def __init__(self):
        self.builds = []

    def submit(self, function, *arguments):
        self.builds.append((future := Future(), function, arguments))
        return future

    def finish_builds(self):
        while self.builds:
            future, function, arguments = self.builds.pop()
            future.set_result(function(*arguments))


@pytest.fixture
def executor():
    return ManualExecutor()


@pytest.fixture
def coordinator(store, inbox, executor, heartbeat, clock):
    config = ConfigCache(store, ENCODER, executor, heartbeat, clock)
    config.refresh_entries()
    executor.finish_builds()
    config.wait_for_global_model()
    return Coordinator(store, config, True, inbox, SimpleQueue(), heartbeat, clock)


def register_worker(store, worker_id, role="watch", capacity=1):
    store.workers.send_heartbeat(WorkerStatus(id=worker_id, role=role, ready=True, capacity=capacity))


def run_step(coordinator, command_type=commands.SessionCommand):
    """Run one step that includes a rebalance, and return its commands of `command_type`."""
    register_worker(coordinator.store, coordinator.heartbeat.id)
    coordinator.clock.now += REBALANCE_INTERVAL_S
    coordinator.run_step()
    return filter_by_type(drain_queue(coordinator.shard_inbox), command_type)


def add_stream(store, stream_id="door", kind="camera"):
    store.streams.add(StreamConfig(id=stream_id, kind=kind, name=stream_id), URL if kind == "camera" else None)


def update_stream(store, source=None, **changes):
    store.streams.update("door", lambda config: config.model_copy(update=changes), source)


def test_start_command_carries_what_the_session_needs_from_storage(coordinator, store):
    add_stream(store)
    store.history.write_calibration("door", b"calibration")
    [start] = run_step(coordinator)
    assert (type(start), start.url, start.calibration) == (commands.StartCamera, URL, b"calibration")
    assert store.leases.is_held(start.lease)
    assert run_step(coordinator) == []


def test_configuration_changes_become_commands(coordinator, store):
    add_stream(store)
    [start] = run_step(coordinator)
    update_stream(store, source=URL + "new", source_version=2)
    reconfigure, reconnect = run_step(coordinator)
    assert (reconfigure.model is start.model, reconnect) == (True, commands.Reconnect(start.lease, URL + "new"))
    update_stream(store, paused=True)
    assert run_step(coordinator) == [commands.Pause(start.lease)]
    store.remove_stream("door")
    assert set(run_step(coordinator)) == {commands.Abandon(start.lease)}


def test_lost_lease_is_abandoned_before_the_stream_restarts(coordinator, store):
    add_stream(store)
    [start] = run_step(coordinator)
    store.leases.revoke_lease("door")
    abandon, restart = run_step(coordinator)
    assert (abandon, restart.lease != start.lease) == (commands.Abandon(start.lease), True)


def test_verdict_is_forwarded_once(coordinator, store):
    add_stream(store)
    [start] = run_step(coordinator)
    store.reviews.submit_window(start.lease, Window.model_construct(id="window", suspicious=True), live=True)
    verdict = Verdict(window_id="window", stream_id="door")
    store.reviews.finish_job(store.reviews.claim_job(), verdict)
    assert run_step(coordinator) == [commands.ApplyVerdict(start.lease, verdict)]
    assert run_step(coordinator) == []


def test_only_an_idle_camera_is_released_to_a_new_worker(coordinator, store):
    for stream_id in ("a", "b"):
        add_stream(store, stream_id)
    leases = {start.stream.id: start.lease for start in run_step(coordinator)}
    coordinator.busy_changes.put(commands.BusyChanged(leases["a"], True))
    register_worker(store, "other")
    assert run_step(coordinator) == [commands.Release(leases["b"])]


def test_third_upload_starts_when_another_has_been_read(coordinator, store):
    for stream_id in ("a", "b", "c"):
        add_stream(store, stream_id, "upload")
    starts = [start for _ in range(3) for start in run_step(coordinator)]
    assert [start.stream.id for start in starts] == ["a", "b"]
    coordinator.busy_changes.put(commands.BusyChanged(starts[0].lease, False))
    assert [start.stream.id for start in run_step(coordinator)] == ["c"]


def test_nothing_is_claimed_during_the_grace_period_after_an_outage(coordinator, store, heartbeat, clock):
    add_stream(store)
    heartbeat.last_outage_time = clock.now
    assert run_step(coordinator) == []
    clock.now += OUTAGE_GRACE_PERIOD_S
    assert len(run_step(coordinator, commands.StartCamera)) == 1


def test_patrol_quota_follows_review_capacity(coordinator, store):
    add_stream(store)
    assert run_step(coordinator, commands.SetReviewLoad) == [commands.SetReviewLoad(0, False)]
    register_worker(store, "reviewer", "review", capacity=3)
    assert run_step(coordinator, commands.SetReviewLoad)[0].max_patrols == 3


def test_setup_error_is_reported_and_delays_no_other_stream(coordinator, store, heartbeat, monkeypatch):
    add_stream(store)
    add_stream(store, "video", "upload")
    monkeypatch.setattr(store.history, "get_recent_scores", lambda stream_ids: {})
    assert [start.stream.id for start in run_step(coordinator)] == ["video"]
    assert "'door' could not be set up" in heartbeat.get_status().problems[0]
    run_step(coordinator)
    assert list(store.leases.get_all()) == ["video"]


def set_definitions(store, label, stream_id=None):
    store.definitions.put(Lists(abnormal=[label]), stream_id)


def get_labels(session_commands):
    return {command.stream.id: command.model.labels for command in session_commands}


def test_cameras_start_with_the_previous_model_and_uploads_wait_during_a_build(coordinator, store, executor):
    previous_labels = store.definitions.get().abnormal
    set_definitions(store, "a red screen")
    add_stream(store)
    add_stream(store, "video", "upload")
    assert get_labels(run_step(coordinator, commands.StartSession)) == {"door": previous_labels}
    update_stream(store, name="renamed")
    assert get_labels(run_step(coordinator)) == {"door": previous_labels}
    executor.finish_builds()
    assert get_labels(run_step(coordinator)) == {"door": ["a red screen"], "video": ["a red screen"]}


def test_camera_keeps_its_model_until_its_own_definitions_are_built(coordinator, store, executor):
    add_stream(store)
    [start] = run_step(coordinator)
    set_definitions(store, "a red screen", "door")
    assert run_step(coordinator)[0].model is start.model
    executor.finish_builds()
    assert get_labels(run_step(coordinator)) == {"door": ["a red screen"]}


def test_camera_with_own_definitions_never_starts_with_the_global_ones(coordinator, store, executor):
    set_definitions(store, "a red screen", "door")
    add_stream(store)
    add_stream(store, "yard")
    assert list(get_labels(run_step(coordinator))) == ["yard"]
    executor.finish_builds()
    assert get_labels(run_step(coordinator, commands.StartCamera)) == {"door": ["a red screen"]}


def test_edits_during_a_build_cause_one_more_build(coordinator, store, executor):
    add_stream(store)
    for colour in ("red", "green", "blue"):
        set_definitions(store, f"a {colour} screen")
        run_step(coordinator)
    for expected_label in ("a red screen", "a blue screen"):
        assert len(executor.builds) == 1
        executor.finish_builds()
        assert get_labels(run_step(coordinator)) == {"door": [expected_label]}
    assert executor.builds == []


def test_failed_build_is_reported_and_retried(coordinator, store, executor, heartbeat, clock):
    add_stream(store)
    set_definitions(store, "a red screen")
    run_step(coordinator)
    executor.builds.pop()[0].set_exception(RuntimeError("out of memory"))
    assert (run_step(coordinator), executor.builds) == ([], [])
    assert "definitions are not in use" in heartbeat.get_status().problems[0]
    clock.now += BUILD_RETRY_S
    run_step(coordinator)
    executor.finish_builds()
    assert (get_labels(run_step(coordinator)), heartbeat.get_status().problems) == ({"door": ["a red screen"]}, [])


def test_mark_reaches_only_its_camera_and_the_next_owner(coordinator, store):
    add_stream(store)
    add_stream(store, "yard")
    assert len(run_step(coordinator)) == 2
    mark = Mark(incident_id="one", stream_id="door", label="fall", true_label=None, created_at=get_utc_now())
    store.marks.put_mark("door", mark)
    embedded = EmbeddedMark("fall", None, np.ones((1, 2, 4), np.float32), np.ones((2, 4), np.float32))
    store.marks.resolve_mark("door", mark, embedded.to_bytes(ENCODER.name))
    [command] = run_step(coordinator, commands.SetMarks)
    assert (command.lease.stream_id, [each.label for each in command.marks]) == ("door", ["fall"])
    store.leases.revoke_lease("door")
    [restart] = run_step(coordinator, commands.StartCamera)
    assert restart.marks == command.marks
    store.marks.delete_marks("door", ["one"])
    assert run_step(coordinator, commands.SetMarks) == [commands.SetMarks(restart.lease, ())]
