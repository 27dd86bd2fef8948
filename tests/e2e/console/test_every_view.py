"""Checks that apply to every view."""

import re

from playwright.sync_api import expect

from schemas.definitions import Lists
from schemas.graphs import Edge, Graph
from schemas.rules import Rules
from schemas.streams import StreamConfig
from schemas.tasks import ClassGraphs
from service.api.app import CONSOLE_DIRECTORY
from tests.support.browser import PHONE
from tests.support.gateway import create_incident, run_scripted_worker

MARKUP = '<marquee id="x">"&amp;?#/%</marquee>' + "w" * 60
UNNAMED = """() => [...document.querySelectorAll("a, button, input:not([hidden]), select, textarea")]
  .filter((one) => !(one.ariaLabel || one.textContent.trim() || one.labels?.[0]?.textContent.trim()))
  .map((one) => one.outerHTML)"""


def test_markup_stays_text_and_fits_a_phone_and_every_control_has_a_name(page, open_view, gateway, store):
    rules = Rules(regions={MARKUP: [(0.9, 0), (1, 0), (1, 1)]}, lines={"__proto__": ((0, 0), (0, 1))})
    store.streams.add(StreamConfig(id="door", kind="camera", name=MARKUP, rules=rules))
    store.definitions.put(Lists(abnormal=[MARKUP, "__proto__", "constructor"]))
    store.incidents.save_update(
        "opened", create_incident(label=MARKUP, explanation=MARKUP, paths=[f"{MARKUP} → {MARKUP}"])
    )
    with gateway.create_client() as api:
        api.post("/channels", json={"kind": "webhook", "url": "http://127.0.0.1:9/", "name": MARKUP}).raise_for_status()
    graph = Graph(label=MARKUP, layers=[[f"{MARKUP}!"], [MARKUP]], edges=[Edge(source=f"{MARKUP}!", target=MARKUP)])
    page.set_viewport_size(PHONE["viewport"])
    views = ["", "streams/door", "settings/door", "incidents", "incidents/one", "definitions", "graphs", "channels"]

    with run_scripted_worker(store, lambda request: ClassGraphs(graphs=[graph])):
        for view in views:
            open_view(view)
            expect(page.get_by_role("main").get_by_text(MARKUP).locator("visible=true").first).to_be_visible()
            assert page.locator("marquee").count() == 0, view
            assert page.evaluate("document.documentElement.scrollWidth") == PHONE["viewport"]["width"], view
            assert page.evaluate(UNNAMED) == [], view


def test_no_source_file_parses_markup():
    scripts = [script for script in CONSOLE_DIRECTORY.rglob("*.js") if script.parent.name != "vendor"]
    sinks = re.compile(r"([iI]nner|outer|Adjacent|set)HTML|document\.write|DOMParser|srcdoc|\beval\(")
    assert scripts
    assert [script.name for script in scripts if sinks.search(script.read_text())] == []


def test_every_component_enables_type_checking():
    scripts = list((CONSOLE_DIRECTORY / "ui").rglob("*.js"))
    assert scripts
    assert [script.name for script in scripts if not script.read_text().startswith("// @ts-check")] == []
