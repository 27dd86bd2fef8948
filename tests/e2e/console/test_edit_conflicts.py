"""Forms that stay open while another client saves, and controls that could discard data."""

import base64

import pytest
from playwright.sync_api import expect

from tests.e2e.console.test_journeys import DROP
from tests.support.browser import click_button, get_region
from tests.support.fakes import ColourEncoder
from tests.support.gateway import run_scripted_worker
from workers.runtime.watch.task_handlers import WatchTaskHandler

MASK = [[0, 0], [0.5, 0], [0, 0.5]]
GRAPH = {"label": "fall", "layers": [["red"], ["fall"]], "edges": [{"source": "red", "target": "fall"}]}


@pytest.fixture
def api(gateway):
    with gateway.create_client() as client:
        yield client


@pytest.fixture
def watch_worker(store):
    handler = WatchTaskHandler(store, ColourEncoder())
    with run_scripted_worker(store, lambda request: handler(request, None)):
        yield


def test_settings_merge_with_a_concurrent_edit_of_other_fields(page, open_view, api, door_camera):
    open_view("settings/door")
    page.get_by_label("Name", exact=True).fill("Porch")
    page.get_by_label("Minimum duration of fighting").fill("2")
    api.patch("/streams/door", json={"rules": {"masks": [MASK]}})
    click_button(page, "Save")
    expect(page.get_by_role("log")).to_contain_text("Settings saved")
    stream = api.get("/streams/door").json()
    assert (stream["name"], stream["rules"]["masks"]) == ("Porch", [MASK])
    assert stream["rules"]["min_duration_s"] == {"fighting": 2}


def test_a_settings_conflict_keeps_the_draft_and_needs_a_second_save(page, open_view, api, store, door_camera):
    open_view("settings/door")
    click_button(page, "Add mask")
    api.patch("/streams/door", json={"name": "Porch", "rules": {"masks": [MASK]}})
    click_button(page, "Save")
    expect(page.locator(".savebar")).to_contain_text("Save again to replace: masks.")
    assert api.get("/streams/door").json()["rules"]["masks"] == [MASK]
    click_button(page, "Save")
    expect(page.get_by_role("log")).to_contain_text("Settings saved")
    stream = store.streams.get("door")
    assert (stream.name, [len(mask) for mask in stream.rules.masks]) == ("Porch", [4])


def test_a_new_port_asks_for_the_credentials_again(page, open_view, api, store, door_camera):
    api.patch("/streams/door", json={"username": "admin", "password": "secret"})
    open_view("settings/door")
    page.get_by_label("Address").fill("rtsp://127.0.0.1:10/door")
    expect(page.get_by_label("Password", exact=True)).to_have_attribute("placeholder", "Enter it again, if it has one")
    click_button(page, "Save")
    expect(page.locator(".savebar")).to_contain_text("password again")
    page.get_by_label("Remove the username and password").check()
    click_button(page, "Save")
    expect(page.get_by_role("log")).to_contain_text("Settings saved")
    assert store.streams.get_source_url("door") == "rtsp://127.0.0.1:10/door"


def test_a_graph_conflict_keeps_the_draft_and_history_restores_the_other_edit(page, open_view, api, watch_worker):
    open_view("graphs")
    click_button(page, "Edit")
    page.get_by_label("Text of layer 1, node 1", exact=True).fill("a green screen")
    api.put("/graphs/fall", json=GRAPH)
    click_button(page, "Save graph")
    expect(get_region(page, "Graph").get_by_role("alert")).to_contain_text("changed elsewhere")
    assert api.get("/graphs/fall").json()["layers"] == GRAPH["layers"]
    click_button(page, "Save graph")
    expect(get_region(page, "History")).to_contain_text("+ a green screen")
    click_button(page, "Restore version 1")
    expect(get_region(page, "History")).to_contain_text("Version 3")
    assert api.get("/graphs/fall").json()["layers"] == GRAPH["layers"]


def test_profile_dialogs_name_the_edited_graphs(page, open_view, api, watch_worker):
    api.put("/graphs/fall", json=GRAPH)
    open_view("graphs")
    file = {"name": "site.profile", "mimeType": "application/octet-stream", "buffer": api.get("/profile").content}
    get_region(page, "Profile").locator("input[type=file]").set_input_files(file)
    expect(page.get_by_role("dialog")).to_contain_text("Edited graphs: fall.")
    click_button(page.get_by_role("dialog"), "Cancel")
    click_button(page, "Forget")
    expect(page.get_by_role("dialog")).to_contain_text("Edited graphs: fall.")


@pytest.mark.parametrize(("filename", "opens_dialog"), [("export", True), ("cameras.csv", False)])
def test_a_dropped_camera_list_is_imported_and_not_uploaded(page, open_view, store, filename, opens_dialog):
    open_view()
    expect(page.get_by_role("heading", name="Wall")).to_be_visible()
    if opens_dialog:
        click_button(page, "Import")
    page.evaluate(DROP, [filename, base64.b64encode(b"name,url,password\nGate,rtsp://127.0.0.1:9/a,secret").decode()])
    expect(page.get_by_role("dialog")).to_contain_text("Added 1 camera")
    assert ([stream.kind for stream in store.streams.list_all()], store.media.list_names("uploads")) == (["camera"], [])
    page.evaluate(DROP, [filename, base64.b64encode(b"name,url,password\nGate,rtsp://127.0.0.1:9/a,other").decode()])
    expect(page.get_by_role("dialog")).to_contain_text("Credentials updated: line 2")
