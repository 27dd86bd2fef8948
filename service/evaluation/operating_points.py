"""Event recall and the false-incident rate of a group of videos at one sensitivity. docs/cli.md defines each metric."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from schemas.base import Model
from schemas.definitions import normalize_phrase
from service.evaluation.confidence import Interval, compute_interval, compute_poisson_bound, draw_resamples
from service.evaluation.label_alignment import AlignedVideo
from service.evaluation.ranking_metrics import Float64Array

SECONDS_PER_DAY = 86_400


class OperatingPoint(Model):
    """Fractions are in 0..1. A metric is null where it is undefined, such as the recall of videos with no events."""

    sensitivity: float
    scenes: int
    events: int
    events_detected: int
    event_recall: float | None
    event_recall_same_label: float | None = Field(description="Over the events whose label is a scored class.")
    median_delay_s: float | None = Field(description="Over the detected events that have labelled times.")
    normal_clips: int
    normal_clips_with_incident: float | None
    normal_hours: float
    false_incidents: int
    false_incidents_per_day: float | None
    false_incidents_per_day_upper: float | None = Field(description="The one-sided 95% Poisson bound.")
    intervals: dict[str, Interval] = Field(description="95%, from a bootstrap over scenes.")


class _Counts(NamedTuple):
    """One video's counts, or arrays of their sums in each resample."""

    events: Float64Array | int
    detected: Float64Array | int
    scored_events: Float64Array | int
    same_label: Float64Array | int
    normal_clips: Float64Array | int
    normal_clips_with_incident: Float64Array | int
    normal_days: Float64Array | float
    false_incidents: Float64Array | int


def compute_operating_point(
    sensitivity: float, datasets: Sequence[Sequence[AlignedVideo]], label: str | None = None
) -> OperatingPoint:
    """Pool the videos of `datasets`. Given the normalised `label`, count only its events and false incidents."""
    datasets = [[video for video in videos if label is None or label in list_classes(video)] for videos in datasets]
    scene_indices = index_scenes(datasets)
    scene_count = len(set(scene_indices))
    # Row 0 is the data itself, and the other rows are its resamples.
    weights = np.vstack([np.ones(scene_count), draw_resamples(scene_count)])[:, scene_indices]
    outcomes = [_count_outcomes(video, label) for videos in datasets for video in videos]
    sums = weights @ np.array([counts for counts, _ in outcomes], float).reshape(-1, len(_Counts._fields))
    resampled, total = _Counts(*sums.T), _Counts(*sums[0].tolist())
    delay_weights = weights.repeat([len(delays_s) for _, delays_s in outcomes], axis=1)
    with np.errstate(invalid="ignore", divide="ignore"):
        metrics = {
            "event_recall": np.divide(resampled.detected, resampled.events),
            "event_recall_same_label": np.divide(resampled.same_label, resampled.scored_events),
            "median_delay_s": _compute_medians(np.array([*delays_s for _, delays_s in outcomes]), delay_weights),
            "normal_clips_with_incident": np.divide(resampled.normal_clips_with_incident, resampled.normal_clips),
            "false_incidents_per_day": np.divide(resampled.false_incidents, resampled.normal_days),
        }
    metrics = {name: np.where(np.isfinite(values), values, np.nan) for name, values in metrics.items()}
    false_count, days = int(total.false_incidents), float(total.normal_days)
    return OperatingPoint(
        **{name: None if np.isnan(values[0]) else values[0] for name, values in metrics.items()},
        sensitivity=sensitivity,
        scenes=scene_count,
        events=int(total.events),
        events_detected=int(total.detected),
        normal_clips=int(total.normal_clips),
        normal_hours=days * 24,
        false_incidents=false_count,
        false_incidents_per_day_upper=compute_poisson_bound(false_count) / days if days else None,
        intervals={name: interval for name, values in metrics.items() if (interval := compute_interval(values[1:]))},
    )


def list_classes(video: AlignedVideo) -> set[str]:
    """Return the normalised classes that were scored in `video` or are labelled in it."""
    return {*video.classes, *map(normalize_phrase, video.labels)}


def index_scenes(datasets: Sequence[Sequence[AlignedVideo]]) -> NDArray[np.intp]:
    """Return the scene index of each video in `datasets`. A scene's name is local to its dataset."""
    indices: dict[object, int] = {}
    keys = [(number, video.scene or video) for number, videos in enumerate(datasets) for video in videos]
    return np.array([indices.setdefault(key, len(indices)) for key in keys], np.intp)


def _count_outcomes(video: AlignedVideo, label: str | None) -> tuple[_Counts, list[float]]:
    """Return the counts of `video`, and the delays of its timed events."""
    events = [event for event in video.events if label is None or label in video.get_event_labels(event)]
    scored_events = [event for event in events if video.get_event_labels(event) & video.classes.keys()]
    false_count = sum(label in (None, normalize_phrase(incident.label)) for incident in video.false_incidents)
    is_scored = label is None or label in video.classes
    is_normal = is_scored and not video.events
    counts = _Counts(
        events=len(events),
        detected=sum(bool(video.find_detections(event)) for event in events),
        scored_events=len(scored_events),
        same_label=sum(map(video.has_matching_label, scored_events)),
        normal_clips=is_normal,
        normal_clips_with_incident=is_normal and false_count > 0,
        normal_days=video.compute_normal_s() / SECONDS_PER_DAY if is_scored else 0.0,
        false_incidents=false_count,
    )
    return counts, video.compute_delays_s([event for event in events if event.is_timed])


def _compute_medians(values: Float64Array, weights: Float64Array) -> Float64Array:
    """Return the median of `values` for each row of repeat counts in `weights`, or NaN if the row is all zeros."""
    if not len(values):
        return np.full(len(weights), np.nan)
    order = values.argsort()
    cumulative = weights[:, order].cumsum(axis=1)
    half = cumulative[:, -1:] / 2
    lower, upper = (values[order][mask.argmax(axis=1)] for mask in (cumulative >= half, cumulative > half))
    return np.where(half[:, 0] > 0, (lower + upper) / 2, np.nan)
