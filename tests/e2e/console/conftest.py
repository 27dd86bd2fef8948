import pytest
from playwright.sync_api import expect

from schemas.streams import StreamConfig
from tests.support.browser import DESKTOP, launch_chromium
from tests.support.gateway import TOKEN, Gateway

TIMEOUT_MS = 60_000
expect.set_options(timeout=TIMEOUT_MS)


@pytest.fixture(scope="package")
def browser():
    """Playwright runs an event loop in this thread, so it must be gone before other tests start theirs."""
    with launch_chromium() as browser:
        yield browser


@pytest.fixture
def page(browser):
    """Any script error or breach of the Content-Security-Policy fails the test."""
    with browser.new_context(**DESKTOP, timezone_id="Europe/Berlin", locale="en-GB") as context:
        context.set_default_timeout(TIMEOUT_MS)
        page, problems = context.new_page(), []
        page.on("pageerror", lambda error: problems.append(error.stack))
        page.on("console", lambda line: "Content Security Policy" in line.text and problems.append(line.text))
        yield page
    assert problems == []


@pytest.fixture
def gateway(store):
    with Gateway(store) as gateway:
        yield gateway


@pytest.fixture
def open_view(page, gateway):
    def open_view(address="", token=TOKEN):
        page.request.post(f"{gateway.url}/session", headers={"Authorization": f"Bearer {token}"})
        page.goto(f"{gateway.url}/#/{address}")

    return open_view


@pytest.fixture
def door_camera(store):
    config = StreamConfig(id="door", kind="camera", name="Front door", url="rtsp://127.0.0.1:9/…")
    return store.streams.add(config, "rtsp://127.0.0.1:9/door")
