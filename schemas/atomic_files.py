"""Atomic file replacement."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO


@contextmanager
def open_atomic(
    path: Path, *, durable: bool = False, mode: int = 0o600, temporary_directory: Path | None = None
) -> Iterator[IO[bytes]]:
    """Open a temporary file that replaces `path` if the block ends without an exception, and is deleted otherwise.

    With `durable`, the file and its directory entry are synced to disk. `temporary_directory` defaults to the parent
    of `path`, and must be on the same file system. The umask applies to `mode`.
    """
    temporary_path = (temporary_directory or path.parent) / f".{secrets.token_hex(8)}.partial"
    try:
        with open(temporary_path, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            yield file
            file.flush()
            if durable:
                os.fsync(file.fileno())
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)
    if durable:
        sync_directory(path.parent)


def sync_directory(directory: Path) -> None:
    descriptor = os.open(directory, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
