"""Builds labelled videos and scan results for tests of the metrics."""

from pathlib import Path

from schemas.datasets import LabelledInterval, LabelledVideo
from schemas.incidents import Incident, ScanResult, Score


def make_video(*events, name="a", scene=None):
    return LabelledVideo(name, Path(name), "test", tuple(LabelledInterval(*event) for event in events), scene=scene)


def make_result(values, incidents=(), step_s=1.0, error=None):
    """`values` contains a score, or the scores by class, for each step."""
    classes = [value if isinstance(value, dict) else {"fall": value} for value in values]
    scores = [
        Score(t=i * step_s, score=max(class_scores.values()), classes=class_scores)
        for i, class_scores in enumerate(classes)
    ]
    duration_s = len(values) * step_s
    return ScanResult(
        video="a", duration_s=duration_s, analysed_s=duration_s, error=error, scores=scores, incidents=list(incidents)
    )


def make_incident(start_s, end_s, alert_s=None, status="confirmed", label="fall"):
    return Incident(
        id="i",
        stream_id="s",
        label=label,
        start_s=start_s,
        end_s=end_s,
        alert_s=start_s if alert_s is None else alert_s,
        peak_s=start_s,
        score=0.9,
        status=status,
        explanation="",
        definitions_version=1,
    )
