import json

import numpy as np
import pytest
from playwright.sync_api import expect

from schemas.events import Feedback
from schemas.incidents import IncidentObject
from tests.support.browser import click_button, click_link, get_region
from tests.support.gateway import create_incident
from workers.images import encode_jpeg


def test_incidents_are_paged_searched_filtered_and_exported(page, open_view, store, door_camera):
    store.incidents.save_update(
        "opened", create_incident("ladder", explanation="a man falls off a ladder", status="confirmed")
    )
    store.incidents.save_update("opened", create_incident("rung", explanation="someone carrying a ladder"))
    for number in range(55):
        store.incidents.save_update("opened", create_incident(f"i{number}"))
    rows = page.locator(".incident")
    open_view("incidents")
    expect(rows).to_have_count(50)
    click_button(page, "Show older")
    expect(rows).to_have_count(57)
    store.incidents.save_update("opened", create_incident("new", label="flood"))
    expect(rows).to_have_count(58)
    expect(rows.first).to_contain_text("flood")

    page.get_by_label("Search").fill("ladders")
    expect(rows).to_have_count(2)
    page.get_by_label("Status").select_option("Confirmed")
    expect(rows).to_have_count(1)
    with page.expect_download() as download:
        click_link(page, "JSON")
    assert [one["id"] for one in json.loads(download.value.path().read_text())["incidents"]] == ["ladder"]

    page.get_by_label("To", exact=True).fill("2001-01-01")
    page.reload()
    expect(page.get_by_text("No incident matches")).to_be_visible()
    click_link(page, "Clear the filters")
    expect(rows).to_have_count(50)


def test_an_incident_is_acknowledged_kept_and_corrected(page, open_view, store, door_camera):
    store.incidents.save_update("opened", create_incident())
    open_view("incidents/one")
    for name in ("Acknowledge", "Keep", "Wrong"):
        click_button(page, name)
        expect(page.get_by_role("button", name=name)).to_have_attribute("aria-pressed", "true")
    with page.expect_response("**/feedback"):
        page.get_by_label("What was it?").select_option("fighting")
    record = store.incidents.get("one")
    assert (record.acknowledged, record.keep, record.feedback) == (
        True,
        True,
        Feedback(correct=False, label="fighting"),
    )

    effects = "suppressing similar “fall” alerts and boosting similar “fighting” alerts"
    expect(page.get_by_role("main").get_by_role("status")).to_contain_text(effects)
    click_link(page.get_by_role("main"), "Front door")
    expect(get_region(page, "Marks")).to_contain_text(effects)
    click_button(page, "Remove mark")
    expect(get_region(page, "Marks")).to_have_count(0)
    assert store.marks.list_marks("door") == []


def test_object_boxes_align_with_a_letterboxed_snapshot(page, open_view, store, door_camera):
    person = IncidentObject(track_id=1, label="person", box=(0, 0.25, 0.5, 1), score=0.9)
    store.incidents.save_update("opened", create_incident(objects=[person]))
    store.incidents.attach_evidence("one", "snapshot", encode_jpeg(np.zeros((64, 64, 3), np.uint8)))
    open_view("incidents/one")
    box = page.get_by_role("list", name="Objects").get_by_role("listitem")
    expect(box).to_have_text("person 90%")
    screen = page.locator(".screen").bounding_box()
    side_px = screen["height"]
    left, top = screen["x"] + (screen["width"] - side_px) / 2, screen["y"] + side_px / 4
    expected = {"x": left, "y": top, "width": side_px / 2, "height": side_px * 0.75}
    assert box.bounding_box() == pytest.approx(expected, abs=1)
    click_button(page, "Boxes")
    expect(box).to_have_count(0)


def test_an_incident_outlives_its_stream(page, open_view, store, door_camera):
    store.incidents.save_update("opened", create_incident())
    open_view("settings/door")
    click_button(page, "Delete stream")
    click_button(page, "Delete")
    expect(page.get_by_text("Nothing to watch yet")).to_be_visible()
    page.locator(".incident a").click()
    expect(page.get_by_text("no longer kept")).to_be_visible()
    expect(page.get_by_text("a person lying on the floor")).to_be_visible()
