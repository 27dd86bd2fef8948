"""Scans labelled datasets at several sensitivities, for `curve`."""

from collections.abc import Sequence
from pathlib import Path

from schemas.datasets import Dataset, Split
from schemas.definitions import DEFAULT_LISTS, UNUSUAL, normalize_phrase
from schemas.settings import DetectionSettings, TimezoneSettings
from service.batch.model_provider import ModelProvider
from service.batch.scan import scan_videos
from service.batch.scan_request import compile_lists, warn_about_unlisted_labels
from service.batch.train import train_profile
from service.evaluation.curves import DatasetSweep
from service.evaluation.datasets import find_dataset, list_dataset_directories
from service.evaluation.image_sequences import open_as_video_files
from service.terminal import print_note


def select_datasets(paths: Sequence[Path], split: Split) -> tuple[list[Dataset], dict[str, str]]:
    """Return the datasets in `paths` that can be evaluated on `split`, and the reason for each skipped path."""
    datasets, skipped = [], {}
    directories = {directory.resolve(): directory for path in paths for directory in list_dataset_directories(path)}
    for directory in directories.values():
        if not (dataset := find_dataset(directory) if directory.is_dir() else None):
            skipped[str(directory)] = "it has no labels.csv"
        elif not any(video.split == split for video in dataset.videos):
            skipped[str(directory)] = f"it has no videos in its {split} split"
        elif split == "train" and _needs_profile(dataset):
            skipped[str(directory)] = "its train split is needed for its profile"
        else:
            datasets.append(dataset)
    return datasets, skipped


def sweep_dataset(
    dataset: Dataset, split: Split, models: ModelProvider, settings: Sequence[DetectionSettings]
) -> DatasetSweep:
    """Scan the videos of `split` once for each of `settings`. All scans but the first replay cached samples."""
    videos, lists, profile = dataset.get_split(split), dataset.lists or DEFAULT_LISTS, None
    if _needs_profile(dataset):
        print_note(f"{dataset.name}: learning a profile from the train split, which has only normal videos.")
        profile = train_profile(dataset.get_split("train"), lists, models, fits_review=False)[0].profile
    print_note(f"{dataset.name}:")
    lists = compile_lists(lists, TimezoneSettings().timezone)
    warn_about_unlisted_labels({*video.labels for video in videos}, lists)
    with open_as_video_files(videos, models.settings.cache_dir) as paths:
        results = {
            setting.sensitivity: [scan.unreviewed for scan in scan_videos(paths, models, lists, profile, setting)]
            for setting in settings
        }
    return DatasetSweep(dataset.name, videos, results, has_profile=profile is not None)


def _needs_profile(dataset: Dataset) -> bool:
    """Check whether the dataset scores `unusual`, and has only normal videos to train on."""
    labels = [normalize_phrase(label) for label in (dataset.lists or DEFAULT_LISTS).abnormal]
    videos = [video for video in dataset.videos if video.split == "train"]
    return (not labels or UNUSUAL in labels) and bool(videos) and not any(video.events for video in videos)
