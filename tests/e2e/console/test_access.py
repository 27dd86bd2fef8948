from playwright.sync_api import expect

from tests.support.browser import click_button
from tests.support.gateway import READ_TOKEN, TOKEN, create_incident


def test_a_wrong_token_is_rejected_and_a_valid_one_leads_to_the_linked_incident(page, gateway, store, door_camera):
    store.incidents.save_update("opened", create_incident())
    page.goto(f"{gateway.url}/#/incidents/one")
    page.get_by_label("Token").fill("wrong – ключ")
    click_button(page, "Sign in")
    expect(page.get_by_role("alert")).to_contain_text("not right")
    page.get_by_label("Token").fill(f" {TOKEN} ")
    click_button(page, "Sign in")
    expect(page.get_by_role("heading", level=1)).to_have_text("fall")


def test_the_printed_link_signs_in_and_leaves_no_token_behind(page, gateway):
    page.goto(f"{gateway.url}/#token={TOKEN}")
    expect(page.get_by_text("Nothing to watch yet")).to_be_visible()
    assert page.url == f"{gateway.url}/"
    assert TOKEN not in str(page.context.storage_state())
    click_button(page, "Sign out")
    expect(page.get_by_label("Token")).to_be_focused()
    assert page.request.get(f"{gateway.url}/streams").status == 401


def test_a_session_that_ends_returns_to_signing_in(page, open_view):
    open_view()
    expect(page.get_by_text("Alerts on")).to_be_visible()
    page.context.clear_cookies()
    page.evaluate("location.hash = '#/incidents'")  # Not by its link, which a poll that is refused first removes.
    expect(page.get_by_label("Token")).to_be_visible()


def test_a_read_only_token_is_offered_nothing_that_changes_anything(page, open_view, store, door_camera):
    store.incidents.save_update("opened", create_incident())
    for address, title in {
        "": "Wall",
        "streams/door": "Front door",
        "settings/door": "Settings",
        "incidents/one": "fall",
        "definitions": "Definitions",
        "graphs": "Graphs",
        "channels": "Notifications",
    }.items():
        open_view(address, READ_TOKEN)
        expect(page.get_by_role("heading", level=1)).to_have_text(title)
        usable = page.locator("main :is(button, input, textarea):enabled:visible").all_inner_texts()
        assert set(usable) <= {"2 min", "15 min", "1 h", "4 h", "Try again"}, address
