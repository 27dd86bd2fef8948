"""Operator workflows against the complete service: real processes, a real RTSP camera and scripted models."""

import base64

import pytest
from playwright.sync_api import expect

from tests.support.browser import click_button, click_link, get_region
from tests.support.rtsp import RtspServer
from tests.support.service import GREY, RED, Service
from tests.support.videos import write_video
from tests.support.waiting import wait_until

PASSWORD = "p@ss#word!"
DROP = """([name, encoded]) => {
  const dataTransfer = new DataTransfer();
  dataTransfer.items.add(new File([Uint8Array.from(atob(encoded), (c) => c.charCodeAt(0))], name));
  document.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true, cancelable: true }));
}"""


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    with Service(tmp_path_factory.mktemp("console")) as service:
        yield service


def test_from_signing_in_to_giving_feedback(page, service, tmp_path):
    quiet = write_video(tmp_path / "quiet.mp4", [("grey", 1)])
    event = write_video(tmp_path / "event.mp4", [("red", 1)])
    page.goto(service.url)
    page.get_by_label("Token").fill(service.token)
    page.keyboard.press("Enter")

    with RtspServer("viewer", PASSWORD) as server:
        camera = server.publish("yard", quiet)
        click_button(page, "Add camera")
        dialog = page.get_by_role("dialog")
        for name, value in {"Address": camera.url, "Username": "viewer", "Password": "no", "Name": "Yard"}.items():
            dialog.get_by_label(name, exact=True).fill(value)
        click_button(dialog, "Test connection")
        expect(dialog.get_by_role("alert")).to_contain_text("password")
        dialog.get_by_label("Password").fill(PASSWORD)
        click_button(dialog, "Test connection")
        expect(dialog.get_by_role("img")).to_have_js_property("naturalWidth", 160)
        click_button(dialog, "Add camera")
        tile = page.locator(".tile", has_text="Yard")
        expect(tile).to_contain_text("Live")
        expect(tile.get_by_role("img")).to_be_visible()

        click_link(page, "Definitions")
        page.get_by_label("New abnormal entry").fill(RED)
        page.get_by_label("New normal entry").fill(GREY)
        click_button(page, "Save")
        expect(get_region(page, "History")).to_contain_text(f"+ {RED}")
        stream = service.get("/streams")["streams"][-1]["id"]
        wait_until(lambda: any(RED in score["classes"] for score in service.get_scores(stream)))

        click_link(page, "Wall")
        camera.play(event)
        expect(page.get_by_role("log")).to_contain_text(RED)
        expect(tile.locator(".alarm")).to_contain_text(RED)
        page.locator(".incident a", has_text=RED).click()
        camera.play(quiet)

        expect(get_region(page, "Why")).to_contain_text("red")
        expect(get_region(page, "Timeline").locator(".legend")).to_contain_text(RED)
        page.locator("video").evaluate("video => video.play()")
        wait_until(lambda: page.locator("video").evaluate("video => video.currentTime > 0.3 && video.videoWidth"))
        click_button(page, "Right")
        expect(page.get_by_text("Marked right")).to_be_visible()
        incident = service.get(f"/incidents/{page.url.rpartition('/')[2]}")
        assert (incident["label"], incident["feedback"]) == (RED, {"correct": True, "label": None})

        click_link(page, "Yard")
        click_button(page, "Pause")
        expect(get_region(page, "State")).to_contain_text("Paused")


def test_a_dropped_video_is_scanned_and_new_words_are_tried_on_it(page, service, tmp_path):
    service.set_definitions()
    video = write_video(tmp_path / "night.mp4", [("grey", 8), ("red", 4), ("grey", 8), ("blue", 4), ("grey", 4)])
    page.goto(f"{service.url}/#token={service.token}")
    expect(page.get_by_role("heading", name="Wall")).to_be_visible()
    page.evaluate(DROP, ["night.mp4", base64.b64encode(video.read_bytes()).decode()])
    page.evaluate(DROP, ["notes.mp4", base64.b64encode(b"not a video").decode()])
    expect(page.locator(".tile", has_text="notes.mp4")).to_contain_text("Failed")
    expect(page.locator(".tile", has_text="night.mp4")).to_contain_text("Done")

    page.locator(".tile", has_text="night.mp4").click()
    expect(get_region(page, "Latest incidents")).to_contain_text(RED)
    click_link(page.get_by_role("main"), "Definitions")
    page.get_by_label("New abnormal entry").fill("a blue screen")
    click_button(page, "Try it")
    expect(get_region(page, "Try it").get_by_role("listitem").filter(has_text="a blue screen")).to_contain_text(
        "night.mp4"
    )
    assert service.get("/definitions")["abnormal"] == [RED]


def test_a_graph_is_edited_and_refinement_says_what_it_lacks(page, service):
    service.set_definitions(abnormal=["fall"])
    page.goto(f"{service.url}/#token={service.token}")
    click_link(page, "Graphs")
    expect(get_region(page, "Graph")).to_contain_text("From the library")
    click_button(page, "Edit")
    page.get_by_label("Text of layer 1, node 1", exact=True).fill("a green screen")
    page.get_by_label("Text of layer 2, node 1", exact=True).fill("gone green")
    page.get_by_label("Score of the edge").first.fill("0.25")
    click_button(page, "Save graph")
    expect(get_region(page, "Graph")).to_contain_text("Edited")
    assert {"source": "a green screen", "target": "gone green", "score": 0.25} in service.get("/graphs/fall")["edges"]

    with page.expect_download() as download:
        click_link(page, "Download")
    click_button(page, "Reset")
    click_button(page.get_by_role("dialog"), "Reset")
    expect(get_region(page, "Graph")).not_to_contain_text("a green screen")
    get_region(page, "Profile").locator("input[type=file]").set_input_files(download.value.path())
    click_button(page, "Replace")
    expect(get_region(page, "Graph")).to_contain_text("a green screen")

    click_button(page, "Refine from feedback")
    expect(get_region(page, "Refinement")).to_contain_text("Failed")
    expect(get_region(page, "Refinement")).to_contain_text(service.get("/refinements")["refinements"][0]["error"][1:])
