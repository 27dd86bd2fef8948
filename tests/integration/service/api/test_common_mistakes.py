"""Requests with common mistakes are either accepted or answered with a hint."""

import json

import pytest
from websockets.exceptions import InvalidStatus

from tests.support.gateway import create_incident


def test_an_empty_parameter_counts_as_omitted(api, gateway, store, camera):
    store.incidents.save_update("opened", create_incident())
    assert api.get(f"/streams/{camera}/scores?from_s=&to_s=&limit=").json()["scores"] == []
    assert len(api.get("/incidents?stream=&label=&status=&min_score=&since=&cursor=&limit=").json()["incidents"]) == 1
    assert len(api.get("/wall?stream=&last_s=").json()["streams"]) == 1
    for min_score in ("", "1e-05"):
        with gateway.subscribe_alerts(f"after=0&stream=&label=&min_score={min_score}") as socket:
            assert json.loads(socket.recv(30))["type"] == "incident.opened"


def test_an_invalid_websocket_query_names_the_parameter(gateway):
    with pytest.raises(InvalidStatus) as raised, gateway.subscribe_alerts("min_score=80"):
        pass
    assert raised.value.response.status_code == 422
    assert json.loads(raised.value.response.body)["detail"][0]["loc"] == ["query", "min_score"]


def test_the_plus_of_a_time_offset_needs_no_escaping(api, store):
    store.incidents.save_update("opened", create_incident())
    timestamp = store.incidents.get("one").created_at.strftime("%Y-%m-%dT%H:%M:%S")
    counts = [len(api.get(f"/incidents?{side}={timestamp}+02:00").json()["incidents"]) for side in ("since", "until")]
    assert counts == [1, 0]


def test_definitions_that_were_read_can_be_put_back(api, camera):
    own = api.put(f"/streams/{camera}/definitions", json={"abnormal": ["fire"]}).json()
    updated = api.put(f"/streams/{camera}/definitions", json=own | {"normal": ["rain", ""]}).json()
    assert (updated["abnormal"], updated["normal"]) == (["fire"], ["rain"])
    api.put("/definitions", json={"abnormal": ["flood"]})
    api.put("/definitions", json={"abnormal": ["fall"]})
    past = api.get("/definitions/history").json()["history"][1]
    assert api.put("/definitions", json=past).json()["abnormal"] == ["flood"]


@pytest.mark.parametrize(
    ("arguments", "hint"),
    [
        ({"files": {"file": (None, "clip.mp4")}}, "file=@"),
        ({"files": {"file": (None, "x")}, "data": {"name": "Door"}}, "file=@"),
        ({"content": b"\0\0\0 ftyp\xff", "headers": {"Content-Type": "video/mp4"}}, "file=@"),
        ({"content": b"\xff" * 3 * 2**20, "headers": {"Content-Type": "video/mp4"}}, "file=@"),
        ({"data": {"url": "rtsp://127.0.0.1:9/a"}}, "as JSON"),
    ],
)
def test_a_stream_in_the_wrong_encoding_gets_a_hint(api, store, arguments, hint):
    assert hint in api.post("/streams", **arguments).json()["detail"]
    assert not store.streams.list_all()
    assert not store.media.list_entries("uploads")


def test_json_without_its_content_type_gets_a_hint(api, camera):
    form = {"Content-Type": "application/x-www-form-urlencoded"}
    response = api.patch(f"/streams/{camera}", content='{"name": "Hall"}', headers=form)
    assert (response.status_code, "Content-Type: application/json" in response.json()["detail"]) == (422, True)


@pytest.mark.parametrize("label", ["", " ", "Normal"])
def test_feedback_that_names_no_class_is_a_false_alarm(api, store, label):
    store.incidents.save_update("opened", create_incident())
    assert api.post("/incidents/one/feedback", json={"correct": False, "label": label}).status_code == 200
    assert [record.true_label for record in store.incidents.list_with_feedback()] == [None]
