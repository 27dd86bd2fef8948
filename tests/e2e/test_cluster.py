"""Several workers on one Redis: joining, dying, pausing, and uploads that crash them."""

import signal

import pytest

from schemas.storage import keys
from tests.support.service import Cluster
from tests.support.waiting import wait_until
from workers.runtime.watch.assignment import MAX_UPLOAD_CRASHES


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("cluster")) as cluster:
        cluster.set_definitions()
        yield cluster


def replace_watch_worker(cluster):
    """Deregister the dead worker, instead of waiting for its heartbeat to expire, and start another."""
    dead_process = cluster.watchers.pop()
    dead_process.wait(60)
    for worker in cluster.store.workers.list_alive("watch"):
        cluster.store.workers.deregister_worker(worker.id)
    cluster.watchers.append(cluster.spawn_process("worker", "watch"))


def summarize_incidents(incidents):
    return [[incident[name] for name in ("label", "start_s", "end_s", "status", "score")] for incident in incidents]


def test_an_interrupted_upload_finishes_with_the_same_incidents_once(cluster, videos):
    reference_stream = cluster.upload_video(videos.events)
    cluster.wait_for_state(reference_stream, "done")
    assert len(cluster.get_incidents(reference_stream)) == 3

    cluster.set_fault("encoder", "slow on red")
    with cluster.subscribe_alerts() as alerts:
        stream = cluster.upload_video(videos.events)
        alerts.wait_for_event("incident.opened", stream)
        cluster.watchers[0].kill()
        assert cluster.get(f"/streams/{stream}")["state"] != "done"
        cluster.set_fault("encoder", None)
        replace_watch_worker(cluster)
        alerts.wait_for_event("stream.done", stream)
    assert summarize_incidents(cluster.get_incidents(stream)) == summarize_incidents(
        cluster.get_incidents(reference_stream)
    )
    assert cluster.get_scores(stream) == cluster.get_scores(reference_stream)
    assert [len(alerts.find_events(f"incident.{kind}", stream)) for kind in ("opened", "closed")] == [3, 3]


def test_upload_that_crashes_workers_repeatedly_fails(cluster, videos):
    cluster.set_fault("encoder", "crash")
    stream = cluster.upload_video(videos.poison)
    cluster.watchers[0].wait(60)
    cluster.store.redis.hset(keys.CRASH_COUNTS, stream, MAX_UPLOAD_CRASHES - 2)  # As if it had crashed earlier workers.
    for _ in range(2):
        replace_watch_worker(cluster)
    assert "not retried" in cluster.wait_for_state(stream, "failed")["error"]
    cluster.wait_for_state(cluster.upload_video(videos.ordinary), "done")
    cluster.set_fault("encoder", None)


def test_cameras_move_to_a_worker_that_joins_and_away_from_one_that_freezes(cluster, rtsp, videos):
    [first_worker] = cluster.watchers
    camera = rtsp.publish("door", videos.grey)
    streams = {cluster.add_camera(f"{camera.url}?{index}") for index in range(2)}
    wait_until(lambda: cluster.get_owned_streams(first_worker) == streams)
    second_worker = cluster.spawn_process("worker", "watch")
    [moved_stream] = wait_until(lambda: cluster.get_owned_streams(second_worker))
    wait_until(lambda: all(len(cluster.get_scores(stream)) > 8 for stream in streams))

    with cluster.subscribe_alerts() as alerts:
        camera.play(videos.red)
        incident = alerts.wait_for_event("incident.opened", moved_stream)["incident"]
        second_worker.send_signal(signal.SIGSTOP)
        camera.play(videos.grey)
        wait_until(lambda: cluster.get_owned_streams(first_worker) == streams)
        closed = alerts.wait_for_event("incident.closed", id=incident["id"])["incident"]
        wait_until(lambda: cluster.get(f"/streams/{moved_stream}/scores")["gaps"])

        second_worker.send_signal(signal.SIGCONT)
        wait_until(lambda: cluster.get_owned_streams(second_worker), description="the second worker to rejoin")
        second_worker.terminate()
        assert second_worker.wait(60) == 0
        assert not cluster.get_owned_streams(second_worker)
    assert summarize_incidents(cluster.get_incidents(moved_stream)) == summarize_incidents([closed])

    cluster.set_fault("encoder", "slow")
    extra_streams = {cluster.add_camera(f"{camera.url}?{index}") for index in range(2, 4)}
    wait_until(lambda: "cannot keep up" in cluster.get_degraded_text())
    wait_until(lambda: all(cluster.get(f"/streams/{stream}")["dropped"] for stream in streams | extra_streams))
