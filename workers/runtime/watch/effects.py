"""What a session returns for the shard to carry out: writes, decoder pool requests and metrics."""

from dataclasses import dataclass, field
from enum import Enum, auto

from schemas.incidents import Score
from workers.runtime.watch.writes import Write
from workers.types import SamplingConfig, VerificationRequest
from workers.video.pool.messages import Source


@dataclass(frozen=True)
class OpenSource:
    source: Source
    config: SamplingConfig


@dataclass(frozen=True)
class RequestClip:
    incident_id: str
    from_s: float
    to_s: float


class SourceAction(Enum):
    FETCH = auto()
    CLOSE = auto()


type PoolRequest = OpenSource | SamplingConfig | RequestClip | SourceAction


@dataclass
class Effects:
    writes: list[Write] = field(default_factory=list)
    pool_requests: list[PoolRequest] = field(default_factory=list)
    counter_increments: list[tuple[str, int]] = field(default_factory=list)
    score: Score | None = None
    verification_request: VerificationRequest | None = None
