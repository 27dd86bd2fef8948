"""An upload's rules, its reanalysis, and the deletion of a file that is not a video."""

import json

import pytest

from schemas.storage.streams import get_upload_file_name
from tests.support.service import Service
from tests.support.videos import draw_frame, write_frames

LEFT_ZONE = [[0, 0], [0.25, 0], [0.25, 1], [0, 1]]
RIGHT_ZONE = [[0.75, 0], [1, 0], [1, 1], [0.75, 1]]


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    with Service(tmp_path_factory.mktemp("upload-rules")) as service:
        service.set_definitions()
        yield service


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    """Red from 10 s to 14 s except in the right zone, and from 30 s to 34 s except in the left zone."""

    def draw_image(t):
        image = draw_frame("grey", t)
        for start_s, columns in [(10, slice(0, 110)), (30, slice(50, 160))]:
            if start_s <= t < start_s + 4:
                image[:, columns] = draw_frame("red", t)[:, columns]
        return image

    images = ((index / 4, draw_image(index / 4)) for index in range(40 * 4))
    return write_frames(tmp_path_factory.mktemp("sides") / "sides.mp4", images, fps=4)


def get_start_times(service, stream_id):
    service.wait_for_state(stream_id, "done")
    return [round(incident["start_s"], -1) for incident in service.get_incidents(stream_id)]


def set_zones(service, stream_id, zones):
    return service.api.patch(f"/streams/{stream_id}", json={"rules": {"zones": zones}})


def test_rules_in_the_form_apply_and_may_exceed_the_size_of_other_fields(service, video):
    rules = json.dumps({"zones": [RIGHT_ZONE]}) + " " * 10_000
    response = service.api.post("/streams", files={"file": video.read_bytes()}, data={"rules": rules})
    assert get_start_times(service, response.raise_for_status().json()["id"]) == [30]


@pytest.mark.parametrize("rules", ["{", '{"zones": [[[0, 0]]]}', '{"zone": []}'])
def test_invalid_rules_are_rejected_and_leave_no_file(service, video, rules):
    names = service.store.media.list_names("uploads")
    response = service.api.post("/streams", files={"file": video.read_bytes()}, data={"rules": rules})
    assert (response.status_code, response.json()["detail"][0]["loc"][1]) == (422, "rules")
    assert service.store.media.list_names("uploads") == names


def test_a_zone_set_during_the_analysis_applies_from_the_start(service, video):
    service.set_fault("encoder", "slow")
    stream_id = service.upload_video(video)
    service.wait_for_state(stream_id, "running")
    assert set_zones(service, stream_id, [RIGHT_ZONE]).json()["state"] == "queued"
    service.set_fault("encoder", None)
    assert get_start_times(service, stream_id) == [30]


def test_new_rules_reanalyse_a_finished_upload_and_retain_annotations(service, video):
    stream_id = service.upload_video(video)
    assert get_start_times(service, stream_id) == [10, 30]
    assert service.api.patch(f"/streams/{stream_id}", json={"name": "Yard", "rules": {}}).json()["state"] == "done"
    left_path = f"/incidents/{service.get_incidents(stream_id)[0]['id']}"
    service.api.post(f"{left_path}/feedback", json={"correct": True})
    service.api.patch(left_path, json={"acknowledged": True})

    with service.subscribe_alerts() as alerts:
        set_zones(service, stream_id, [LEFT_ZONE])
        alerts.wait_for_event("stream.done", stream_id)
    assert (get_start_times(service, stream_id), alerts.find_events("incident.opened")) == ([10], [])

    set_zones(service, stream_id, [RIGHT_ZONE])
    assert get_start_times(service, stream_id) == [10, 30]
    assert max(score["score"] for score in service.get_scores(stream_id, to_s=20)) < 0.5
    incident = service.get(left_path)
    assert all(incident[name] for name in ("feedback", "acknowledged", "has_snapshot", "has_clip"))


def test_an_acknowledged_incident_remains_when_new_rules_do_not_find_it(service, video):
    stream_id = service.upload_video(video)
    assert get_start_times(service, stream_id) == [10, 30]
    service.api.patch(f"/incidents/{service.get_incidents(stream_id)[0]['id']}", json={"acknowledged": True})
    set_zones(service, stream_id, [RIGHT_ZONE])
    assert get_start_times(service, stream_id) == [10, 30]
    assert service.get_incidents(stream_id)[0]["has_clip"]


def test_a_file_that_is_not_a_video_is_deleted_and_takes_no_rules(service, tmp_path):
    (tmp_path / "cameras.csv").write_text("url,password\nrtsp://127.0.0.1:9/door,secret\n")
    stream_id = service.upload_video(tmp_path / "cameras.csv")
    assert "not a video" in service.wait_for_state(stream_id, "failed")["error"]
    assert not service.store.media.has_file(get_upload_file_name(stream_id))
    assert set_zones(service, stream_id, [LEFT_ZONE]).status_code == 409
