"""Spool files: reserved disk space for what a watch worker could not store. Their layout is a stored format.

A file is a header, zlib-compressed JSON, and padding. It is overwritten in place, which needs no free space. Each
worker holds an exclusive lock on one file, so a non-empty file that is not locked belongs to a worker that has exited.
"""

import fcntl
import os
import shutil
import struct
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from io import FileIO
from itertools import count
from pathlib import Path

from pydantic import ValidationError

from schemas.base import Model
from schemas.incidents import Incident, Score

SPOOL_DIRECTORY = "spool"
MAX_RESERVED_BYTES = 16 * 2**20
MAX_DISK_FRACTION = 1 / 32
MAGIC = b"WWSPOOL\n"
FORMAT_VERSION = 1
HEADER = struct.Struct(">8sIQ")
"""`MAGIC`, the format version, and the length of the body. In an empty file, all its bytes are zero."""


class SpooledIncident(Model):
    """The latest state of a camera's incident."""

    incident: Incident
    snapshot: bytes | None = None


class SpooledScores(Model):
    """The contents of one score file."""

    stream_id: str
    scores: list[Score]


class SpoolContents(Model):
    incidents: list[SpooledIncident] = []
    clips: dict[str, bytes] = {}
    """By incident id."""
    score_files: list[SpooledScores] = []


class SpoolFormatError(ValueError):
    """The file is corrupt, or has another format version."""


class SpoolFile:
    """One locked spool file. It is not thread-safe."""

    def __init__(self, path: Path) -> None:
        """Open or create `path`. Raise BlockingIOError if it is locked."""
        self.path = path
        with ExitStack() as stack:
            self._file = stack.enter_context(FileIO(os.open(path, os.O_RDWR | os.O_CREAT, 0o600), "r+"))
            fcntl.flock(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            stack.pop_all()

    def reserve_space(self) -> None:
        """Extend the file with zeros, because `posix_fallocate` is not portable."""
        size = self._file.seek(0, os.SEEK_END)
        self._write_synced(size, bytes(max(self._get_reserved_bytes() - size, 0)))

    def read_contents(self) -> SpoolContents:
        self._file.seek(0)
        data = self._file.readall()
        magic, version, length = HEADER.unpack_from(data.ljust(HEADER.size, b"\0"))
        if magic == MAGIC and version != FORMAT_VERSION:
            raise SpoolFormatError(f"it is in format {version}, and this Watchword reads format {FORMAT_VERSION}")
        try:
            return SpoolContents.model_validate_json(zlib.decompress(data[HEADER.size : HEADER.size + length]))
        except zlib.error, ValidationError:
            raise SpoolFormatError("it is corrupt") from None

    def write_contents(self, contents: SpoolContents) -> None:
        """Replace the contents, or raise OSError and keep the old ones if the disk has no space for the new."""
        body = zlib.compress(contents.model_dump_json().encode(), level=1)
        size = self._file.seek(0, os.SEEK_END)
        try:
            self._write_synced(size, bytes(max(HEADER.size + len(body) - size, 0)))
        except OSError:
            self._file.truncate(size)
            raise
        self._write_synced(0, HEADER.pack(MAGIC, FORMAT_VERSION, len(body)) + body)

    def clear_contents(self) -> None:
        """Erase the contents, which can include evidence, and release any space beyond the reservation."""
        self._write_synced(0, bytes(HEADER.size))
        size = self._file.truncate(min(self._file.seek(0, os.SEEK_END), self._get_reserved_bytes()))
        self._write_synced(0, bytes(size))

    def close(self) -> None:
        self._file.close()

    def _get_reserved_bytes(self) -> int:
        return min(MAX_RESERVED_BYTES, int(shutil.disk_usage(self.path).total * MAX_DISK_FRACTION))

    def _write_synced(self, offset: int, data: bytes) -> None:
        self._file.seek(offset)
        remaining = memoryview(data)
        while remaining:
            remaining = remaining[self._file.write(remaining) :]
        os.fsync(self._file.fileno())


def acquire_spool_file(data_dir: Path) -> SpoolFile:
    """Lock the first empty file that no worker holds, creating one if necessary."""
    (directory := data_dir / SPOOL_DIRECTORY).mkdir(mode=0o700, parents=True, exist_ok=True)
    paths = (directory / f"{index}.spool" for index in count())
    return next(_lock_files(paths, has_contents=False))


def iter_abandoned_files(data_dir: Path) -> Iterator[SpoolFile]:
    """Lock and yield each non-empty file whose worker has exited. The caller must close it."""
    return _lock_files(iter(sorted((data_dir / SPOOL_DIRECTORY).glob("*.spool"))), has_contents=True)


def _lock_files(paths: Iterator[Path], has_contents: bool) -> Iterator[SpoolFile]:
    for path in paths:
        if _has_contents(path) != has_contents:
            continue
        try:
            file = SpoolFile(path)
        except BlockingIOError:
            continue
        if _has_contents(path) == has_contents:  # Another worker can change the file before it is locked.
            yield file
        else:
            file.close()


def _has_contents(path: Path) -> bool:
    with suppress(FileNotFoundError), path.open("rb") as file:
        return any(file.read(HEADER.size))
    return False
