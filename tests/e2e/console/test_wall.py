from datetime import UTC, datetime, timedelta

from playwright.sync_api import expect

from schemas.incidents import Score
from schemas.rules import Rules
from schemas.storage.worker_registry import WorkerStatus
from schemas.streams import StreamConfig, StreamStatus, get_utc_now
from tests.support.browser import click_button
from tests.support.gateway import create_incident


def test_time_that_was_not_watched_is_a_gap_and_the_reason_is_shown(page, open_view, store):
    camera = StreamConfig(id="yard", kind="camera", name="Yard", created_at=get_utc_now() - timedelta(seconds=100))
    store.streams.add(camera)
    store.workers.send_heartbeat(WorkerStatus(id="watch", role="watch", ready=True))
    [lease] = store.leases.claim_streams("watch", ["yard"])
    times = [*range(75, 80), *range(88, 93)]
    store.history.append_scores([(lease, Score(t=t, score=0.2, classes={"fall": 0.2})) for t in times])
    store.streams.set_status(camera, StreamStatus(state="offline", error="it does not answer"), lease.token)
    open_view()
    expect(page.locator(".tile")).to_contain_text("It does not answer")
    expect(page.locator(".banner")).to_contain_text("1 camera is offline")
    expect(page.locator(".trace .gap")).to_have_count(3)
    assert page.locator(".trace path").get_attribute("d").count("M") == 2


def test_alerts_raised_while_the_socket_was_down_are_replayed(page, open_view, store, door_camera):
    sockets, link = [], {"up": True}

    def relay_socket(socket):
        if link["up"]:
            socket.connect_to_server()
            sockets.append(socket)
        else:
            socket.close()

    page.route_web_socket("**/alerts*", relay_socket)
    open_view()
    expect(page.get_by_text("Alerts on")).to_be_visible()
    link["up"] = False
    sockets[0].close()
    expect(page.get_by_text("Reconnecting")).to_be_visible()
    store.incidents.save_update("opened", create_incident(label="flood"))
    link["up"] = True
    expect(page.get_by_role("log").get_by_role("link", name="flood")).to_have_count(1)
    expect(page.locator(".incident")).to_contain_text("flood")
    click_button(page, "Acknowledge")
    expect(page.locator(".incident")).to_have_count(0)


def test_a_socket_that_dies_silently_is_replaced(page, open_view, store, door_camera):
    sockets = []
    page.route_web_socket("**/alerts*", lambda one: sockets.append(one) or len(sockets) == 1 or one.connect_to_server())
    open_view()
    expect(page.get_by_text("Alerts on")).to_be_visible()
    store.incidents.save_update("opened", create_incident(label="flood"))
    expect(page.get_by_role("log")).to_contain_text("flood")
    assert len(sockets) == 2


def test_an_unreachable_service_is_never_shown_as_a_quiet_one(page, open_view):
    open_view()
    expect(page.get_by_text("Nothing to watch yet")).to_be_visible()
    page.context.set_offline(True)
    page.get_by_role("link", name="Incidents").click()
    expect(page.locator(".banner")).to_contain_text("cannot be reached")
    page.context.set_offline(False)
    click_button(page, "Try again")
    expect(page.get_by_text("No incidents so far")).to_be_visible()


def test_imported_cameras_fill_the_wall_and_only_visible_tiles_fetch_images(page, open_view):
    images = set()
    page.on("request", lambda request: "/snapshot" in request.url and images.add(request.url.partition("?")[0]))
    open_view()
    click_button(page, "Import")
    page.get_by_label("Cameras", exact=True).fill("name,url\nGate,ftp://127.0.0.1/gate")
    click_button(page.get_by_role("dialog"), "Import")
    expect(page.get_by_role("dialog").get_by_role("alert")).to_contain_text("Line 2")
    rows = "\r\n".join(["Name;URL", *(f"Gate {n};rtsp://127.0.0.1:9/{n}" for n in range(120))])
    file = {"name": "cameras.csv", "mimeType": "text/csv", "buffer": rows.encode("utf-8-sig")}
    page.get_by_role("dialog").locator("input[type=file]").set_input_files(file)
    expect(page.get_by_role("dialog")).to_contain_text("Added 120 cameras")
    page.keyboard.press("Escape")
    expect(page.locator(".tile")).to_have_count(120)
    expect(page.locator(".tile .trace").first).to_be_attached()
    assert 0 < len(images) < 40
    page.keyboard.press("/")
    page.keyboard.type("gate 11")
    expect(page.locator(".tile b.clipped")).to_have_text(["Gate 11", *(f"Gate {n}" for n in range(110, 120))])


def test_an_upload_takes_a_start_time_and_the_rules_of_a_camera(page, open_view, store):
    rules = Rules(regions={"Yard": [(0, 0), (1, 0), (1, 1)]}, rotation=180)
    store.streams.add(StreamConfig(id="yard", kind="camera", name="Yard", rules=rules))
    open_view()
    click_button(page, "Add video")
    page.get_by_label("Videos").set_input_files({"name": "night.mp4", "mimeType": "video/mp4", "buffer": b"video"})
    page.get_by_label("Start time").fill("2026-07-01T23:30")
    page.get_by_label("Rules of a camera").select_option("Yard")
    with page.expect_response(lambda response: response.request.method == "POST") as response:
        click_button(page, "Upload")
    upload = store.streams.get(response.value.json()["id"])
    assert (upload.rules, upload.start_time) == (rules, datetime(2026, 7, 1, 21, 30, tzinfo=UTC))
