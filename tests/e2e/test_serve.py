"""How `watchword serve` starts, rejects invalid settings, and shuts down."""

import signal
import socket

import httpx
import psutil
import pytest

from tests.support.service import Service
from tests.support.videos import write_video
from tests.support.waiting import wait_until


def have_all_exited(processes):
    def is_alive(process):
        try:
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    return not any(map(is_alive, processes))


def test_serve_restarts_crashed_children_and_leaves_no_orphans(tmp_path):
    (tmp_path / "workers.py").write_text("raise SystemExit('the working directory shadowed a package')")
    with Service(tmp_path, "--demo") as service:
        assert f"Open {service.url}/" in service.log and service.token not in service.log
        [demo] = service.get("/streams")["streams"]
        service.wait_for_state(demo["id"], "running")
        version = service.set_definitions()["version"]

        assert service.spawn_process("serve", port=0).wait(60) == 2
        assert "is running on" in service.log

        for name in ("redis-server", "gateway"):
            service.find_process(name).kill()
        assert wait_until(lambda: service.get("/definitions"), ignored_errors=httpx.HTTPError)["version"] == version

        processes = service.get_descendants()
        service.process.kill()
        wait_until(lambda: have_all_exited(processes), description="the orphans to exit")

        service.start()
        assert [stream["id"] for stream in service.get("/streams")["streams"]] == [demo["id"]]
        processes = service.get_descendants()
        service.process.send_signal(signal.SIGINT)
        assert service.process.wait(60) == 0
        wait_until(lambda: have_all_exited(processes), description="the child processes to exit")
        assert "Traceback" not in service.log


@pytest.mark.parametrize(
    ("variables", "cause"),
    [({"precision": "high"}, "WATCHWORD_PRECISION"), ({"redis_url": "localhost:6379"}, "--redis-url"), ({}, "in use")],
)
def test_startup_error_names_its_cause(tmp_path, variables, cause):
    service = Service(tmp_path, **variables)
    with socket.create_server(("127.0.0.1", service.port)):
        assert service.spawn_process("serve").wait(60) == 2
    assert cause in service.log and "Traceback" not in service.log


def test_watch_workers_share_an_inference_process_and_outlive_its_crash(tmp_path):
    with Service(tmp_path, "--watch-workers", "2") as service:
        service.set_definitions()
        workers = service.find_processes("watch")
        assert len(workers) == 2
        service.find_process("inference").kill()
        stream_id = service.upload_video(write_video(tmp_path / "red.mp4", [("grey", 2), ("red", 3)]))
        service.wait_for_state(stream_id, "done")
        assert [incident["label"] for incident in service.get_incidents(stream_id)] == ["a red screen"]
        assert service.find_processes("watch") == workers
