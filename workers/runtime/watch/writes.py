"""The storage writes that sessions return. They are data only: `WriteExecutor` performs them."""

from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Literal

from schemas.incidents import Incident, Score
from schemas.reviews import Window
from schemas.storage.leases import Lease
from schemas.streams import Stream, StreamStatus
from workers.detection.observations import Observation
from workers.detection.results import IncidentUpdate
from workers.pipeline.file_analysis import FileAnalysis

QueueName = Literal["alerts", "scores", "history", "uploads", "evidence"]


@dataclass(frozen=True)
class WriteTarget:
    lease: Lease
    stream_name: str
    is_live: bool


@dataclass(frozen=True)
class AppendScores:
    """Publishes one batch's scores, of any streams, in one Redis call."""

    scores: tuple[tuple[Lease, Score], ...]


@dataclass(frozen=True)
class StreamWrite:
    target: WriteTarget
    route: ClassVar[tuple[QueueName, ...]] = ("alerts",)
    """The queues that it passes through. It executes in the last, and so after the earlier writes in each of them."""


@dataclass(frozen=True)
class SaveIncident(StreamWrite):
    update: IncidentUpdate


@dataclass(frozen=True)
class SetStatus(StreamWrite):
    stream: Stream
    status: StreamStatus


@dataclass(frozen=True)
class SubmitWindow(StreamWrite):
    window: Window
    is_patrol: bool = False


@dataclass(frozen=True)
class CloseOpenIncidents(StreamWrite):
    end_s: float | None = None


@dataclass(frozen=True)
class DeleteIncident(StreamWrite):
    """Deletes an incident that an upload's new analysis lacks, unless an operator has annotated it."""

    incident_id: str


class ResetCrashCount(StreamWrite):
    """Records that an upload has made progress."""


class ReleaseLease(StreamWrite):
    route = ("scores", "alerts")


@dataclass(frozen=True)
class WriteScores(StreamWrite):
    route = ("history",)
    scores: tuple[Score, ...]


class MergeScores(WriteScores):
    """Stores a previous owner's scores, and keeps those that it has already written to the same file."""


@dataclass(frozen=True)
class WriteObservations(StreamWrite):
    route = ("history",)
    observations: tuple[Observation, ...]


@dataclass(frozen=True)
class WriteLatestImage(StreamWrite):
    route = ("history",)
    jpeg: bytes


@dataclass(frozen=True)
class WriteCalibration(StreamWrite):
    route = ("history",)
    calibration: bytes


class DeleteHistory(StreamWrite):
    """Removes the scores and observations of an upload's earlier analysis."""

    route = ("history",)


class DeleteOrphanedHistory(StreamWrite):
    """If the stream was deleted, removes the files that were written during its deletion."""

    route = ("history",)


@dataclass(frozen=True)
class AttachClip(StreamWrite):
    route = ("alerts", "evidence")
    incident_id: str
    mp4: bytes


@dataclass(frozen=True)
class AttachObservations(StreamWrite):
    route = ("alerts", "history", "evidence")
    incident: Incident


class FinalWrite(StreamWrite):
    """Executes after all the earlier writes of its upload."""

    route = ("scores", "uploads", "evidence")


@dataclass(frozen=True)
class CutClip(StreamWrite):
    route = ("uploads", "evidence")
    incident_id: str
    path: Path
    from_s: float
    to_s: float
    rotation: int = 0


@dataclass(frozen=True)
class AdjustScores(FinalWrite):
    analysis: FileAnalysis
    """Its session is closed, so it no longer changes."""


class DeleteTemporaryData(FinalWrite):
    """Removes an upload's recent scores from Redis, and its window files."""


class DeleteUploadFile(FinalWrite):
    """Removes an uploaded file that contains no video."""


@dataclass(frozen=True)
class FinishUpload(FinalWrite):
    """Sets the final status, and releases the lease."""

    stream: Stream
    status: StreamStatus


class CloseUploadFile(FinalWrite):
    """Deletes an upload's local copy."""


type Write = StreamWrite | AppendScores
