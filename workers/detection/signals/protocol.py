"""The interface between a signal and `ScoreFusion`."""

import math
from typing import Literal, NamedTuple, Protocol

from schemas.base import Float32Array
from workers.detection.observations import Observation


class SignalOutput(NamedTuple):
    log_odds: Float32Array | float = 0.0
    operation: Literal["add", "max", "replace"] = "add"
    """How `log_odds` combines with the result of the preceding signals. The default output changes nothing."""
    class_indices: int | slice | list[int] = slice(None)
    ceiling: Float32Array | float = math.inf
    """An upper limit on the result for those classes."""
    floor: Float32Array | float = -math.inf


class Signal(Protocol):
    """One stream's source of evidence. It does no I/O, and is recreated after a gap or a change of model."""

    def update(self, observation: Observation) -> SignalOutput: ...
