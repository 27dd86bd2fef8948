"""The videos of a labelled dataset, and their ground truth."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from schemas.definitions import Lists
from schemas.errors import InputError

Split = Literal["train", "test"]


@dataclass(frozen=True)
class LabelledInterval:
    label: str
    start_s: float = 0.0
    end_s: float = float("inf")
    """The defaults cover the whole video."""

    @property
    def is_timed(self) -> bool:
        return self.end_s < float("inf")


@dataclass(frozen=True)
class LabelledVideo:
    name: str
    path: Path
    split: Split
    events: tuple[LabelledInterval, ...] = ()
    """Empty for a normal video."""
    frame_rate: float | None = None
    """Frames per second, if `path` is a directory of frames."""
    scene: str | None = None
    """Videos with the same scene are resampled together. None means that the video is its own scene."""

    @property
    def labels(self) -> frozenset[str]:
        return frozenset(event.label for event in self.events)


@dataclass(frozen=True)
class Dataset:
    name: str
    videos: list[LabelledVideo]
    lists: Lists | None = None

    def get_split(self, split: Split) -> list[LabelledVideo]:
        videos = [video for video in self.videos if video.split == split]
        if not videos:
            raise InputError(f"the dataset {self.name} has no videos in its {split} split")
        return videos
