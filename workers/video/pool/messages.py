"""The sources that the decoder pool opens, and the messages that it returns."""

from dataclasses import dataclass, field
from pathlib import Path

from workers.types import Sample


@dataclass(frozen=True)
class FileSource:
    path: Path


@dataclass(frozen=True)
class CameraSource:
    url: str = field(repr=False)
    """Includes the credentials."""
    origin: float
    """The `time.time()` at which the stream's clock is zero."""


@dataclass(frozen=True)
class FileOpened:
    """Precedes a file's samples. `duration_s` is the declared duration, if plausible, and is only for progress."""

    duration_s: float | None


@dataclass(frozen=True)
class FileEnded:
    """A file's last message. `error` is None only if the file was read completely."""

    duration_s: float
    analysed_s: float
    error: str | None = None
    lost_s: float = 0.0
    """The unreadable duration between the first and last frames, which `analysed_s` excludes."""
    is_rejected: bool = False
    """Whether the file is not a supported video, as opposed to a video whose decoding failed."""

    @property
    def end_s(self) -> float:
        """The time at which the last decoded frame ends."""
        return round(self.analysed_s + self.lost_s, 3)


@dataclass(frozen=True)
class CameraOnline:
    """A camera delivers frames, for the first time or after `CameraOffline`."""


@dataclass(frozen=True)
class CameraOffline:
    """A camera delivers no frames, and is being reconnected. Repeated only when the reason changes."""

    reason: str


@dataclass(frozen=True)
class SamplesDropped:
    """Live samples dropped under overload: `count` full-frame samples, and `crop_count` crop samples."""

    count: int
    crop_count: int = 0


@dataclass(frozen=True)
class ClipReady:
    token: object
    mp4: bytes | None = field(default=None, repr=False)
    error: str | None = None


type Source = FileSource | CameraSource
type DecoderMessage = Sample | FileOpened | FileEnded | CameraOnline | CameraOffline | SamplesDropped | ClipReady
type MessageBatch = list[tuple[int, DecoderMessage]]
"""Messages, each with its stream's id."""
