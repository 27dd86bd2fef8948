"""Replays stored embeddings of the demo scene, and compares scores, incidents and review windows with golden files."""

import json
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pytest

from schemas.reviews import Verdict
from schemas.rules import Rules
from schemas.settings import DetectionSettings
from tests.unit.workers.detection.golden.recording import CASES, load_recording
from workers.detection.stream_analyzer import StreamAnalyzer
from workers.pipeline.model_builder import build_detection_model

SCORE_TOLERANCE = 2e-3
"""Covers the differences between CPUs in float32 matrix products."""


def replay_demo(definitions, review, evidence, origin):
    """Run the recording through detection, answering each window at once with `evidence` for every class."""
    encoder, observations = load_recording()
    model = build_detection_model(encoder, definitions)
    analyzer = StreamAnalyzer("demo", model, Rules(), DetectionSettings(review=review), origin)
    scores, updates, windows = [], [], []

    def record_result(result):
        scores.extend([[result.score.t, *result.score.classes.values()]] if result.score else [])
        updates.extend(result.updates)
        for window in result.windows:
            windows.append([window.id, window.suspicious, *(frame.t for frame in window.frames)])
            answers = dict.fromkeys(window.questions, evidence)
            verdict = Verdict(window_id=window.id, stream_id="demo", outcome="judged", evidence=answers)
            record_result(analyzer.apply_verdict(verdict))

    for observation in observations:
        record_result(analyzer.process_observation(observation, b"snapshot", b"frame"))
    record_result(analyzer.interrupt())
    fields = {"id", "label", "start_s", "alert_s", "end_s", "status", "source"}
    incidents = {update.incident.id: update.incident for update in updates}.values()
    return {
        "incidents": [incident.model_dump(include=fields) for incident in incidents],
        "incident_scores": [incident.score for incident in incidents],
        "windows": windows,
        "scores": np.round(scores, 4).tolist(),
    }


@pytest.mark.parametrize(
    ("case", "review", "evidence", "origin"),
    [
        ("demo", "auto", 2.0, None),
        ("related-classes", "auto", -9.0, datetime(2027, 1, 1, tzinfo=UTC)),
        ("normal-only", "all", 3.0, None),
    ],
)
def test_replay_matches_golden_file(request, case, review, evidence, origin):
    actual = replay_demo(CASES[case], review, evidence, origin)
    path = Path(__file__).parent / f"{case}.json"
    if request.config.getoption("--update-snapshots"):
        path.write_text(json.dumps(actual).replace("], ", "],\n").replace("}, ", "},\n") + "\n")
    expected = json.loads(path.read_text())
    assert expected["incidents"]
    assert (actual["incidents"], actual["windows"]) == (expected["incidents"], expected["windows"])
    for name in ("scores", "incident_scores"):
        np.testing.assert_allclose(actual[name], expected[name], atol=SCORE_TOLERANCE)
