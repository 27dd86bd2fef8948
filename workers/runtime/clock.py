"""The clock that the runtime's classes take as a parameter."""

from typing import Protocol


class Clock(Protocol):
    """Monotonic and wall time, in seconds. The `time` module is the real implementation."""

    def monotonic(self) -> float: ...

    def time(self) -> float: ...
