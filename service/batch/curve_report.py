"""Formats the result of `curve` as terminal tables."""

from collections.abc import Iterable

from rich import box
from rich.table import Column, Table

from service.batch.evaluation_report import format_estimate
from service.evaluation.curves import Curve, CurveReport
from service.evaluation.operating_points import OperatingPoint
from service.terminal import create_console, escape_text

COLUMNS = {
    "sensitivity": ("Sensitivity", "g"),
    "events": ("Events", "d"),
    "event_recall": ("Recall", ".0%"),
    "event_recall_same_label": ("Same label", ".0%"),
    "median_delay_s": ("Delay, s", ".1f"),
    "normal_clips_with_incident": ("Normal clips with incident", ".0%"),
    "normal_hours": ("Normal hours", ".2f"),
    "false_incidents": ("False", "d"),
    "false_incidents_per_day": ("Per camera-day", ".0f"),
    "false_incidents_per_day_upper": ("Poisson bound", ".0f"),
}


def print_curves(report: CurveReport) -> None:
    overall = [("all", report.overall)]
    if report.sets_with_events[0].scenes and report.sets_without_events[0].scenes:
        overall += [("with events", report.sets_with_events), ("without events", report.sets_without_events)]
    classes = {
        label: curve
        for label, curve in report.classes.items()
        if any(point.events or point.false_incidents for point in curve)
    }
    tables = [
        _build_curve_table("Sets", overall),
        _build_curve_table("Set", [(dataset.name, dataset.points) for dataset in report.sets]),
        _build_curve_table("Class", classes.items()),
        _build_auc_table(report),
    ]
    console = create_console()
    console.print("Review is off. Brackets show 95% confidence intervals over scenes.")
    for table in tables:
        if table.row_count:
            console.print("", table, sep="\n")


def _build_curve_table(heading: str, curves: Iterable[tuple[str, Curve]]) -> Table:
    table = _create_table(heading, *(title for title, _ in COLUMNS.values()))
    for name, curve in curves:
        for point in curve:
            table.add_row(escape_text(name), *_format_point(point))
        table.add_section()
    return table


def _format_point(point: OperatingPoint) -> list[str]:
    return [format_estimate(getattr(point, key), point.intervals.get(key), spec) for key, (_, spec) in COLUMNS.items()]


def _build_auc_table(report: CurveReport) -> Table:
    table = _create_table("Set", "Videos", "Profile", "AUC over", "AUC, first emitted")
    for dataset in report.sets:
        if auc := dataset.auc:
            profile, value = "yes" if dataset.has_profile else "no", format_estimate(auc.value, auc.interval, ".1%")
            table.add_row(escape_text(dataset.name), str(dataset.videos), profile, f"{auc.kind}s", value)
    return table


def _create_table(*headings: str) -> Table:
    columns = (Column(heading, overflow="fold") for heading in headings)
    return Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
