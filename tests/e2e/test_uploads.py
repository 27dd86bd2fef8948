"""An upload through `watchword serve`, and the worker tasks that use its stored data."""

import io
import json

import av
import pytest

from tests.support.service import GREY, RED, Service
from tests.support.videos import get_nearest_colour, write_object_video
from tests.support.waiting import wait_until
from workers.images import decode_jpeg


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    with Service(tmp_path_factory.mktemp("uploads")) as service:
        service.set_definitions()
        yield service


@pytest.fixture(scope="module")
def finished_upload(service, videos):
    with service.subscribe_alerts() as alerts:
        stream = service.upload_video(videos.event)
        alerts.wait_for_event("stream.done", stream)
    return stream, [event for event in alerts.events if event.get("stream_id") == stream]


def test_an_event_opens_one_incident_which_review_confirms_before_the_upload_is_done(service, finished_upload):
    stream, events = finished_upload
    [incident] = service.get_incidents(stream)
    assert (incident["label"], incident["status"]) == (RED, "confirmed")
    assert (incident["start_s"], incident["end_s"]) == (pytest.approx(10, abs=1.5), pytest.approx(14, abs=3))
    event_types = [event["type"] for event in events]
    assert (event_types[0], event_types[-1], event_types.count("incident.closed")) == (
        "incident.opened",
        "stream.done",
        1,
    )
    assert (events[0]["incident"]["status"], events[-2]["incident"]) == ("suspected", incident)
    assert (events[-1]["stream"]["state"], events[-1]["stream"]["analysed_s"]) == ("done", pytest.approx(24, abs=0.2))


def test_the_incident_has_its_peak_frame_and_a_clip_with_a_lead_in(service, finished_upload):
    [incident] = service.get_incidents(finished_upload[0])
    assert get_nearest_colour(decode_jpeg(service.api.get(f"/incidents/{incident['id']}/snapshot").content)) == "red"
    with av.open(io.BytesIO(service.api.get(f"/incidents/{incident['id']}/clip").content)) as clip:
        colours = [get_nearest_colour(frame.to_ndarray(format="rgb24")) for frame in clip.decode(video=0)]
    assert (colours[:30], colours.count("red")) == (["grey"] * 30, 40)


def test_scores_cover_the_upload_and_no_temporary_data_remains(service, finished_upload):
    scores = service.get(f"/streams/{finished_upload[0]}/scores")
    assert (scores["scores"][0]["t"], scores["scores"][-1]["t"] >= 23.5, scores["gaps"]) == (0, True, [])
    wait_until(lambda: not service.store.media.list_names("windows") and not service.store.leases.get_all())
    assert not any(service.store.reviews.get_depths().values())


def test_trial_replays_the_upload_with_other_definitions(service, finished_upload):
    def run_trial(phrase):
        body = {"abnormal": [phrase], "normal": [GREY], "streams": [finished_upload[0]]}
        trial = service.api.post("/definitions/try", json=body).raise_for_status().json()
        assert trial["analysed_s"] == pytest.approx(24, abs=1)
        return [incident["label"] for incident in trial["incidents"]]

    assert (run_trial("something red"), run_trial("something blue")) == (["something red"], [])


def test_refinement_from_one_incident_reports_too_little_feedback(service, finished_upload):
    [incident] = service.get_incidents(finished_upload[0])
    service.api.post(f"/incidents/{incident['id']}/feedback", json={"correct": True}).raise_for_status()
    assert service.store.incidents.read_evidence(incident["id"], "observations")
    path = f"/refinements/{service.api.post('/refinements').raise_for_status().json()['id']}"
    assert "more" in wait_until(lambda: service.get(path)["error"])


def test_object_rules_report_a_crossing_and_a_matching_crop_with_their_boxes(service, tmp_path):
    def get_objects(t):
        return [("red", (0.02 + 0.13 * t, 0.4, 0.32 + 0.13 * t, 0.8))]

    crossing, matching = "a person crosses the gate line from left to right", "a red person"
    service.set_definitions([crossing, matching, "a blue person", "a dog"])
    try:
        files = {"file": write_object_video(tmp_path / "walk.mp4", get_objects, 5).read_bytes()}
        data = {"rules": json.dumps({"lines": {"Gate": [[0.5, 0], [0.5, 1]]}})}
        stream = service.api.post("/streams", files=files, data=data).raise_for_status().json()["id"]
        service.wait_for_state(stream, "done")
        assert [graph["label"] for graph in service.get("/graphs")["graphs"]] == [matching, "a blue person"]
    finally:
        service.set_definitions()
    first, second = service.get_incidents(stream)
    assert (first["label"], second["explanation"]) == (matching, "1 person crossed Gate in the forward direction.")
    assert second["objects"][0]["box"] == pytest.approx(get_objects(second["peak_s"])[0][1], abs=0.02)
    plain, outlined = (
        decode_jpeg(service.api.get(f"/incidents/{second['id']}/snapshot", params={"boxes": boxes}).content)
        for boxes in (False, True)
    )
    row, column = round(0.4 * plain.shape[0]), round((second["objects"][0]["box"][0] + 0.05) * plain.shape[1])
    assert outlined[row : row + 2, column, 1].max() > plain[row : row + 2, column, 1].max() + 50


def test_false_mark_suppresses_a_later_upload_and_its_trial_until_it_is_deleted(service, finished_upload, videos):
    [incident] = service.get_incidents(finished_upload[0])
    service.api.post(f"/incidents/{incident['id']}/feedback", json={"correct": False}).raise_for_status()
    wait_until(lambda: service.get(f"/streams/{finished_upload[0]}/marks")["marks"][0]["state"] == "active")
    stream = service.upload_video(videos.event)
    service.wait_for_state(stream, "done")
    body = {"abnormal": [RED], "normal": [GREY], "streams": [stream]}
    assert service.get_incidents(stream) == service.api.post("/definitions/try", json=body).json()["incidents"] == []
    service.api.delete(f"/incidents/{incident['id']}/feedback").raise_for_status()
    assert len(service.api.post("/definitions/try", json=body).json()["incidents"]) == 1


def test_non_video_file_fails_without_affecting_other_uploads(service, videos, tmp_path):
    (tmp_path / "notes.mp4").write_text("not a video")
    invalid_stream, valid_stream = service.upload_video(tmp_path / "notes.mp4"), service.upload_video(videos.ordinary)
    assert "video" in service.wait_for_state(invalid_stream, "failed")["error"]
    assert (service.wait_for_state(valid_stream, "done")["error"], service.get_incidents(valid_stream)) == (None, [])


def test_an_example_gets_entries_from_the_model_and_a_reason_when_the_model_is_down(service, videos):
    def request_proposal():
        files = {"file": videos.red.read_bytes()}
        return service.api.post("/definitions/examples", data={"side": "abnormal"}, files=files)

    assert "red" in request_proposal().raise_for_status().json()["entries"][0]
    service.set_fault("vlm", "down")
    response = request_proposal()
    service.set_fault("vlm", None)
    assert (response.status_code, "vision-language model" in response.json()["detail"]) == (503, True)


def test_a_class_outside_the_library_gets_a_graph_in_the_background(service):
    wait_until(lambda: service.get(f"/graphs/{RED}")["source"] == "generated")


def test_worker_handles_graph_and_profile_requests(service):
    assert service.get(f"/graphs/{RED}")["label"] == RED
    assert service.api.put("/profile", content=service.api.get("/profile").content).status_code == 200
    response = service.api.put("/profile", content=b"not a profile")
    assert (response.status_code, "profile" in response.json()["detail"]) == (422, True)
