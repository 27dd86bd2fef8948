import re

from playwright.sync_api import expect
from standardwebhooks import Webhook

from schemas.storage import keys
from tests.support.browser import click_button, click_link
from tests.support.receivers import HttpReceiver


def test_a_webhook_is_added_changed_tested_and_deleted(page, open_view, gateway, door_camera):
    with HttpReceiver() as receiver, gateway.create_client() as api:
        open_view("channels")
        click_button(page, "Add channel")
        page.get_by_label("Kind").select_option("Webhook")
        page.get_by_label("Address").fill(receiver.url)
        click_button(page, "Save")
        secret = page.get_by_label("Secret", exact=True).input_value()
        click_button(page, "Done")

        click_button(page, "Edit")
        page.get_by_label("Name", exact=True).fill("Control room")
        page.get_by_label("An incident opens").uncheck()
        page.get_by_text("Filters and reminders").click()
        page.get_by_label("Lowest score").fill("70")
        page.get_by_label("Front door").check()
        click_button(page, "Save")
        expect(page.get_by_role("heading", name="Control room")).to_be_visible()
        [channel] = api.get("/channels").json()["channels"]
        assert (channel["streams"], channel["min_score"]) == (["door"], 0.7)
        assert channel["subjects"] == ["confirmed", "offline", "health"]

        click_button(page, "Send a test")
        expect(page.get_by_text("The test was delivered")).to_be_visible()
        assert Webhook(secret).verify(receiver.requests[0].body, receiver.requests[0].headers)
        receiver.choose_status = lambda body: 500
        click_button(page, "Send a test")
        expect(page.get_by_role("main").get_by_role("alert")).to_contain_text("500")

    click_button(page, "Delete channel")
    click_button(page, "Delete")
    expect(page.get_by_text("No channels yet")).to_be_visible()


def add_channel(gateway, url="http://127.0.0.1:1", **fields):
    with gateway.create_client() as api:
        return api.post("/channels", json={"kind": "webhook", "url": url, **fields}).raise_for_status().json()["id"]


def test_a_concurrent_edit_is_not_overwritten(page, open_view, gateway, store):
    channel_id = add_channel(gateway, min_score=0.555)
    open_view("channels")
    click_button(page, "Edit")
    page.get_by_label("Name", exact=True).fill("Control room")
    with gateway.create_client() as api:
        api.patch(f"/channels/{channel_id}", json={"name": "Desk", "subjects": ["closed"]})
    click_button(page, "Save")
    expect(page.get_by_role("dialog").get_by_role("alert")).to_contain_text("replace: name")
    assert store.channels.get(channel_id).name == "Desk"
    click_button(page, "Save")
    expect(page.get_by_role("heading", name="Control room")).to_be_visible()
    channel = store.channels.get(channel_id)
    assert (channel.subjects, channel.min_score) == (["closed"], 0.555)


def test_a_new_port_asks_for_the_credentials_again(page, open_view, gateway, store):
    channel_id = add_channel(gateway, username="me", password="secret")
    open_view("channels")
    click_button(page, "Edit")
    page.get_by_label("Address").fill("http://127.0.0.1:2")
    expect(page.get_by_label("Password", exact=True)).to_have_attribute("placeholder", re.compile("Enter again"))
    click_button(page, "Save")
    expect(page.get_by_role("dialog").get_by_role("alert")).to_contain_text("username and password again")
    assert store.channels.get(channel_id).password == "secret"
    page.get_by_label("Remove the stored username and password").check()
    click_button(page, "Save")
    expect(page.get_by_text("Webhook · 127.0.0.1:2")).to_be_visible()
    assert store.channels.get(channel_id).password == ""


def test_a_failure_replaces_the_test_result_and_appears_on_other_pages(page, open_view, gateway, store):
    with HttpReceiver() as receiver:
        channel_id = add_channel(gateway, receiver.url)
        open_view("channels")
        click_button(page, "Send a test")
        expect(page.get_by_text("The test was delivered")).to_be_visible()
    store.channels.get_queue(channel_id).mark_dropped(b"", "the receiver answered HTTP 422")
    expect(page.get_by_text("Failing", exact=True)).to_be_visible()
    expect(page.get_by_text("The test was delivered")).to_be_hidden()
    click_link(page, "Incidents")
    expect(page.locator(".banner")).to_contain_text("channel is failing. Notification channels have dropped 1 alert.")
    click_link(page, "Notifications")
    click_button(page, "Acknowledge dropped")
    expect(page.locator(".banner")).not_to_contain_text("dropped")


def test_turning_a_channel_off_keeps_its_waiting_alerts_until_they_are_discarded(page, open_view, gateway, store):
    channel_id = add_channel(gateway)
    store.redis.rpush(keys.NOTIFICATIONS_PREFIX + channel_id, "first", "second")
    open_view("channels")
    click_button(page, "Turn off")
    expect(page.get_by_text("2 waiting alerts will be sent when you turn the channel on.")).to_be_visible()
    click_button(page, "Delete channel")
    expect(page.get_by_role("dialog")).to_contain_text("Its 2 waiting alerts will be discarded.")
    click_button(page, "Cancel")
    click_button(page, "Discard waiting")
    click_button(page, "Discard")
    expect(page.get_by_text("2 notices dropped")).to_be_visible()
    expect(page.get_by_role("button", name="Discard waiting")).to_be_hidden()
