"""Formats the metrics of `eval` as a terminal table or an HTML page."""

from collections.abc import Sequence

import numpy as np
from rich import box
from rich.table import Table

from schemas.datasets import LabelledVideo
from schemas.definitions import Lists
from schemas.incidents import ScanResult
from service.batch.html_report import build_timeline, format_count, format_svg_points, render_template
from service.evaluation.confidence import Interval
from service.evaluation.metrics import DetectionMetrics, Evaluation, align_results, rank_clips, rank_frames
from service.terminal import create_console, escape_text

HEADINGS = ("Figure", "After review", "First emitted")
METRICS = {
    "frame_auc": ("Frame AUC", ".1%"),
    "frame_ap": ("Frame AP", ".1%"),
    "clip_auc": ("Clip AUC", ".1%"),
    "mauc": ("mAUC", ".1%"),
    "event_recall": ("Events caught", ".0%"),
    "event_recall_same_label": ("Events caught under their own label", ".0%"),
    "median_delay_s": ("Median delay from onset, s", ".1f"),
    "true_incidents_dismissed": ("True incidents dismissed", ".0%"),
    "normal_clips_with_incident": ("Normal clips with an incident", ".0%"),
    "false_incidents": ("False incidents", "d"),
    "false_incidents_opened": ("False incidents, with dismissed ones", "d"),
    "false_incidents_per_hour": ("False incidents per hour", ".1f"),
    "false_incidents_per_hour_upper": ("False incidents per hour, 95% upper bound", ".1f"),
}


def _build_rows(evaluation: Evaluation) -> list[list[str]]:
    stages = (evaluation, evaluation.first_emitted)
    rows = [[title, *(_format_cell(stage, name, spec) for stage in stages)] for name, (title, spec) in METRICS.items()]
    for label in evaluation.class_auc:
        cells = (format_estimate(stage.class_auc[label], None, ".1%") for stage in stages)
        rows.append([f"AUC of {escape_text(label)}", *cells])
    return rows


def _format_summary(evaluation: Evaluation) -> str:
    return (
        f"{format_count(evaluation.videos, 'video')}: {format_count(evaluation.events, 'event')}, "
        f"{format_count(evaluation.normal_clips, 'normal clip')}, "
        f"{evaluation.normal_hours * 60:.1f} minutes outside events. "
        "Brackets show 95% confidence intervals over videos."
    )


def print_metrics(title: str, evaluation: Evaluation) -> None:
    table = Table(*HEADINGS, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for row in _build_rows(evaluation):
        table.add_row(*row)
    console = create_console()
    console.print(escape_text(title), style="bold")
    console.print(_format_summary(evaluation), "", table, sep="\n")


def render_page(
    title: str,
    evaluation: Evaluation,
    lists: Lists,
    videos: Sequence[LabelledVideo],
    stages: tuple[Sequence[ScanResult], Sequence[ScanResult]],
) -> bytes:
    """Render the HTML report. `stages` is (results after review, results as first emitted)."""
    plots: dict[str, dict[str, str]] = {}
    for stage, results in zip(HEADINGS[1:], stages, strict=True):
        aligned = align_results(videos, results)
        for name, ranking in (("Frames", rank_frames(aligned)), ("Clips, by peak score", rank_clips(aligned))):
            if curve := ranking.compute_roc(np.ones(len(aligned))):
                plots.setdefault(name, {})[stage] = format_svg_points(*(axis.round(3) for axis in curve))
    named = [result.model_copy(update={"video": video.name}) for video, result in zip(videos, stages[0], strict=True)]
    return render_template(
        "eval.html",
        title=title,
        summary=_format_summary(evaluation),
        lists=lists,
        headings=HEADINGS,
        rows=_build_rows(evaluation),
        excluded=evaluation.left_out,
        plots=plots,
        videos=[build_timeline(index, result, videos[index].events) for index, result in enumerate(named)],
    )


def format_estimate(value: float | None, interval: Interval | None, spec: str) -> str:
    text = "-" if value is None else format(value, spec)
    return f"{text} [{interval[0]:{spec}}, {interval[1]:{spec}}]" if interval else text


def _format_cell(metrics: DetectionMetrics, name: str, spec: str) -> str:
    return format_estimate(getattr(metrics, name), metrics.intervals.get(name), spec)
