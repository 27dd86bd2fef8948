"""A camera that requires a password, through `watchword serve`. The tests share it, and each leaves it running."""

import io
from contextlib import suppress
from datetime import UTC, datetime
from types import SimpleNamespace
from urllib.parse import quote

import av
import psutil
import pytest

from schemas.schedules import DAYS
from tests.support.rtsp import RtspServer
from tests.support.service import GREY, RED, Service
from tests.support.videos import get_nearest_colour
from tests.support.waiting import wait_until
from workers.images import decode_jpeg

PASSWORD = "pl@nted#S3cret+word!"
GREEN = "a green screen"


@pytest.fixture(scope="module")
def live(tmp_path_factory, videos):
    directory = tmp_path_factory.mktemp("cameras")
    with (
        RtspServer("viewer", PASSWORD) as rtsp,
        Service(directory, log_level="debug") as service,
        service.subscribe_alerts() as alerts,
    ):
        service.set_definitions()
        camera = rtsp.publish("door", videos.grey)
        stream = service.add_camera(camera.url, username="viewer", password=PASSWORD)
        alerts.wait_for_event("stream.online", stream)
        yield SimpleNamespace(service=service, rtsp=rtsp, camera=camera, stream=stream, alerts=alerts)


def get_latest_score(live):
    return wait_until(lambda: live.service.get_scores(live.stream, limit=1))[0]


def wait_for_stream_time(live, duration_s):
    target_s = get_latest_score(live)["t"] + duration_s
    wait_until(lambda: get_latest_score(live)["t"] >= target_s)


def test_a_class_is_scored_from_when_it_is_added_until_it_is_removed_with_no_gap(live):
    assert list(get_latest_score(live)["classes"]) == [RED]
    live.service.set_definitions([RED, GREEN])
    wait_until(lambda: GREEN in get_latest_score(live)["classes"])
    live.service.set_definitions([RED])
    wait_until(lambda: GREEN not in get_latest_score(live)["classes"])
    assert live.service.get(f"/streams/{live.stream}/scores")["gaps"] == []
    assert live.service.get(f"/streams/{live.stream}")["dropped"] == 0
    assert len(live.alerts.find_events("stream.online")) == 1


def test_object_detector_runs_only_while_a_rule_needs_it_and_trials_name_the_footage_without_detections(live):
    assert "watchword_detector_frames_total" not in live.service.api.get("/metrics").text
    live.service.set_definitions([RED, "a person"])
    wait_until(lambda: "watchword_detector_frames_total" in live.service.api.get("/metrics").text)
    live.service.set_definitions([RED])
    body = {"abnormal": ["a dog"], "streams": [live.stream]}
    [warning] = wait_until(lambda: live.service.api.post("/definitions/try", json=body).json()["warnings"])
    assert "has no object detections" in warning


def test_spare_capacity_patrols_the_camera(live):
    assert (
        wait_until(lambda: live.service.store.workers.list_alive("review")[0].counters.get("reviews_judged_total")) > 0
    )
    assert get_nearest_colour(decode_jpeg(live.service.api.get(f"/streams/{live.stream}/snapshot").content)) == "grey"
    assert live.service.get_incidents() == []


def test_an_event_alerts_and_is_confirmed_and_stops_alerting_once_it_is_defined_as_normal(live, videos):
    version = live.service.get("/definitions")["version"]
    live.camera.play(videos.red)
    incident = live.alerts.wait_for_event("incident.opened", live.stream)["incident"]
    assert (incident["label"], incident["definitions_version"], incident["has_snapshot"]) == (RED, version, True)
    assert live.alerts.wait_for_event("incident.updated", id=incident["id"], status="confirmed")["incident"][
        "explanation"
    ]

    live.service.set_definitions([GREEN], [GREY, RED])
    live.alerts.wait_for_event("incident.closed", id=incident["id"])
    wait_for_stream_time(live, 2)
    assert len(live.alerts.find_events("incident.opened")) == 1


def test_schedule_applies_at_once_and_suppresses_an_event_outside_it(live, videos):
    def set_rules(rules):
        live.service.api.patch(f"/streams/{live.stream}", json={"rules": rules}).raise_for_status()

    other_day = DAYS[(datetime.now(UTC).weekday() + 3) % 7]
    set_rules({"schedule": {"timezone": "UTC", "periods": [{"days": [other_day], "start": "01:00", "end": "02:00"}]}})
    live.service.set_definitions()
    wait_until(lambda: get_latest_score(live)["classes"].get(RED, 0) > 0.9)
    wait_for_stream_time(live, 1)
    live.camera.play(videos.grey)
    wait_until(lambda: get_latest_score(live)["score"] < 0.1)
    set_rules({"schedule": None})
    assert len(live.alerts.find_events("incident.opened")) == 1


def test_pausing_stops_the_camera_and_delivers_its_clip_and_resuming_starts_it_again(live):
    live.service.api.patch(f"/streams/{live.stream}", json={"paused": True}).raise_for_status()
    wait_until(lambda: not live.service.store.leases.get_all())
    incident = live.alerts.wait_for_event("incident.updated", has_clip=True)["incident"]
    with av.open(io.BytesIO(live.service.api.get(f"/incidents/{incident['id']}/clip").content)) as clip:
        colours = [get_nearest_colour(frame.to_ndarray(format="rgb24")) for frame in clip.decode(video=0)]
    assert (colours[0], "red" in colours) == ("grey", True)
    previous_score = get_latest_score(live)
    live.service.api.patch(f"/streams/{live.stream}", json={"paused": False}).raise_for_status()
    wait_until(lambda: get_latest_score(live) != previous_score)


def test_alerts_continue_while_the_vlm_is_down_and_the_outage_is_reported(live, videos):
    live.service.set_fault("vlm", "down")
    stream = live.service.upload_video(videos.event)
    assert live.alerts.wait_for_event("incident.closed", stream)["incident"]["status"] == "suspected"
    wait_until(lambda: "Review is down" in live.service.get_degraded_text())
    assert live.service.api.get("/readyz").status_code == 200
    live.service.set_fault("vlm", None)
    wait_until(lambda: "Review is down" not in live.service.get_degraded_text())
    live.service.wait_for_state(stream, "done")


def test_disconnected_camera_is_reported_and_reconnects(live):
    live.rtsp.kill()
    assert live.alerts.wait_for_event("stream.offline", live.stream)["stream"]["error"]
    live.rtsp.start()
    live.alerts.wait_for_event("stream.online", live.stream, count=2)


def test_wrong_password_is_reported_and_can_be_corrected(live):
    stream = live.service.add_camera(live.camera.url + "?x", username="viewer", password=PASSWORD + "wrong")
    assert "password" in live.service.wait_for_state(stream, "offline")["error"]
    live.service.api.patch(f"/streams/{stream}", json={"username": "viewer", "password": PASSWORD}).raise_for_status()
    live.service.wait_for_state(stream, "running")
    live.service.api.delete(f"/streams/{stream}").raise_for_status()
    wait_until(lambda: live.service.store.workers.list_alive("watch")[0].gauges["cameras"] == 1)


def test_the_password_is_in_no_log_reply_event_file_or_process_list(live):
    service = live.service
    probe = service.api.post("/streams/test", json={"url": live.rtsp.get_url("door", credentials=True)})
    assert probe.json()["ok"]
    paths = ["/streams", "/wall", "/incidents", "/incidents/export", "/metrics", "/status", "/readyz"]
    outputs = [service.log, probe.text, str(live.alerts.events), *(service.api.get(path).text for path in paths)]
    for process in service.get_descendants():
        with suppress(psutil.NoSuchProcess):
            outputs += [*process.cmdline(), *process.environ().values()]
    files_with_password = []
    for path in service.data_dir.rglob("*"):
        with suppress(FileNotFoundError):
            files_with_password += [path] if path.is_file() and b"S3cret" in path.read_bytes() else []
    assert "S3cret" in quote(PASSWORD, safe="") and not [text for text in outputs if "S3cret" in text]
    assert not files_with_password
    assert (service.data_dir / "redis").stat().st_mode & 0o077 == 0
