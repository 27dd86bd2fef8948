"""Random faults against `watchword serve` and a second watch worker, while a user keeps writing.

The faults are kills, pauses, disconnects, a shutdown during a Redis outage, and a full disk with or without a shutdown.

pytest tests/e2e/test_chaos.py --faults 100 --chaos-seed 2 -s
"""

import random
import signal
import threading
import time
from collections import Counter
from contextlib import suppress
from functools import partial
from itertools import count, pairwise

import httpx
import psutil
import pytest
from redis import RedisError

from tests.support.service import GREY, RED, Service
from tests.support.small_disk import can_mount_tmpfs, read_spooled_ids, run_on_small_disk
from tests.support.videos import write_video
from tests.support.waiting import wait_until
from workers.runtime.heartbeat import get_worker_id_prefix

PROCESS_NAMES = ["watch", "review", "gateway", "redis-server", "workers.video.pool.process_main"]
FAULTS = [(action, process_name) for action in ("kill", "pause") for process_name in [*PROCESS_NAMES, "camera"]]
OUTAGE_FAULTS = [("shut down", "redis-server"), *([("fill", "disk")] if can_mount_tmpfs() else [])]


class SimulatedUser(threading.Thread):
    """Writes through the API in a loop, and records each write that the service acknowledged."""

    def __init__(self, service, video, definitions_stream):
        super().__init__(daemon=True)
        self.service = service
        self.video = video
        self.definitions_stream = definitions_stream
        self.stop = threading.Event()
        self.uploads = []
        self.definitions = {}
        self.feedback_ids = set()

    def run(self):
        for iteration in count():
            with suppress(httpx.HTTPError):
                [self.upload_video, self.set_definitions, self.send_feedback][iteration % 3](iteration)
            if self.stop.wait(0.7):
                return

    def upload_video(self, _):
        self.uploads.append(self.service.upload_video(self.video))

    def set_definitions(self, iteration):
        """Change only one stream, so that all other uploads use the same definitions."""
        saved = self.service.set_definitions([RED], [GREY, f"entry {iteration}"], stream=self.definitions_stream)
        self.definitions[saved["version"]] = saved["normal"]

    def send_feedback(self, _):
        for incident in self.service.get("/incidents", limit=2)["incidents"]:
            self.service.api.post(f"/incidents/{incident['id']}/feedback", json={"correct": True}).raise_for_status()
            self.feedback_ids.add(incident["id"])


def inject_fault(service, rtsp, rng, action, process_name, pause_s):
    targets = (
        [psutil.Process(rtsp.process.pid)]
        if process_name == "camera"
        else wait_until(lambda: service.find_processes(process_name), description=process_name)
    )
    process = targets[int(rng.random() * len(targets))]
    with suppress(psutil.NoSuchProcess):
        process.send_signal(signal.SIGKILL if action == "kill" else signal.SIGSTOP)
        time.sleep(pause_s if action == "pause" else 0)
        process.send_signal(signal.SIGCONT)
    if (action, process_name) == ("kill", "camera"):
        rtsp.kill()
        rtsp.start()


def has_ready_workers(service, expected_count):
    """Whether that many watch workers are running and ready. A killed worker's heartbeat does not count."""
    prefixes = tuple(get_worker_id_prefix(process.pid) for process in service.find_processes("watch"))
    workers = service.store.workers.list_alive("watch")
    return sum(worker.ready and worker.id.startswith(prefixes) for worker in workers) == expected_count


def wait_for_new_scores(service, cameras):
    for stream in cameras:
        service.wait_for_state(stream, "running")
        get_newest = partial(service.get_scores, stream, limit=1)
        [previous] = wait_until(get_newest, ignored_errors=httpx.HTTPError)
        wait_until(lambda: get_newest() != [previous], ignored_errors=httpx.HTTPError)  # noqa: B023


def stop_watch_workers(service):
    """Send SIGTERM to `serve` and the second worker, and wait until their watch workers have exited."""
    workers = service.find_processes("watch")
    running = [process for process in service.processes if process.poll() is None]
    for process in running:
        process.terminate()
    wait_until(lambda: not set(workers) & set(service.find_processes("watch")), description="the workers to exit")
    return running


def inject_outage(service, action, should_shut_down):
    """Keep Redis from writing until a camera has an incident. Return the ids of the incidents that were unsent."""
    if action == "fill":
        prolong_outage, end_outage = service.fill_disk, service.free_disk
    else:
        redis = wait_until(lambda: service.find_process("redis-server"))
        prolong_outage, end_outage = redis.suspend, redis.resume
    try:
        unsent_ids = wait_until(lambda: prolong_outage() or read_spooled_ids(service.data_dir), 90, "an incident")
        stopped = stop_watch_workers(service) if should_shut_down else []
        unsent_ids |= read_spooled_ids(service.data_dir)
    finally:
        with suppress(psutil.NoSuchProcess):
            end_outage()  # A resumed Redis executes the writes that it had received, which replay must not repeat.
    assert [process.wait(60) for process in stopped] == [0] * len(stopped)
    if should_shut_down:
        service.start()
    wait_until(lambda: not read_spooled_ids(service.data_dir), description="the unsent incidents to be stored")
    return unsent_ids


def summarize_incidents(incidents):
    return [(incident["label"], incident["start_s"], incident["end_s"], incident["status"]) for incident in incidents]


@pytest.mark.timeout(7200)
def test_no_acknowledged_write_is_lost_and_no_incident_is_duplicated(tmp_path, rtsp, videos, request):
    fault_count, rng = request.config.getoption("faults"), random.Random(request.config.getoption("chaos_seed"))
    is_long_run = fault_count > 20
    url = rtsp.publish("door", write_video(tmp_path / "loop.mp4", [("grey", 8), ("red", 3)])).url
    disk_size_mb = 128 + 6 * fault_count
    deployment = run_on_small_disk(tmp_path, disk_size_mb) if can_mount_tmpfs() else Service(tmp_path)
    with deployment as service, service.subscribe_alerts() as alerts:
        service.set_definitions()
        cameras = [service.add_camera(f"{url}?{index}") for index in range(2)]
        user = SimulatedUser(service, videos.event, service.upload_video(videos.ordinary))
        reference_stream = service.wait_for_state(service.upload_video(videos.event), "done")["id"]
        user.start()
        second_worker = service.spawn_process("worker", "watch")
        plan = [*OUTAGE_FAULTS[::-1], ("kill", "redis-server"), ("kill", "watch")]
        plan += [rng.choice(FAULTS + OUTAGE_FAULTS if is_long_run else FAULTS) for _ in range(fault_count - len(plan))]
        unsent_ids = set()
        for action, process_name in plan:
            if (action, process_name) in OUTAGE_FAULTS:
                wait_until(lambda: has_ready_workers(service, 2), 120, "two watch workers", ignored_errors=RedisError)
                wait_for_new_scores(service, cameras)
                should_shut_down = action == "shut down" or (is_long_run and rng.random() < 0.5)
                unsent_ids |= inject_outage(service, action, should_shut_down)
            else:
                pause_s = rng.choice([0.5, 1, 2, 9] if is_long_run else [0.5, 1])  # 9 s outlasts a lease.
                inject_fault(service, rtsp, rng, action, process_name, pause_s)
            time.sleep(rng.uniform(0.2, 4 if is_long_run else 1))
            second_worker = second_worker if second_worker.poll() is None else service.spawn_process("worker", "watch")
        wait_until(lambda: user.feedback_ids and user.uploads and user.definitions, description="a write of each kind")
        user.stop.set()
        user.join()

        for stream in user.uploads:
            assert service.wait_for_state(stream, "done", "failed", timeout_s=240)["error"] is None
            assert summarize_incidents(service.get_incidents(stream)) == summarize_incidents(
                service.get_incidents(reference_stream)
            )
        wait_for_new_scores(service, cameras)
        for stream in cameras:
            service.api.patch(f"/streams/{stream}", json={"paused": True}).raise_for_status()
        wait_until(lambda: all(incident["end_s"] is not None for incident in service.get_incidents()))
        for stream in cameras:
            assert all(
                earlier["end_s"] <= later["start_s"] for earlier, later in pairwise(service.get_incidents(stream))
            )

        history = {
            saved.version: saved.normal for saved in service.store.definitions.iter_history(user.definitions_stream)
        }
        assert user.definitions.items() <= history.items()
        incidents = {incident["id"]: incident for incident in service.get_incidents()}
        assert unsent_ids and unsent_ids <= incidents.keys()
        assert user.feedback_ids and all(incidents[incident_id]["feedback"] for incident_id in user.feedback_ids)
        wait_until(lambda: [event["id"] for event in alerts.events[-1:]] == [service.store.events.get_latest_id()])
        for kind in ("opened", "closed"):
            assert Counter(event["incident"]["id"] for event in alerts.find_events(f"incident.{kind}")) == Counter(
                list(incidents)
            )
        print(Counter(plan), f"{len(user.uploads)} uploads, {len(history)} definitions, {len(incidents)} incidents")
