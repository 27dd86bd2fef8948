"""Headless Chromium, with everything that would reach beyond loopback turned off."""

import shutil
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
DESKTOP = {"viewport": {"width": 1440, "height": 900}}
PHONE = {"viewport": {"width": 375, "height": 740}, "is_mobile": True, "has_touch": True}


@contextmanager
def launch_chromium():
    program = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    assert program, "the console's tests need chromium on PATH"
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=program, args=FLAGS) as browser:
        yield browser


def click_button(scope, name):
    scope.get_by_role("button", name=name, exact=True).click()


def click_link(scope, name):
    scope.get_by_role("link", name=name, exact=True).click()


def get_region(page, name):
    return page.get_by_role("region", name=name, exact=True)
