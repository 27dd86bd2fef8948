"""Messages to the shard's thread, which alone touches sessions, and its one message back to the coordinator."""

from dataclasses import dataclass, field
from pathlib import Path

from schemas.events import IncidentRecord
from schemas.incidents import Score
from schemas.reviews import Verdict
from schemas.storage.leases import Lease
from schemas.streams import Stream
from workers.detection.detection_model import DetectionModel
from workers.detection.marks import EmbeddedMark


@dataclass(frozen=True)
class SessionCommand:
    lease: Lease


@dataclass(frozen=True)
class StartSession(SessionCommand):
    stream: Stream
    model: DetectionModel
    marks: tuple[EmbeddedMark, ...] = field(default=(), kw_only=True)


@dataclass(frozen=True)
class StartCamera(StartSession):
    url: str = field(repr=False)
    calibration: bytes | None = None
    recent_scores: tuple[Score, ...] = ()


@dataclass(frozen=True)
class StartUpload(StartSession):
    stored_incidents: tuple[IncidentRecord, ...] = ()
    crash_count: int = 0


@dataclass(frozen=True)
class Reconfigure(SessionCommand):
    """Apply the current rules and model. A paused camera that is still draining resumes."""

    stream: Stream
    model: DetectionModel


@dataclass(frozen=True)
class SetMarks(SessionCommand):
    marks: tuple[EmbeddedMark, ...]


@dataclass(frozen=True)
class Reconnect(SessionCommand):
    url: str = field(repr=False)


@dataclass(frozen=True)
class OpenFile(SessionCommand):
    path: Path


@dataclass(frozen=True)
class ApplyVerdict(SessionCommand):
    verdict: Verdict


@dataclass(frozen=True)
class DropWindow(SessionCommand):
    window_id: str
    reason: str


class Tick(SessionCommand):
    """Check the session's timers."""


class Patrol(SessionCommand):
    """Submit a patrol window, if the camera has new frames."""


class Pause(SessionCommand):
    """Stop decoding. A camera keeps its lease until its pending verdicts and clips have arrived."""


class Release(SessionCommand):
    """Stop at once and release the lease, for a handover or a shutdown."""


class Abandon(SessionCommand):
    """Stop at once, because the lease was lost or the stream was deleted."""


@dataclass(frozen=True)
class Fail(SessionCommand):
    reason: str


@dataclass(frozen=True)
class SetReviewLoad:
    max_patrols: int
    review_has_work: bool


@dataclass(frozen=True)
class BusyChanged:
    """Tells the coordinator the new value of a session's `is_busy`."""

    lease: Lease
    is_busy: bool


type ShardCommand = SessionCommand | SetReviewLoad
