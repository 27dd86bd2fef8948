"""Edited graphs: their ETags and history, and how profiles affect them."""

import pytest

from schemas.graphs import Graph
from schemas.profiles import Manifest, Profile
from schemas.storage import keys
from tests.support.fakes import ColourEncoder
from tests.support.gateway import run_scripted_worker
from workers.runtime.watch.task_handlers import WatchTaskHandler

PATH = "/graphs/fall"


@pytest.fixture(autouse=True)
def watch_worker(store):
    handler = WatchTaskHandler(store, ColourEncoder())
    with run_scripted_worker(store, lambda request: handler(request, None)):
        yield


def create_graph(cue, **fields):
    return Graph(label="fall", layers=[[cue], ["fall"]], edges=[{"source": cue, "target": "fall"}], **fields)


def put_graph(api, cue, headers=None):
    return api.put(PATH, json=create_graph(cue).model_dump(), headers=headers)


def put_profile(api, *graphs, headers=None):
    return api.put("/profile", content=Profile(Manifest(encoder="", graphs=graphs)).to_bytes(), headers=headers)


def get_cues(api):
    return api.get(PATH).raise_for_status().json()["layers"][0]


def get_past_cues(api):
    return [past["graph"] and past["graph"]["layers"][0][0] for past in api.get(f"{PATH}/history").json()["history"]]


def test_a_stale_graph_write_is_rejected(api):
    stale = {"If-Match": api.get(PATH).headers["ETag"]}
    current = {"If-Match": put_graph(api, "red", stale).headers["ETag"]}
    assert (put_graph(api, "blue", stale).status_code, api.delete(PATH, headers=stale).status_code) == (412, 412)
    assert (get_cues(api), api.get(PATH).headers["ETag"]) == (["red"], current["If-Match"])
    put_profile(api, create_graph("green"))
    assert put_graph(api, "blue", current).status_code == 412


def test_a_stale_profile_write_is_rejected(api, store):
    etag = api.get("/profile").headers["ETag"]
    assert api.get("/profile/summary").headers["ETag"] == etag
    put_graph(api, "red")
    assert put_profile(api, create_graph("blue"), headers={"If-Match": etag}).status_code == 412
    assert api.delete("/profile", headers={"If-Match": etag}).status_code == 412
    assert (get_cues(api), store.media.list_names("profiles")) == (["red"], [])
    etag = put_profile(api, headers={"If-Match": api.get("/profile").headers["ETag"]}).headers["ETag"]
    assert api.delete("/profile", headers={"If-Match": etag}).status_code == 204


def test_history_lists_edits_and_resets_including_an_edit_stored_without_history(api, store):
    store.redis.hset(keys.GRAPHS, "fall", create_graph("red").model_dump_json())
    put_graph(api, "blue")
    api.delete(PATH)
    history = api.get(f"{PATH}/history").json()["history"]
    assert [(past["version"], bool(past["saved_at"])) for past in history] == [(3, True), (2, True), (1, False)]
    api.put(PATH, json=history[-1]["graph"])
    assert (get_cues(api), get_past_cues(api)) == (["red"], ["red", None, "blue", "red"])


def test_history_drops_the_oldest_versions_past_its_size_limit(api, monkeypatch):
    monkeypatch.setattr("schemas.storage.graphs.MAX_HISTORY_BYTES", 600)
    for cue in ("red", "green", "blue"):
        put_graph(api, cue)
    assert get_past_cues(api) == ["blue", "green"]


@pytest.mark.parametrize("source", ["edited", "library"])
def test_a_profile_overrides_an_edit_until_it_is_deactivated(api, source):
    put_graph(api, "red")
    assert api.get("/profile/summary").json() == {"edited_graphs": ["fall"]}
    assert put_profile(api, create_graph("blue", source=source)).json()["overridden_graphs"] == ["fall"]
    assert (get_cues(api), get_past_cues(api)) == (["blue"], ["blue", "red"])
    api.delete("/profile")
    assert get_cues(api) == ["red"]


def test_an_overridden_edit_is_active_once_it_is_saved_again(api):
    put_graph(api, "red")
    put_profile(api, create_graph("blue"))
    put_graph(api, "red")
    assert get_cues(api) == ["red"]


@pytest.mark.parametrize("replace_profile", [put_profile, lambda api: api.delete("/profile")])
def test_an_edit_that_only_the_profile_has_outlives_it(api, replace_profile):
    put_profile(api, create_graph("blue"))
    replace_profile(api).raise_for_status()
    assert get_cues(api) == ["blue"]


def test_reset_applies_to_a_graph_from_a_profile_until_the_next_upload(api):
    default_cues = get_cues(api)
    put_profile(api, create_graph("blue"))
    assert (api.delete(PATH).status_code, get_cues(api), get_past_cues(api)) == (204, default_cues, [None, "blue"])
    assert not Profile.from_bytes(api.get("/profile").content).manifest.graphs
    api.delete("/profile")
    assert (get_cues(api), api.delete(PATH).status_code) == (default_cues, 404)
    put_profile(api, create_graph("blue"))
    assert get_cues(api) == ["blue"]


def test_a_profile_carries_camera_lists_by_id_or_else_by_unique_name(api, tmp_path):
    def add_camera(name):
        return api.post("/streams", json={"url": "rtsp://127.0.0.1:9/a", "name": name}).json()["id"]

    stream_ids = {name: add_camera(name) for name in ("Door", "Yard", "Hall")}
    for name, stream_id in stream_ids.items():
        api.put(f"/streams/{stream_id}/definitions", json={"abnormal": [f"smoke in {name}"]})
    (tmp_path / "profile").write_bytes(api.get("/profile").content)
    api.patch(f"/streams/{stream_ids['Door']}", json={"name": "Renamed"})
    api.delete(f"/streams/{stream_ids['Door']}/definitions")
    for name in ("Yard", "Hall"):
        api.delete(f"/streams/{stream_ids[name]}")
    new_yard_id, *_ = map(add_camera, ("yard", "Hall", "Hall"))

    assert api.put("/profile", content=(tmp_path / "profile").read_bytes()).json()["unmatched_cameras"] == ["Hall"]
    overrides = api.get("/definitions/streams").json()["streams"]
    assert {stream_id: lists["abnormal"] for stream_id, lists in overrides.items()} == {
        stream_ids["Door"]: ["smoke in Door"],
        new_yard_id: ["smoke in Yard"],
    }
    manifest = Profile.from_file(tmp_path / "profile").manifest
    assert (manifest.format, manifest.definitions.abnormal[0]) == (2, "fall")
