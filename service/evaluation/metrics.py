"""Detection metrics for a labelled dataset. docs/cli.md defines each one."""

from collections.abc import Callable, Sequence

import numpy as np
from pydantic import Field

from schemas.base import Model
from schemas.datasets import LabelledVideo
from schemas.definitions import normalize_phrase
from schemas.incidents import ScanResult
from service.evaluation.confidence import RESAMPLE_COUNT, compute_interval, compute_poisson_bound, draw_resamples
from service.evaluation.label_alignment import AlignedVideo, get_exclusion_reason, is_dismissed
from service.evaluation.ranking_metrics import Float64Array, Ranking

type Statistic = Callable[[Float64Array], float | None]
"""Computes a metric from the number of times that each video occurs in a resample."""
type Statistics = dict[str, Statistic]


class DetectionMetrics(Model):
    """Fractions are in 0..1. A metric is null where it is undefined, such as the AUC of videos with no events."""

    frame_auc: float | None
    frame_ap: float | None
    clip_auc: float | None
    mauc: float | None
    class_auc: dict[str, float | None]
    events: int
    event_recall: float | None
    event_recall_same_label: float | None
    median_delay_s: float | None
    true_incidents_dismissed: float | None
    normal_clips: int
    normal_clips_with_incident: float | None
    normal_hours: float
    false_incidents: int
    false_incidents_opened: int = Field(description="Also counts those that review dismissed.")
    false_incidents_per_hour: float | None
    false_incidents_per_hour_upper: float | None = Field(description="The one-sided 95% Poisson bound.")
    intervals: dict[str, tuple[float, float]] = Field(description="95%, from a bootstrap over videos.")


class ExcludedVideo(Model):
    video: str
    error: str


class Evaluation(DetectionMetrics):
    """The metrics after review, and those of the same videos before review in `first_emitted`."""

    videos: int
    left_out: list[ExcludedVideo]
    first_emitted: DetectionMetrics


def evaluate_results(
    videos: Sequence[LabelledVideo],
    results: Sequence[ScanResult],
    first_emitted: Sequence[ScanResult],
    resamples: int = RESAMPLE_COUNT,
) -> Evaluation:
    reviewed = compute_metrics(videos, results, resamples)
    left_out = list_excluded_videos(videos, results)
    return Evaluation(
        **dict(reviewed),
        videos=len(videos) - len(left_out),
        left_out=left_out,
        first_emitted=reviewed if first_emitted == results else compute_metrics(videos, first_emitted, resamples),
    )


def compute_metrics(
    videos: Sequence[LabelledVideo], results: Sequence[ScanResult], resamples: int = RESAMPLE_COUNT
) -> DetectionMetrics:
    """Compute the metrics over the videos that were read completely. `resamples=0` skips the confidence intervals."""
    aligned = align_results(videos, results)
    classes = rank_classes(aligned)
    statistics = _build_ranking_statistics(aligned, classes) | _build_incident_statistics(aligned)
    unit_counts = np.ones(len(aligned))
    false_count = sum(video.false_count for video in aligned)
    hours = sum(video.compute_normal_s() for video in aligned) / 3600
    return DetectionMetrics(
        **{name: statistic(unit_counts) for name, statistic in statistics.items()},
        class_auc={label: ranking.compute_auc(unit_counts) if ranking else None for label, ranking in classes.items()},
        events=sum(len(video.events) for video in aligned),
        normal_clips=sum(not video.events for video in aligned),
        normal_hours=hours,
        false_incidents=false_count,
        false_incidents_opened=sum(len(video.false_incidents) for video in aligned),
        false_incidents_per_hour=false_count / hours if hours else None,
        false_incidents_per_hour_upper=compute_poisson_bound(false_count) / hours if hours else None,
        intervals=compute_intervals(statistics, len(aligned), resamples),
    )


def align_results(videos: Sequence[LabelledVideo], results: Sequence[ScanResult]) -> list[AlignedVideo]:
    return [AlignedVideo(*pair) for pair in zip(videos, results, strict=True) if not get_exclusion_reason(*pair)]


def list_excluded_videos(videos: Sequence[LabelledVideo], results: Sequence[ScanResult]) -> list[ExcludedVideo]:
    errors = [(video.name, get_exclusion_reason(video, result)) for video, result in zip(videos, results, strict=True)]
    return [ExcludedVideo(video=name, error=error) for name, error in errors if error]


def rank_frames(aligned: Sequence[AlignedVideo], label: str | None = None) -> Ranking:
    scores = [video.get_scores(label) for video in aligned]
    truth = [video.get_ground_truth(label) for video in aligned]
    return Ranking(scores, truth, [video.lengths_s for video in aligned])


def rank_clips(aligned: Sequence[AlignedVideo]) -> Ranking:
    peaks = [np.array([video.peak_score]) for video in aligned]
    return Ranking(peaks, [np.array([float(bool(video.events))]) for video in aligned], [np.ones(1)] * len(aligned))


def rank_classes(aligned: Sequence[AlignedVideo]) -> dict[str, Ranking | None]:
    """Rank each label one-vs-rest. A dataset's only label uses the overall score if no class has its name."""
    labels = sorted({*video.labels for video in aligned})
    scored = {*video.classes for video in aligned}
    fallback = rank_frames(aligned) if len(labels) == 1 else None
    return {label: rank_frames(aligned, label) if normalize_phrase(label) in scored else fallback for label in labels}


def compute_intervals(statistics: Statistics, video_count: int, resamples: int) -> dict[str, tuple[float, float]]:
    """Compute a bootstrap confidence interval for each statistic, by resampling whole videos."""
    draws = draw_resamples(video_count, resamples)
    intervals = {name: compute_interval([*map(statistic, draws)]) for name, statistic in statistics.items()}
    return {name: interval for name, interval in intervals.items() if interval}


def _build_ranking_statistics(aligned: Sequence[AlignedVideo], classes: dict[str, Ranking | None]) -> Statistics:
    def compute_mauc(counts: Float64Array) -> float | None:
        if None in classes.values():
            return None
        aucs = [auc for ranking in classes.values() if ranking and (auc := ranking.compute_auc(counts)) is not None]
        return float(np.mean(aucs)) if aucs else None

    frames = rank_frames(aligned)
    return {
        "frame_auc": frames.compute_auc,
        "frame_ap": frames.compute_average_precision,
        "clip_auc": rank_clips(aligned).compute_auc,
        "mauc": compute_mauc,
    }


def _build_incident_statistics(aligned: Sequence[AlignedVideo]) -> Statistics:
    def pool_values(get_values: Callable[[AlignedVideo], Sequence[float]], summarize: Callable = np.mean) -> Statistic:
        """Build a statistic that applies `summarize` to the values of all videos in a resample."""
        groups = [get_values(video) for video in aligned]
        pooled = np.concatenate([[], *groups])
        video_indices = np.repeat(np.arange(len(groups)), [*map(len, groups)] or 0)

        def compute_statistic(counts: Float64Array) -> float | None:
            resampled = pooled.repeat(counts[video_indices].astype(int))
            return float(summarize(resampled)) if len(resampled) else None

        return compute_statistic

    return {
        "event_recall": pool_values(lambda video: [bool(video.find_detections(event)) for event in video.events]),
        "event_recall_same_label": pool_values(lambda video: list(map(video.has_matching_label, video.events))),
        "median_delay_s": pool_values(AlignedVideo.compute_delays_s, np.median),
        "true_incidents_dismissed": pool_values(lambda video: list(map(is_dismissed, video.true_incidents))),
        "normal_clips_with_incident": pool_values(lambda video: [] if video.events else [video.false_count > 0]),
    }
