"""The `watchword` command with scripted models and scripted cameras, so that only the service's overhead remains.

Nothing is decoded and no connection is opened. A camera's URL ends with /INDEX/PERIOD_S. A quarter of its samples
have an image to embed, and it turns red for a few seconds once per period.
"""

import heapq
import itertools
import sys
import threading
import time
from typing import Any, Self

import numpy as np

from schemas.sampling import SAMPLE_INTERVAL_S
from service.cli.main import app
from tests.support.fakes import COLOURS
from tests.support.scripted import ScriptedComponentFactory
from workers.images import encode_jpeg
from workers.types import Motion, Sample, SamplingConfig
from workers.video.pool.messages import CameraOnline, CameraSource, ClipReady, DecoderMessage, SamplesDropped

WATCHWORD_COMMAND = [sys.executable, "-P", "-m", "benchmarks.scripted_cameras"]
EVENT_S = 4.0
MAX_LAG_S = 1.0
BATCH_S = 0.05
IMAGES = {name: np.full((32, 32, 3), COLOURS[name], np.uint8) for name in ("grey", "red")}
JPEGS = {name: encode_jpeg(image) for name, image in IMAGES.items()}


class ScriptedDecoderPool:
    """Implements the methods of `DecoderPool` that a camera session calls."""

    def __init__(self) -> None:
        self.pids: list[int] = []
        self._lock = threading.Lock()
        self._sequence = itertools.count()
        self._sources: dict[Any, CameraSource] = {}
        self._schedule: list[tuple[float, int, Any, CameraSource]] = []
        self._pending: list[tuple[Any, DecoderMessage]] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._sources.clear()

    def open(self, key: Any, source: CameraSource, config: SamplingConfig) -> None:
        with self._lock:
            self._sources[key] = source
            self._pending.append((key, CameraOnline()))
            due_at = time.time() + _compute_phase(source) * SAMPLE_INTERVAL_S
            heapq.heappush(self._schedule, (due_at, next(self._sequence), key, source))

    def close(self, key: Any) -> None:
        self._sources.pop(key, None)

    def set_sampling_config(self, key: Any, config: SamplingConfig) -> None:
        """Do nothing: zones have no effect on a uniform colour."""

    def set_files_paused(self, paused: bool) -> None:
        """Do nothing: this pool has no files."""

    def request_clip(self, key: Any, token: object, from_s: float, to_s: float) -> None:
        with self._lock:
            self._pending.append((key, ClipReady(token, JPEGS["red"])))

    def poll(self, timeout_s: float, limit: int = 64) -> list[tuple[Any, DecoderMessage]]:
        if not self._schedule or self._schedule[0][0] > time.time() - BATCH_S:
            time.sleep(min(timeout_s, BATCH_S))
        with self._lock:
            messages, self._pending, now = self._pending, [], time.time()
            while self._schedule and self._schedule[0][0] <= now and len(messages) < limit:
                due_at, _, key, source = heapq.heappop(self._schedule)
                if self._sources.get(key) is source:
                    is_late = now - due_at > MAX_LAG_S
                    messages.append((key, SamplesDropped(1) if is_late else _create_sample(source, due_at)))
                    heapq.heappush(self._schedule, (due_at + SAMPLE_INTERVAL_S, next(self._sequence), key, source))
            return messages


def _compute_phase(source: CameraSource) -> float:
    """Use the golden ratio to spread any number of cameras evenly over 0..1."""
    return int(source.url.split("/")[-2]) * 0.6180339887 % 1


def _create_sample(source: CameraSource, due_at: float) -> Sample:
    period_s = float(source.url.split("/")[-1])
    offset_s = (due_at + _compute_phase(source) * period_s) % period_s
    colour = "red" if offset_s < EVENT_S else "grey"
    t, index = due_at - source.origin, int(due_at / SAMPLE_INTERVAL_S + _compute_phase(source) * 400)
    changed = offset_s < EVENT_S + 1 or t < 5 or index % 4 == 0
    return Sample(t, due_at, [IMAGES[colour]] * changed, JPEGS[colour], JPEGS[colour], Motion())


class ScriptedCameraFactory(ScriptedComponentFactory):
    def create_decoder_pool(self, process_count: int | None) -> Any:
        return ScriptedDecoderPool()


if __name__ == "__main__":
    app(prog_name="watchword", obj=ScriptedCameraFactory())
