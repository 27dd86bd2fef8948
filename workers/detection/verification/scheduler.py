"""Decides when a stream's candidates are verified, and builds the requests."""

import math
from collections import deque
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from schemas.base import Float32Array
from schemas.graphs import Graph
from schemas.sampling import SLOT_INTERVAL_S
from workers.detection.observations import Observation
from workers.detection.verification.actions import list_action_prompts
from workers.detection.verification.preconditions import PRECONDITIONS
from workers.types import CLIP_FRAME_COUNT, Box, VerificationRequest

CANDIDATE_MARGIN = 1.25
"""A class is a candidate from this far below its opening threshold."""
CANDIDATE_TTL_S = 2.0
FOCUS_TTL_S = 2.0
MIN_INTERVAL_S = 1.0
MAX_INTERVAL_S = 8.0
BACKOFF_FACTOR = 0.4
"""The interval between verifications is this fraction of the time for which the class has been a candidate."""
RISE_LOG_ODDS = 1.0
"""A candidate that has risen by this much since its last verification is due at once."""


def needs_verification(graph: Graph) -> bool:
    return bool(graph.precondition or list_action_prompts(graph))


class VerificationScheduler:
    """Each array is (classes,)."""

    def __init__(self, graphs: Sequence[Graph]) -> None:
        self._graphs = graphs
        self._is_verifiable = np.array(list(map(needs_verification, graphs)), np.bool_)
        self._first_s, self._last_s, self._requested_s, self._requested_excess = np.full((4, len(graphs)), -math.inf)
        self._jpegs: deque[bytes] = deque(maxlen=CLIP_FRAME_COUNT)
        self._last_vector: Float32Array = np.empty(0, np.float32)
        self._focus_box: Box | None = None
        self._focus_s = -math.inf

    @property
    def is_candidate(self) -> NDArray[np.bool_]:
        return self._first_s > -math.inf

    @property
    def can_open(self) -> NDArray[np.bool_]:
        """False for a class that needs verification, until its request has had one sample's time to be answered."""
        return ~self._is_verifiable | (self._requested_s > -math.inf)

    def update(
        self, observation: Observation, jpeg: bytes, excess: Float32Array, is_open: NDArray[np.bool_]
    ) -> VerificationRequest | None:
        """`excess` is the log-odds minus the opening threshold, without any evidence against the class."""
        t = observation.t
        is_crop = self._add_frame(observation, jpeg)
        is_near = self._is_verifiable & ((excess >= -CANDIDATE_MARGIN) | is_open)
        self._last_s[is_near] = t
        self._first_s[is_near & ~self.is_candidate] = t
        has_expired = t - self._last_s > CANDIDATE_TTL_S
        self._first_s[has_expired] = self._requested_s[has_expired] = self._requested_excess[has_expired] = -math.inf
        if t - self._focus_s > FOCUS_TTL_S and not self.is_candidate.any():  # A candidate that stops keeps its focus.
            self._focus_box = None
        interval_s = np.clip(BACKOFF_FACTOR * (t - self._first_s), MIN_INTERVAL_S, MAX_INTERVAL_S)
        is_due = t - self._requested_s > interval_s - SLOT_INTERVAL_S / 2
        is_due |= ~is_open & (excess >= self._requested_excess + RISE_LOG_ODDS)
        if is_crop:  # It has no frame of its own, so it serves only a class that is waiting to open.
            is_due = ~self.can_open & (excess >= 0)
        if not ((is_due & is_near).any() and self._jpegs):
            return None
        self._requested_s[is_near], self._requested_excess[is_near] = t, excess[is_near]
        graphs = [self._graphs[index] for index in np.flatnonzero(self.is_candidate).tolist()]
        prompts = dict.fromkeys([*list_action_prompts(graph) for graph in graphs])
        classes = frozenset({*PRECONDITIONS[graph.precondition][0] for graph in graphs if graph.precondition})
        return VerificationRequest(tuple(self._jpegs), self._focus_box, tuple(prompts), classes)

    def _add_frame(self, observation: Observation, jpeg: bytes) -> bool:
        """Return whether the observation has a new crop, in which case `jpeg` repeats the previous frame."""
        is_crop = observation.crop_box is not None and not np.array_equal(observation.vectors[-1], self._last_vector)
        self._last_vector = observation.vectors[-1]
        if is_crop:
            self._focus_box, self._focus_s = observation.crop_box, observation.t
        else:
            self._jpegs.append(jpeg)
        return is_crop
