"""The console and the API reference, under a path prefix and behind basic authentication."""

import pytest
from playwright.sync_api import expect

from tests.support.browser import DESKTOP, click_button
from tests.support.gateway import TOKEN
from tests.support.proxy import CREDENTIALS, ReverseProxy


@pytest.fixture
def proxy(gateway):
    with ReverseProxy(gateway.port) as proxy:
        yield proxy


@pytest.fixture
def page(browser):
    with browser.new_context(**DESKTOP, http_credentials=CREDENTIALS) as context:
        yield context.new_page()


def test_sign_in_works_behind_basic_authentication(page, proxy):
    page.goto(f"{proxy.url}/")
    page.get_by_label("Token").fill("wrong")
    click_button(page, "Sign in")
    expect(page.get_by_role("alert")).to_contain_text("not right")
    page.get_by_label("Token").fill(TOKEN)
    click_button(page, "Sign in")
    expect(page.get_by_text("Nothing to watch yet")).to_be_visible()
    click_button(page, "Sign out")
    expect(page.get_by_label("Token")).to_be_visible()
    assert proxy.challenged_paths == ["/cameras/"]  # Each challenge is a password prompt.


def test_the_api_reference_sends_requests_under_the_prefix(page, proxy):
    page.goto(f"{proxy.url}/docs")
    page.locator('[data-path="/healthz"]').click()
    click_button(page, "Try it out")
    with page.expect_response("**/healthz") as response:
        click_button(page, "Execute")
    assert (response.value.url, response.value.status) == (f"{proxy.url}/healthz", 200)
