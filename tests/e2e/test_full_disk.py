"""A disk that fills up, and a shutdown while Redis cannot write."""

from datetime import UTC, datetime

import pytest

from tests.support.service import RED, Service
from tests.support.small_disk import NO_TMPFS_REASON, can_mount_tmpfs, read_spooled_ids, run_on_small_disk
from tests.support.waiting import wait_until

requires_tmpfs = pytest.mark.skipif(not can_mount_tmpfs(), reason=NO_TMPFS_REASON)


def start_camera(service, camera):
    service.set_definitions()
    stream = service.add_camera(camera.url)
    wait_until(lambda: service.get_scores(stream))
    return stream


@requires_tmpfs
def test_alerts_continue_on_a_nearly_full_disk_and_files_resume_when_space_is_freed(tmp_path, rtsp, videos):
    camera = rtsp.publish("door", videos.grey)
    with run_on_small_disk(tmp_path, 32) as service:
        service.fill_disk(free_bytes=6 * 2**20)
        stream = start_camera(service, camera)
        camera.play(videos.red)
        [incident] = wait_until(
            lambda: [record for record in service.get_incidents() if record["status"] == "confirmed"]
        )
        assert not incident["has_snapshot"]
        assert "nearly full" in service.get_degraded_text()
        assert service.api.post("/streams", files={"file": videos.event.read_bytes()}).status_code == 507

        service.free_disk()
        wait_until(lambda: service.api.get(f"/streams/{stream}/snapshot").status_code == 200)


@requires_tmpfs
def test_shutdown_on_a_full_disk_loses_no_incident_and_no_score(tmp_path, rtsp, videos):
    camera = rtsp.publish("door", videos.grey)
    with run_on_small_disk(tmp_path, 32) as service, service.subscribe_alerts() as alerts:
        stream = start_camera(service, camera)
        service.fill_disk()
        wait_until(lambda: service.fill_disk() or "Redis is not accepting writes" in service.log)
        response = service.api.get("/readyz")
        assert response.status_code == 503
        assert "disk is full" in response.text and "cannot be reached" not in response.text
        camera.play(videos.red)
        [incident_id] = wait_until(lambda: service.fill_disk() or read_spooled_ids(service.data_dir))
        shutdown_time = datetime.now(UTC)
        service.process.terminate()
        assert service.process.wait(60) == 0

        camera.play(videos.grey)
        service.free_disk()
        service.start()
        incident = alerts.wait_for_event("incident.closed", id=incident_id)["incident"]
        assert len(alerts.find_events("incident.opened", id=incident_id)) == 1
        assert service.get(f"/incidents/{incident_id}")["has_snapshot"]
        assert datetime.fromisoformat(incident["started_at"]) < shutdown_time
        history = service.get(f"/streams/{stream}/scores", to_s=incident["end_s"])
        assert history["scores"][-1]["t"] >= incident["alert_s"] and history["gaps"] == []
        assert read_spooled_ids(service.data_dir) == set()


def test_serve_logs_the_incidents_and_fails_if_they_cannot_be_spooled(tmp_path, rtsp, videos):
    (tmp_path / "data").mkdir()
    (tmp_path / "data" / "spool").write_text("a file in place of the directory")
    camera = rtsp.publish("door", videos.grey)
    with Service(tmp_path) as service:
        stream = start_camera(service, camera)
        assert "No disk space is reserved" in service.get_degraded_text()
        camera.play(videos.red)
        [incident] = wait_until(lambda: service.get_incidents(stream))
        service.store.redis.config_set("min-replicas-to-write", 1)  # Redis rejects the write of the incident's end.
        service.process.terminate()
        assert service.process.wait(60) == 1
    [line] = [line for line in service.log.splitlines() if "neither stored nor spooled" in line]
    assert incident["id"] in line and RED in line
    assert "the watch worker exited with status 1 during shutdown" in service.log
