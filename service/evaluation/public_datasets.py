"""Readers for public benchmark datasets, in the layout of their authors' archives."""

import re
from collections.abc import Callable, Iterator
from itertools import batched
from pathlib import Path

import numpy as np
from scipy.io import loadmat
from scipy.io.matlab import MatReadError

from schemas.datasets import Dataset, LabelledInterval, LabelledVideo
from schemas.definitions import Lists
from schemas.errors import InputError
from service.parsing.definitions import decode_text

ANOMALY = "anomaly"
UCF_FPS, XD_FPS, SHANGHAITECH_FPS, AVENUE_FPS, UCSD_FPS = 30, 24, 24, 25, 10
UCF_CLASSES = {
    name: "road accident" if name == "RoadAccidents" else name.lower()
    for name in (
        *("Abuse", "Arrest", "Arson", "Assault", "Burglary", "Explosion", "Fighting", "RoadAccidents"),
        *("Robbery", "Shooting", "Shoplifting", "Stealing", "Vandalism"),
    )
}
XD_CLASSES = {"B1": "fighting", "B2": "shooting", "B4": "riot", "B5": "abuse", "B6": "car accident", "G": "explosion"}
GENERAL_NORMAL = [
    "people walking or standing",
    "people shopping, sitting or working",
    "ordinary traffic",
    "an empty place",
]
WALKWAY_LISTS = Lists(normal=["people walking along a path"])


def read_ucf_crime(root: Path, annotations: Path) -> Iterator[LabelledVideo]:
    # The event recognition directory repeats the names of some test videos.
    paths = {path.name: path for path in sorted(root.rglob("*.mp4"), key=lambda path: "Event_Rec" not in str(path))}
    for name, category, *frames in _read_fields(annotations):
        events = _to_intervals(
            UCF_CLASSES.get(category, category), [int(frame) for frame in frames if frame != "-1"], UCF_FPS
        )
        yield LabelledVideo(name, paths.get(name, root / name), "test", events)
    for entry in dict.fromkeys(row[0] for listing in root.rglob("Anomaly_Train.txt") for row in _read_fields(listing)):
        category, name = entry.split("/")
        events = (LabelledInterval(UCF_CLASSES[category]),) if category in UCF_CLASSES else ()
        yield LabelledVideo(name, paths.get(name, root / name), "train", events)


def read_xd_violence(root: Path, annotations: Path) -> Iterator[LabelledVideo]:
    """Read XD-Violence. Only abnormal test videos are annotated; the normal ones are in the same directory."""
    frames = {name.removesuffix(".mp4"): [*map(int, rest)] for name, *rest in _read_fields(annotations)}
    paths = {path.stem: path for path in sorted(root.rglob("*_label_*.mp4"))}
    test_directories = {paths[stem].parent for stem in frames if stem in paths}
    for stem in sorted(paths.keys() | frames.keys()):
        path = paths.get(stem, root / f"{stem}.mp4")
        labels = [XD_CLASSES[code] for code in stem.rpartition("_label_")[2].split("-") if code in XD_CLASSES]
        if stem in frames:
            # An interval does not say which of the video's classes it shows, so it is labelled with all of them.
            events = tuple(*_to_intervals(label, frames[stem], XD_FPS) for label in labels)
            yield LabelledVideo(path.name, path, "test", events)
        elif path.parent not in test_directories:
            yield LabelledVideo(path.name, path, "train", tuple(map(LabelledInterval, labels)))
        elif labels:
            raise InputError(f"{path} is among the test videos, but not in {annotations}: keep the splits apart")
        else:
            yield LabelledVideo(path.name, path, "test")


def read_shanghaitech(root: Path, masks: Path) -> Iterator[LabelledVideo]:
    for mask in sorted(masks.glob("*.npy")):
        events = _mask_to_intervals(np.load(mask).ravel(), SHANGHAITECH_FPS)
        yield LabelledVideo(mask.stem, masks.parent / "frames" / mask.stem, "test", events, SHANGHAITECH_FPS)
    for path in sorted(root.glob("**/training/videos/*.avi")):
        yield LabelledVideo(path.name, path, "train")


def read_avenue(root: Path, masks: Path) -> Iterator[LabelledVideo]:
    paths = {path.name: path for path in root.glob("**/testing_videos/*.avi")}
    for number, mask in sorted((int(mask.name.split("_")[0]), mask) for mask in masks.glob("[0-9]*_label.mat")):
        name = f"{number:02}.avi"
        events = _mask_to_intervals(np.array([frame.any() for frame in loadmat(mask)["volLabel"].ravel()]), AVENUE_FPS)
        yield LabelledVideo(f"testing_videos/{name}", paths.get(name, root / "testing_videos" / name), "test", events)
    for path in sorted(root.glob("**/training_videos/*.avi")):
        yield LabelledVideo(f"training_videos/{path.name}", path, "train")


def read_ucsd(root: Path, script: Path) -> Iterator[LabelledVideo]:
    """Read UCSD Ped2. `script` has one line per test clip, such as `gt_frame = [5:90, 140:200]`, counting from 1."""
    text = decode_text(script.read_bytes(), str(script))
    for number, ranges in enumerate(re.findall(r"gt_frame\s*=\s*\[(.*?)\]", text), 1):
        frames = [*(int(first) - 1, int(last)) for first, last in re.findall(r"(\d+)\s*:\s*(\d+)", ranges)]
        name = f"Test{number:03}"
        yield LabelledVideo(name, script.parent / name, "test", _to_intervals(ANOMALY, frames, UCSD_FPS), UCSD_FPS)
    for directory in sorted(script.parent.parent.glob("Train/Train[0-9][0-9][0-9]")):
        yield LabelledVideo(directory.name, directory, "train", frame_rate=UCSD_FPS)


LAYOUTS: dict[str, tuple[str, Callable[[Path, Path], Iterator[LabelledVideo]], Lists]] = {
    "UCF-Crime": (
        "Temporal_Anomaly_Annotation*.txt",
        read_ucf_crime,
        Lists(normal=GENERAL_NORMAL, abnormal=[*UCF_CLASSES.values()]),
    ),
    "XD-Violence": ("annotations.txt", read_xd_violence, Lists(normal=GENERAL_NORMAL, abnormal=[*XD_CLASSES.values()])),
    "ShanghaiTech": ("test_frame_mask", read_shanghaitech, WALKWAY_LISTS),
    "Avenue": ("testing_label_mask", read_avenue, WALKWAY_LISTS),
    "UCSD Ped2": ("UCSDped2.m", read_ucsd, WALKWAY_LISTS),
}
"""For each dataset: the glob pattern of its annotations, its reader, and its default lists."""


def read_public_dataset(root: Path) -> Dataset | None:
    found = {
        name: path
        for name, (pattern, *_) in LAYOUTS.items()
        for path in sorted(root.rglob(pattern))
        if path.stat().st_size or path.is_dir()
    }
    if len(found) > 1:
        raise InputError(f"{root} contains {' and '.join(found)}: pass the directory of one dataset")
    for name, annotations in found.items():
        _, read_videos, lists = LAYOUTS[name]
        try:
            videos = {(video.split, video.path): video for video in read_videos(root, annotations)}
            return Dataset(name, list(videos.values()), lists)
        except (ValueError, KeyError, EOFError, MatReadError) as error:
            raise InputError(f"{annotations} cannot be read as the annotations of {name}: {error}") from None
    return None


def _read_fields(path: Path) -> list[list[str]]:
    return [line.split() for line in decode_text(path.read_bytes(), str(path)).splitlines() if line.strip()]


def _to_intervals(label: str, frames: list[int], fps: float) -> tuple[LabelledInterval, ...]:
    """Convert `frames`, a flat list of zero-based start and exclusive end indices, to intervals in seconds."""
    if len(frames) % 2:
        raise ValueError(f"an interval has no end in {frames}")
    return tuple(LabelledInterval(label, start / fps, end / fps) for start, end in batched(frames, 2, strict=True))


def _mask_to_intervals(mask: np.ndarray, fps: float) -> tuple[LabelledInterval, ...]:
    return _to_intervals(ANOMALY, np.flatnonzero(np.diff(mask > 0, prepend=False, append=False)).tolist(), fps)
