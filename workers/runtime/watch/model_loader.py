"""Loads a model in the background, so that the watch worker's main loop never waits for it."""

from collections.abc import Callable
from concurrent.futures import Executor, Future
from math import inf

import numpy as np

from workers.inference.protocols import ObjectDetector
from workers.pipeline.object_search import RETRY_INTERVAL_S, describe_model_error
from workers.runtime.clock import Clock

WARM_UP_SIDE_PX = 128


class ModelLoader:
    """`is_loaded` and `error` change only in `poll_first_load`. `model_name` is the subject of `error`."""

    def __init__(self, load_model: Callable[[], object], model_name: str, executor: Executor, clock: Clock) -> None:
        self.is_loaded = False
        self.error: str | None = None
        self._load_model = load_model
        self._model_name = model_name
        self._executor = executor
        self._clock = clock
        self._future: Future[object] | None = None
        self._retry_time = -inf

    def request_load(self) -> None:
        """Start a load, unless one is running, has succeeded, or failed less than `RETRY_INTERVAL_S` ago."""
        if not self.is_loaded and self._future is None and self._clock.monotonic() >= self._retry_time:
            self._future = self._executor.submit(self._load_model)

    def poll_first_load(self) -> bool:
        """Collect the result of a finished load, and return whether the first attempt is still running."""
        if self._future is not None and self._future.done():
            error, self._future = self._future.exception(), None
            self.is_loaded = error is None
            self.error = describe_model_error(error, self._model_name) if error else None
            self._retry_time = self._clock.monotonic() + RETRY_INTERVAL_S
        return self._future is not None and self.error is None


def warm_up_detector(detector: ObjectDetector) -> None:
    detector.detect_objects([np.zeros((WARM_UP_SIDE_PX, WARM_UP_SIDE_PX, 3), np.uint8)])
