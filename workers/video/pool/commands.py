"""Commands from the pool to a decoder process. Each is sent with the id of the stream that it applies to."""

from dataclasses import dataclass

from workers.types import SamplingConfig
from workers.video.pool.messages import Source


@dataclass(frozen=True)
class OpenStream:
    source: Source
    config: SamplingConfig


@dataclass(frozen=True)
class CloseStream: ...


@dataclass(frozen=True)
class SetSamplingConfig:
    config: SamplingConfig


@dataclass(frozen=True)
class RequestClip:
    token: int
    from_s: float
    to_s: float


@dataclass(frozen=True)
class SetPaused:
    paused: bool


@dataclass(frozen=True)
class GrantCredits:
    sample_count: int


type ReaderCommand = CloseStream | SetSamplingConfig | RequestClip | SetPaused | GrantCredits
type DecoderCommand = OpenStream | ReaderCommand
