import json
from zoneinfo import ZoneInfo

import pytest

from schemas.definitions import Lists
from schemas.graphs import Graph
from schemas.profiles import Manifest, Profile
from schemas.storage import keys
from schemas.tasks import Trial
from service.storage_setup import initialize_storage
from tests.support.gateway import run_scripted_worker

CROWD = "more than 3 people in the yard for 20 seconds between 10pm and 6am"
YARD_RULES = {"regions": {"Yard": [[0, 0], [1, 0], [1, 1]]}}
OSLO = ZoneInfo("Europe/Oslo")


@pytest.fixture(autouse=True)
def oslo_timezone(gateway, monkeypatch):
    monkeypatch.setattr(gateway.app.state.settings, "timezone", OSLO)


def get_codes(definitions):
    return [warning["code"] for warning in definitions["warnings"]]


def test_every_response_has_conditions_and_can_be_sent_back(api, camera):
    lists = {"normal": ["deliveries on weekdays"], "abnormal": [CROWD, "anyone after closing"]}
    saved = api.put("/definitions", json=lists).json()
    crowd = saved["conditions"][CROWD]
    assert (crowd["subject"], crowd["min_count"], crowd["schedule"]["timezone"]) == ("people", 4, "Europe/Oslo")
    assert get_codes(saved) == ["undefined_schedule", "undefined_region"]
    responses = [
        saved,
        api.get("/definitions").json(),
        api.get("/definitions/history").json()["history"][0],
        api.get(f"/streams/{camera}/definitions").json(),
        api.post("/definitions/understand", json=lists).json(),
    ]
    for response in responses:
        assert (response["conditions"], response["warnings"]) == (saved["conditions"], saved["warnings"])
        for path in ("/definitions", f"/streams/{camera}/definitions"):
            assert api.put(path, json=response).json().items() >= (lists | {"warnings": saved["warnings"]}).items()
            assert api.get(path).json()["conditions"] == saved["conditions"]


def test_region_warnings_follow_the_streams_rules(api, camera):
    api.put("/definitions", json={"abnormal": [CROWD]})
    path = f"/streams/{camera}/definitions"
    assert get_codes(api.get(path).json()) == ["undefined_region"]
    api.patch(f"/streams/{camera}", json={"rules": YARD_RULES}).raise_for_status()
    assert get_codes(api.get(path).json()) == get_codes(api.get("/definitions").json()) == []

    other_camera = api.post("/streams", json={"url": "rtsp://127.0.0.1:9/hall"}).json()["id"]
    assert "1 of 2 streams" in api.get("/definitions").json()["warnings"][0]["message"]
    for stream_id, expected in [(camera, []), (other_camera, ["undefined_region"])]:
        preview = api.post("/definitions/understand", params={"stream": stream_id}, json={"abnormal": [CROWD]})
        assert get_codes(preview.json()) == expected


def test_invalid_conditions_name_their_field(api):
    for conditions, location in [({"min_count": -1}, ["min_count"]), ({"min_count": 3, "max_count": 2}, [])]:
        response = api.put("/definitions", json={"abnormal": ["a dog"], "conditions": {"a dog": conditions}})
        assert response.status_code == 422
        assert response.json()["detail"][0]["loc"] == ["body", "conditions", "a dog", *location]


def test_a_trial_has_derived_and_given_conditions(api, store):
    def run_trial(request):
        conditions = request.lists.conditions[CROWD]
        return Trial(incidents=[], analysed_s=conditions.min_count * conditions.min_duration_s)

    with run_scripted_worker(store, run_trial):
        trial = {"abnormal": [CROWD], "conditions": {CROWD: {"min_duration_s": 5}}}
        assert api.post("/definitions/try", json=trial).json()["analysed_s"] == 20


def test_a_profile_keeps_given_conditions_and_an_old_one_gains_them(api, store):
    api.put("/definitions", json={"abnormal": [CROWD], "conditions": {CROWD: {"min_count": 7}}})
    exported = api.get("/profile").content
    released = Profile(Manifest(encoder="", definitions=Lists(abnormal=[CROWD]))).to_bytes()
    with run_scripted_worker(store, lambda request: store.profiles.load_profile(request.profile_id).manifest):
        for profile, expected_count in [(released, 4), (exported, 7)]:
            activated = api.put("/profile", content=profile).json()["definitions"]
            assert activated == api.get("/definitions").json()
            assert activated["conditions"][CROWD]["min_count"] == expected_count


def test_stored_definitions_and_history_gain_conditions(api, store, camera):
    released = {"normal": ["people walking"], "abnormal": [CROWD], "version": 5}
    for stream_id in (None, camera):
        store.redis.hset(keys.DEFINITIONS, stream_id or "", json.dumps(released))
        past = released | {"saved_at": "2026-01-01T00:00:00Z"}
        store.redis.lpush(keys.build_definitions_history_key(stream_id), json.dumps(past))
    store.redis.set(keys.DEFINITIONS_VERSION, 5)
    edited = api.put("/definitions", json=released | {"conditions": {CROWD: {"min_count": 7}}}).json()

    initialize_storage(store, OSLO)

    expected = api.post("/definitions/understand", json=released).json() | {"version": 5}
    assert api.get("/definitions").json() == edited
    assert api.get(f"/streams/{camera}/definitions").json().items() >= expected.items()
    assert api.get("/definitions/history").json()["history"][1].items() >= (past | expected).items()
    assert api.get("/definitions/history", params={"stream": camera}).json()["history"][0].items() >= expected.items()


def test_an_uploads_start_time_is_stored_in_utc(api, store):
    def upload_video(start_time):
        return api.post("/streams", files={"file": b"x"}, data={"start_time": start_time})

    assert upload_video("2027-07-01T12:00").json()["start_time"] == "2027-07-01T10:00:00Z"
    assert upload_video("2027-07-01T12:00-04:00").json()["start_time"] == "2027-07-01T16:00:00Z"
    assert [upload_video(value).status_code for value in ("yesterday", "9999-12-31T23:59Z")] == [422, 422]
    assert len(store.streams.list_all()) == 2


def test_an_upload_without_a_start_time_warns_that_schedules_do_not_apply(api):
    def get_warnings(**fields):
        return api.post("/streams", files={"file": b"x"}, data=fields).json()["warnings"]

    assert get_warnings() == []
    api.put("/definitions", json={"abnormal": [CROWD]})
    assert "no start_time" in get_warnings()[0]
    assert get_warnings(start_time="2027-07-01T12:00") == []


def test_graph_routes_follow_the_subject(api, store):
    def create_graph(label):
        return {"label": label, "layers": [["cue"], [label]], "edges": [{"source": "cue", "target": label}]}

    api.put("/definitions", json={"abnormal": ["juggling at night", "a person"]})
    assert api.put("/graphs/a person", json=create_graph("a person")).status_code == 422
    store.graphs.put_if_absent(Graph(**create_graph("juggling"), source="generated"))
    assert api.delete("/graphs/juggling at night").status_code == 204
    assert not store.graphs.list_all()
