"""Loads the review worker's VLM on first use, and monitors its health."""

import logging
import math
import threading
import time
from collections.abc import Callable, Sequence

import numpy as np

from schemas.errors import InputError, VlmError
from workers.images import encode_jpeg
from workers.inference.protocols import Vlm

log = logging.getLogger(__name__)

PROBE_TIMEOUT_S = 30.0
PROBE_INTERVAL_S = 60.0
"""The VLM is probed after this long without a valid answer."""
PROBE_RETRY_S = 3.0
RELOAD_INTERVAL_S = 60.0


class VlmHealthMonitor:
    def __init__(self, load_vlm: Callable[[], Vlm], get_time: Callable[[], float] = time.monotonic) -> None:
        self.is_healthy = False
        self.problem: str | None = None
        self.probe_deadline = math.inf
        """The wall time by which the running probe should end."""
        self._load_vlm = load_vlm
        self._get_time = get_time
        self._vlm: Vlm | None = None
        self._lock = threading.Lock()
        self._outage_start_time = math.inf
        self._next_probe_time = -math.inf

    def get_vlm(self) -> Vlm:
        """Load the VLM if necessary. Raise `VlmError` if that fails."""
        with self._lock:
            if self._vlm is None:
                try:
                    self._vlm = self._load_vlm()
                except InputError as error:
                    raise VlmError(str(error)) from None
                except Exception as error:
                    log.exception("The vision-language model could not be loaded")
                    raise VlmError(f"it failed to load with {type(error).__name__}") from None
            return self._vlm

    def record_result(self, succeeded: bool) -> None:
        """Schedule the next probe. One failed review may be caused by its window, so it only triggers a probe."""
        self._next_probe_time = self._get_time() + PROBE_INTERVAL_S if succeeded and self.is_healthy else -math.inf

    def probe_if_due(self) -> None:
        """Run a real inference, because a server's own health check can pass while its inference hangs."""
        if self._get_time() < self._next_probe_time:
            return
        try:
            self._run_probe(self.get_vlm())
        except VlmError as error:
            self.problem = str(error)
            self._outage_start_time = min(self._outage_start_time, self._get_time())
        else:
            self.problem = None
            self._outage_start_time = math.inf
        self.is_healthy = self.problem is None
        retry_s = PROBE_RETRY_S if self._vlm else RELOAD_INTERVAL_S
        self._next_probe_time = self._get_time() + (PROBE_INTERVAL_S if self.is_healthy else retry_s)

    def get_outage_s(self) -> float:
        return max(self._get_time() - self._outage_start_time, 0)

    def _run_probe(self, vlm: Vlm) -> None:
        jpeg = encode_jpeg(np.full((64, 64, 3), 128, np.uint8))
        self.probe_deadline = time.time() + PROBE_TIMEOUT_S
        try:
            answers = vlm.score_questions([jpeg], ["Is this picture grey? Answer yes or no."], self.probe_deadline)
        finally:
            self.probe_deadline = math.inf
        if len(answers) != 1 or not math.isfinite(answers[0]):
            raise VlmError(f"the health probe returned {answers!r}; expected one finite log-odds value")


class LowPriorityVlm:
    """A VLM for background work. Before each call, it waits until no urgent work needs the VLM."""

    def __init__(self, vlm: Vlm, wait_for_idle: Callable[[], object]) -> None:
        self.name = vlm.name
        self.concurrency = vlm.concurrency
        self._vlm = vlm
        self._wait_for_idle = wait_for_idle

    @property
    def fingerprint(self) -> str:
        return self._vlm.fingerprint  # A server's changes when its model name is first resolved.

    def generate_text(self, jpegs: Sequence[bytes], prompt: str, max_tokens: int, deadline: float | None = None) -> str:
        self._wait_for_idle()
        return self._vlm.generate_text(jpegs, prompt, max_tokens, deadline)

    def score_questions(
        self, jpegs: Sequence[bytes], questions: Sequence[str], deadline: float | None = None
    ) -> list[float]:
        self._wait_for_idle()
        return self._vlm.score_questions(jpegs, questions, deadline)
