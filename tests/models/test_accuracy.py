"""Floors on recall and false incidents with the default encoder, on real footage that is not in the repository."""

import json
import os
from pathlib import Path

import pytest
from typer.testing import CliRunner

from service.cli.main import app

SETS_DIRECTORY = Path(os.environ.get("TEST_SETS", Path(__file__).parents[3] / "shared" / "data"))
CLIPS_PER_CLASS = {"falls": 1, "fights": 3}

pytestmark = [
    pytest.mark.models,
    pytest.mark.skipif(not SETS_DIRECTORY.is_dir(), reason=f"no labelled sets in {SETS_DIRECTORY}: set TEST_SETS"),
]


def copy_subset(name, output_directory):
    """Link evenly spaced normal and abnormal test clips of a set into `output_directory`, with their labels."""
    source = SETS_DIRECTORY / name
    header, *rows = (source / "labels.csv").read_text().splitlines()
    normal = [row for row in rows if ",test,normal," in row]
    abnormal = [row for row in rows if ",test," in row and row not in normal]
    count = CLIPS_PER_CLASS[name]
    selected = [*group[:: len(group) // count][:count] for group in (normal, abnormal)]
    (output_directory / "labels.csv").write_text("\n".join([header, *selected]))
    for file_name in {"definitions.json", *(row.partition(",")[0] for row in selected)}:
        (output_directory / file_name).symlink_to(source / file_name)


@pytest.mark.timeout(600)
@pytest.mark.parametrize(("name", "min_recall", "max_false_incidents"), [("falls", 0.5, 0), ("fights", 0.5, 1)])
def test_recall_and_false_incidents_stay_within_limits(components, tmp_path, name, min_recall, max_false_incidents):
    copy_subset(name, tmp_path)
    arguments = ["eval", str(tmp_path), "--review", "off", "--json"]
    result = CliRunner().invoke(app, arguments, obj=components, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    metrics = json.loads(result.stdout)
    assert metrics["event_recall"] >= min_recall
    assert metrics["false_incidents"] <= max_false_incidents
