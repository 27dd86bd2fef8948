"""Snapshots of the names that clients, dashboards, scripts and stored data depend on."""

import json
import re

import pytest
from prometheus_client.parser import text_string_to_metric_families
from typer.testing import CliRunner

from service.cli.main import app
from tests.support.service import ROOT, Service
from tests.support.videos import write_video
from tests.support.waiting import wait_until

COMMANDS = [
    "",
    "serve",
    "scan",
    "eval",
    "curve",
    "learn",
    "bench",
    "gateway",
    "worker watch",
    "worker inference",
    "worker review",
]


@pytest.fixture(scope="module")
def running_service(tmp_path_factory):
    with Service(tmp_path_factory.mktemp("public-names")) as service:
        yield service


def remove_descriptions(node):
    """Return a copy of an OpenAPI document without its descriptions."""
    if isinstance(node, list):
        return [remove_descriptions(item) for item in node]
    if isinstance(node, dict):
        return {key: remove_descriptions(value) for key, value in node.items() if key != "description"}
    return node


def test_openapi_document_matches_snapshot(running_service, assert_matches_snapshot):
    document = remove_descriptions(running_service.get("/openapi.json"))
    assert_matches_snapshot("openapi.json", json.dumps(document, indent=1, sort_keys=True) + "\n")


def test_metric_names_match_snapshot(running_service, assert_matches_snapshot, tmp_path):
    running_service.set_definitions()
    stream_id = running_service.upload_video(write_video(tmp_path / "red.mp4", [("grey", 2), ("red", 3)]))
    running_service.wait_for_state(stream_id, "done")
    wait_until(
        lambda: all(name in running_service.api.get("/metrics").text for name in ("windows_total", "vlm_latency"))
    )
    families = text_string_to_metric_families(running_service.api.get("/metrics").text)
    lines = {
        " ".join([family.name, family.type, *sorted({label for sample in family.samples for label in sample.labels})])
        for family in families
    }
    assert_matches_snapshot("metrics.txt", "\n".join(sorted(lines)) + "\n")


def test_help_matches_snapshot(assert_matches_snapshot, monkeypatch):
    monkeypatch.setattr("typer.rich_utils.MAX_WIDTH", 120)
    monkeypatch.setattr("typer.rich_utils.FORCE_TERMINAL", False)
    pages = [CliRunner().invoke(app, [*command.split(), "--help"]).output for command in COMMANDS]
    assert_matches_snapshot("help.txt", re.sub(r" +\n", "\n", "".join(pages)))


def test_redis_key_patterns_match_snapshot(assert_matches_snapshot):
    sources = [path.read_text() for path in (ROOT / "schemas").rglob("*.py")]
    prefixes = {prefix for source in sources for prefix in re.findall(r"\b(?:watchword|ww):[\w:-]+", source)}
    assert_matches_snapshot("redis-keys.txt", "\n".join(sorted(prefixes)) + "\n")
