"""Rendering of self-contained HTML reports, with inline SVG charts and no scripts."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from schemas.datasets import LabelledInterval
from schemas.incidents import Incident, ScanResult
from service.terminal import escape_text

CHART_BIN_COUNT = 600


@dataclass(frozen=True)
class Timeline:
    index: int
    name: str
    length_s: float
    analysed_s: float
    error: str | None
    peak: float
    curve: str
    """SVG polyline points in a 100 x 100 view box."""
    incidents: list[Incident]
    events: Sequence[LabelledInterval]

    def get_rectangle(self, start_s: float, end_s: float | None) -> tuple[float, float]:
        """Return the x and width of a time interval in the view box, with a minimum width so that it is visible."""
        end_s = self.analysed_s if end_s is None else min(end_s, self.length_s)
        return round(100 * start_s / self.length_s, 2), round(max(0.2, 100 * (end_s - start_s) / self.length_s), 2)


def build_timeline(index: int, result: ScanResult, events: Sequence[LabelledInterval] = ()) -> Timeline:
    """Build a step chart of the scores, with the maximum score in each of CHART_BIN_COUNT time bins."""
    length_s = max(result.duration_s or 0, result.analysed_s, 1e-3)
    maxima: dict[int, float] = {}
    for score in result.scores:
        bin_index = int(score.t / length_s * CHART_BIN_COUNT)
        maxima[bin_index] = max(score.score, maxima.get(bin_index, 0.0))
    edges = np.append(np.array([*maxima]) / CHART_BIN_COUNT, result.analysed_s / length_s)
    curve = format_svg_points(edges.repeat(2), [0, *np.repeat([*maxima.values()], 2), 0])
    peak = max(maxima.values(), default=0.0)
    return Timeline(
        index, result.video, length_s, result.analysed_s, result.error, peak, curve, result.incidents, events
    )


def format_svg_points(xs: Iterable[float], ys: Iterable[float]) -> str:
    """Scale coordinates in [0, 1], with y upwards, to the view box. Drop points that are equal after rounding."""
    return " ".join(dict.fromkeys(f"{100 * x:.2f},{100 * (1 - y):.1f}" for x, y in zip(xs, ys, strict=True)))


def format_duration(seconds: float) -> str:
    minutes, tenths = divmod(round(seconds * 10), 600)
    hours, minutes = divmod(minutes, 60)
    return f"{hours}:{minutes:02}:{tenths // 10:02}" if hours else f"{minutes}:{tenths / 10:04.1f}"


def format_count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def render_template(template: str, **values: object) -> bytes:
    environment = Environment(
        loader=PackageLoader("service.batch"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"duration": format_duration, "printable": escape_text}
    return environment.get_template(template).render(values).encode()
