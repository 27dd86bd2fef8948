"""The result of `curve`: operating points across sensitivities, overall, by dataset and by class."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from pydantic import Field

from schemas.base import Model
from schemas.datasets import LabelledVideo
from schemas.incidents import ScanResult
from schemas.settings import DetectionSettings
from service.evaluation.confidence import Interval, compute_interval, draw_resamples
from service.evaluation.label_alignment import AlignedVideo
from service.evaluation.metrics import ExcludedVideo, list_excluded_videos, rank_clips, rank_frames
from service.evaluation.operating_points import OperatingPoint, compute_operating_point, index_scenes, list_classes

type Curve = list[OperatingPoint]
type AlignedSweep = dict[float, list[AlignedVideo]]


@dataclass(frozen=True)
class DatasetSweep:
    name: str
    videos: Sequence[LabelledVideo]
    results: dict[float, list[ScanResult]]
    """The first-emitted result of each video, by sensitivity."""
    has_profile: bool = False


class Auc(Model):
    kind: Literal["frame", "clip"]
    value: float
    interval: Interval | None
    sensitivity: float


class DatasetCurve(Model):
    name: str
    videos: int
    left_out: list[ExcludedVideo]
    has_profile: bool
    auc: Auc | None
    points: Curve


class CurveReport(Model):
    overall: Curve
    sets_with_events: Curve
    sets_without_events: Curve
    sets: list[DatasetCurve]
    classes: dict[str, Curve]
    skipped: dict[str, str] = Field(description="The reason, by path.")


def build_curve_report(sweeps: Sequence[DatasetSweep], skipped: dict[str, str]) -> CurveReport:
    """All `sweeps` must have the same sensitivities."""
    sensitivities = sorted(sweeps[0].results)

    def compute_curve(group: Sequence[AlignedSweep], label: str | None = None) -> Curve:
        return [compute_operating_point(value, [sweep[value] for sweep in group], label) for value in sensitivities]

    aligned, sets = [], []
    with_events, without_events = list[AlignedSweep](), list[AlignedSweep]()
    for sweep in sweeps:
        videos, left_out = _align_sweep(sweep)
        aligned.append(videos)
        (with_events if any(video.events for video in sweep.videos) else without_events).append(videos)
        sets.append(
            DatasetCurve(
                name=sweep.name,
                videos=len(sweep.videos) - len(left_out),
                left_out=left_out,
                has_profile=sweep.has_profile,
                auc=_compute_auc(videos),
                points=compute_curve([videos]),
            )
        )
    labels = sorted({*list_classes(video) for videos in aligned for video in videos[sensitivities[0]]})
    return CurveReport(
        overall=compute_curve(aligned),
        sets_with_events=compute_curve(with_events),
        sets_without_events=compute_curve(without_events),
        sets=sets,
        classes={label: compute_curve(aligned, label) for label in labels},
        skipped=skipped,
    )


def _align_sweep(sweep: DatasetSweep) -> tuple[AlignedSweep, list[ExcludedVideo]]:
    """A video that is excluded at one sensitivity is excluded at all, so that every point has the same videos."""
    excluded = {item.video: item for run in sweep.results.values() for item in list_excluded_videos(sweep.videos, run)}
    aligned = {
        sensitivity: [
            AlignedVideo(*pair) for pair in zip(sweep.videos, run, strict=True) if pair[0].name not in excluded
        ]
        for sensitivity, run in sweep.results.items()
    }
    return aligned, list(excluded.values())


def _compute_auc(sweep: AlignedSweep) -> Auc | None:
    """Return frame AUC if every event is timed, and otherwise clip AUC, at the sensitivity nearest the default."""
    default = DetectionSettings.model_fields["sensitivity"].default
    sensitivity = min(sweep, key=lambda value: abs(value - default))
    videos = sweep[sensitivity]
    is_timed = all(event.is_timed for video in videos for event in video.events)
    ranking = rank_frames(videos) if is_timed else rank_clips(videos)
    if (value := ranking.compute_auc(np.ones(len(videos)))) is None:
        return None
    scene_indices = index_scenes([videos])
    interval = compute_interval([*map(ranking.compute_auc, draw_resamples(len(set(scene_indices)))[:, scene_indices])])
    return Auc(kind="frame" if is_timed else "clip", value=value, interval=interval, sensitivity=sensitivity)
