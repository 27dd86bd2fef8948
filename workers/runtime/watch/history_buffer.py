"""Batches one stream's scores, observations and images into the writes of its history files."""

import random
from collections.abc import Callable
from dataclasses import dataclass, field
from math import inf

from schemas.incidents import Score
from schemas.storage.stream_history import OBSERVATION_FILE_DURATION_S, SCORE_FILE_DURATION_S
from workers.detection.observations import Observation
from workers.detection.results import DetectionResult
from workers.runtime.watch.writes import Write, WriteLatestImage, WriteObservations, WriteScores, WriteTarget
from workers.types import Sample

SCORE_FLUSH_INTERVAL_S = 60.0
"""Less than Redis retains, so that every score is always in Redis or in a file."""
OBSERVATION_FLUSH_INTERVAL_S = 10.0
IMAGE_INTERVAL_S = 1.0
STILL_IMAGE_INTERVAL_S = 10.0


@dataclass
class SegmentBuffer[Item: (Score, Observation)]:
    """The newest file of a series. It is rewritten as it grows, until it spans `span_s`."""

    create_write: Callable[[WriteTarget, tuple[Item, ...]], Write]
    target: WriteTarget
    span_s: float
    flush_interval_s: float
    items: list[Item] = field(default_factory=list)
    first_unwritten_s: float = inf

    def add_item(self, item: Item) -> list[Write]:
        writes = []
        if self.items and item.t >= self.items[0].t + self.span_s:
            writes = self.flush()
            self.items = []
        self.items.append(item)
        self.first_unwritten_s = min(self.first_unwritten_s, item.t)
        return writes + self.flush() if item.t >= self.first_unwritten_s + self.flush_interval_s else writes

    def flush(self) -> list[Write]:
        if self.first_unwritten_s == inf:
            return []
        self.first_unwritten_s = inf
        return [self.create_write(self.target, tuple(self.items))]


class HistoryBuffer:
    def __init__(self, target: WriteTarget) -> None:
        # Cameras that started together must not all write in the same second.
        jitter = random.uniform(0.8, 1) if target.is_live else 1
        observation_interval_s = OBSERVATION_FLUSH_INTERVAL_S * jitter if target.is_live else inf
        self.scores = SegmentBuffer(WriteScores, target, SCORE_FILE_DURATION_S, SCORE_FLUSH_INTERVAL_S * jitter)
        self.observations = SegmentBuffer(
            WriteObservations, target, OBSERVATION_FILE_DURATION_S, observation_interval_s
        )
        self._target = target
        self._last_image_time = -inf
        self._last_jpeg = b""

    def add_sample(self, sample: Sample, result: DetectionResult) -> list[Write]:
        writes = self.scores.add_item(result.score) if result.score else []
        if result.observation:
            writes += self.observations.add_item(result.observation)
        interval_s = IMAGE_INTERVAL_S if sample.images or sample.jpeg != self._last_jpeg else STILL_IMAGE_INTERVAL_S
        if sample.arrived_at - self._last_image_time >= interval_s - 0.1:
            self._last_image_time, self._last_jpeg = sample.arrived_at, sample.jpeg
            writes.append(WriteLatestImage(self._target, sample.jpeg))
        return writes

    def flush(self) -> list[Write]:
        return self.scores.flush() + self.observations.flush()
