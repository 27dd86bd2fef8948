"""Prints a load test's report as text."""

from collections.abc import Iterable, Iterator, Sequence
from statistics import fmean, median

from rich import box
from rich.table import Table

from service.batch.html_report import format_count
from service.loadtest.results import LoadTestReport, ResourceReading, TrialResult
from service.terminal import create_console, escape_text

SOAK_ROW_COUNT = 12
STAGES = ("decode", "watch", "inference", "review", "gateway", "redis", "player")


def summarize_trial(trial: TrialResult) -> str:
    cameras = format_count(trial.cameras, "camera")
    return f"{cameras}: held" if trial.held else f"{cameras}: not held, as {'; '.join(trial.failures)}"


def print_report(report: LoadTestReport, searched: bool, soak: bool) -> None:
    """Print all trials, then details of the largest that held (or else the smallest), then the conclusion."""
    console = create_console()
    trials = sorted(report.trials, key=lambda trial: trial.cameras)
    best = next((trial for trial in reversed(trials) if trial.held), trials[0])
    limit = next((trial for trial in trials if not trial.held), best)
    cameras = f"{report.resolution} at 15 frames/s, motion {report.motion:.0%} of the time, {report.footage}."
    machine = f"{report.cores} cores; {' and '.join(report.models)}; ready in {report.ready_s:.1f} s."
    console.print(escape_text(cameras), escape_text(machine), sep="\n")
    headings = "Cameras", "Scored (worst)", "Still", "p95", "Verdict", "Reviewed", "Held"
    console.print(_build_table(headings, map(_format_trial_row, trials)))
    console.print(f"With {format_count(best.cameras, 'camera')}:")
    console.print(_build_stage_table(best))
    console.print(*_describe_trial(best), sep="\n")
    if soak:
        console.print(_build_reading_table(best.readings))
        console.print(_describe_growth(best.readings))
    capacity = f"This machine holds {format_count(report.cameras_held, 'camera')}"
    console.print(f"\n{capacity if searched else summarize_trial(best)}. Bottleneck: {limit.bottleneck}.", style="bold")


def _build_table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> Table:
    table = Table(*headings, box=box.SIMPLE_HEAD)
    for row in rows:
        table.add_row(*row)
    return table


def _format_trial_row(trial: TrialResult) -> list[str]:
    scored = f"{trial.scored_share:.1%} ({trial.worst_scored_share:.1%})"
    verdicts_s = [event.verdict_s for event in trial.events if event.verdict_s is not None]
    verdict = f"{max(verdicts_s):.1f} s" if verdicts_s else "none"
    metrics = [scored, f"{trial.still_share:.0%}", f"{trial.latency_p95_s:.2f} s", verdict]
    return [str(trial.cameras), *metrics, f"{trial.reviewed_share:.0%}", "yes" if trial.held else "no"]


def _build_stage_table(trial: TrialResult) -> Table:
    costs = {
        "decode": f"{1000 * trial.cores.get('decode', 0) / trial.cameras:.1f} ms per camera-second",
        "watch": f"encoder {trial.embed_ms or 0:.1f} ms per image, detection {trial.detect_ms or 0:.1f} ms per sample",
        "review": f"{trial.review_s:.1f} s per window" if trial.review_s else "no window reviewed",
        "player": "camera simulation and measurement",
    }
    memory = {stage: f"{mb:.0f} MB" for stage, mb in trial.memory_mb.items()}
    stages = [stage for stage in STAGES if stage in trial.cores]
    rows = ([stage, f"{trial.cores[stage]:.2f}", memory.get(stage, ""), costs.get(stage, "")] for stage in stages)
    return _build_table(("Stage", "Cores", "Memory", "Cost"), rows)


def _describe_trial(trial: TrialResult) -> Iterator[str]:
    per_camera = "" if trial.camera_mb is None else f", {trial.camera_mb:.1f} MB for each added camera"
    delays_s = [event.delay_s for event in trial.events if event.delay_s is not None]
    verdicts_s = [event.verdict_s for event in trial.events if event.verdict_s is not None]
    dismissed_count = sum(event.status == "dismissed" for event in trial.events)
    yield f"Memory: {sum(trial.memory_mb.values()):.0f} MB in total{per_camera}."
    yield (
        f"Events: {len(delays_s)} of {len(trial.events)} raised an alert, and review dismissed {dismissed_count} of "
        f"those. Other incidents: {trial.other_incidents}."
    )
    for name, values in (("Delay from onset", delays_s), ("Time to verdict", verdicts_s)):
        if values:
            yield f"{name}: median {median(values):.1f} s, maximum {max(values):.1f} s."
    if trial.detector_ms is not None:
        yield f"Object detector: {trial.detector_ms:.0f} ms per frame, on {trial.searched_share:.0%} of the frames due."
    if not trial.reviewing or not delays_s:
        yield f"Time to verdict was not tested: {'no event raised an alert' if trial.reviewing else 'review is off'}."


def _build_reading_table(readings: Sequence[ResourceReading]) -> Table:
    selected = readings[:: -max(1, len(readings) // SOAK_ROW_COUNT)][::-1]  # Always includes the last reading.
    rows = ([f"{r.t / 60:.1f}", f"{r.memory_mb:.0f} MB", str(r.handles), f"{r.redis_mb:.2f} MB"] for r in selected)
    return _build_table(("Minute", "Memory", "File handles", "Redis"), rows)


def _describe_growth(readings: Sequence[ResourceReading]) -> str:
    third = max(1, len(readings) // 3)
    middle, last = readings[-2 * third : -third], readings[-third:]
    memory, handles, redis = (
        fmean(getattr(reading, name) for reading in last) - fmean(getattr(reading, name) for reading in middle)
        for name in ("memory_mb", "handles", "redis_mb")
    )
    return f"Last third minus middle third: memory {memory:+.0f} MB, handles {handles:+.1f}, Redis {redis:+.2f} MB."
