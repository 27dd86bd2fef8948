import pytest
from playwright.sync_api import expect

from schemas.graphs import Edge, Graph
from schemas.profiles import Manifest, Profile
from schemas.rules import Rules
from schemas.tasks import ClassGraphs, RefineResult
from tests.support.browser import click_button, click_link, get_region
from tests.support.gateway import run_scripted_worker


def test_rules_are_saved_as_they_were_drawn_and_set(page, open_view, store, door_camera):
    open_view("settings/door")
    click_button(page, "Add zone")
    page.keyboard.press("Shift+ArrowLeft")
    click_button(page, "Zone 1, add a corner after 2")
    click_button(page, "Add mask")
    page.keyboard.press("Delete")
    page.get_by_label("Mask 1, corner 2").hover()
    picture = page.locator(".canvas").bounding_box()
    page.mouse.down()
    page.mouse.move(picture["x"] + picture["width"] + 30, picture["y"] + picture["height"] * 0.9)
    page.mouse.up()
    click_button(page, "On a schedule")
    click_button(page, "Sun")
    page.get_by_label("Until").fill("05:30")
    page.get_by_label("Sensitivity of fall", exact=True).fill("0.8")
    page.get_by_label("Minimum duration of fighting").fill("2.5")
    page.get_by_label("Time zone").fill("Europe/Nowhere")
    click_button(page, "Save")
    expect(page.locator(".savebar")).to_contain_text("Europe/Nowhere")
    page.get_by_label("Time zone").fill("Asia/Tokyo")
    click_button(page, "Save")
    expect(get_region(page, "State")).to_contain_text("zones, masks, a schedule")

    rules = store.streams.get("door").rules.model_dump(mode="json")
    assert rules.pop("masks") == [[[0.68, 0.28], [1, pytest.approx(0.9, abs=0.01)], [0.28, 0.68]]]
    weekdays = ["mon", "tue", "wed", "thu", "fri", "sat"]
    assert rules == {
        "zones": [[[0.1, 0.2], [0.6, 0.2], [0.6, 0.4], [0.6, 0.6], [0.2, 0.6]]],
        "schedule": {"timezone": "Asia/Tokyo", "periods": [{"days": weekdays, "start": "18:00:00", "end": "05:30:00"}]},
        "sensitivity": None,
        "class_sensitivity": {"fall": 0.8},
        "min_duration_s": {"fighting": 2.5},
        "regions": {},
        "lines": {},
        "rotation": 0,
    }
    assert store.streams.get_source_url("door") == "rtsp://127.0.0.1:9/door"


def test_regions_and_lines_are_named_rotated_and_kept_by_other_changes(page, open_view, store, door_camera):
    open_view("settings/door")
    click_button(page, "Add region")
    page.get_by_label("Region 1 name").fill("Yard")
    click_button(page, "Add region")
    page.get_by_label("Region 2 name").fill("the yard area")
    expect(page.get_by_label("Region 2 name")).to_have_accessible_description("Another region already has this name.")
    click_button(page, "Save")
    expect(page.get_by_label("Region 2 name")).to_be_focused()
    click_button(page, "Remove region 2")
    click_button(page, "Add line")
    page.keyboard.press("Shift+ArrowUp")
    page.get_by_label("Line 1 name").fill("Gate")
    expect(page.locator(".arrow")).to_have_css("rotate", "0deg")
    page.get_by_label("Rotation").select_option("90")
    expect(page.locator(".arrow")).to_have_css("rotate", "90deg")
    click_button(page, "Save")
    click_link(page, "Settings")
    page.get_by_label("Region 1 name").fill("Porch")
    click_button(page, "Save")
    expect(get_region(page, "State")).to_contain_text("Porch")

    assert store.streams.get("door").rules == Rules(
        regions={"Porch": [(0.8, 0.2), (0.8, 0.6), (0.4, 0.6), (0.4, 0.2)]},
        lines={"Gate": ((1, 0.48), (0.1, 0.48))},
        rotation=90,
    )


def test_a_refinement_is_drawn_before_and_after_and_rolled_back(page, open_view, store):
    def build_graph(cues, **fields):
        edges = [Edge(source=cue, target="fall") for cue in cues]
        return Graph(label="fall", layers=[cues, ["fall"]], edges=edges, source="library", **fields)

    def answer_task(request):
        if request.kind == "refine":
            profile_id = store.profiles.save_profile(Profile(Manifest(encoder="colour")))
            store.profiles.activate_profile(profile_id, expected_id=None)
            return RefineResult(accepted=True, notes=["one cue was pruned"], profile_id=profile_id)
        before = build_graph(["lying down", "a teapot"])
        if store.profiles.get_active_id():
            return ClassGraphs(graphs=[build_graph(["lying down"], refined=True)], unrefined=[before])
        return ClassGraphs(graphs=[before])

    with run_scripted_worker(store, answer_task):
        open_view("graphs")
        expect(page.locator(".graph path")).to_have_count(2)
        click_button(page, "Refine from feedback")
        expect(get_region(page, "Refinement")).to_contain_text("One cue was pruned")
        expect(page.locator(".node.pruned")).to_have_text("a teapot")
        click_button(page, "Before refinement")
        expect(page.locator(".node:not(.pruned)")).to_have_text(["lying down", "a teapot", "fall"])
        click_button(page, "Roll back")
        expect(get_region(page, "Graph")).not_to_contain_text("Refined")
    assert store.profiles.get_active_id() is None
