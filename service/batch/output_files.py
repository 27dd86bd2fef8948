"""Validation and atomic writing of the commands' output files."""

import os
from collections.abc import Iterable
from pathlib import Path

from schemas.atomic_files import open_atomic
from schemas.errors import InputError


def check_output_path(path: Path, inputs: Iterable[Path | None]) -> None:
    """Raise InputError, before a long run starts, if `path` is not writable or is one of `inputs`."""
    if path.is_dir():
        raise InputError(f"{path} is a directory: name a file")
    if path.exists() and any(other and os.path.exists(other) and path.samefile(other) for other in inputs):  # noqa: PTH110
        raise InputError(f"{path} is one of the inputs: name another file")
    if path.exists() and not path.is_file():
        raise InputError(f"{path} is not a regular file")
    path.parent.mkdir(parents=True, exist_ok=True)
    if not os.access(path.parent, os.W_OK):
        raise InputError(f"the directory {path.parent} is not writable")


def check_report_path(path: Path | None) -> None:
    """Require an HTML extension, so that `--report *.mp4` without a report name cannot overwrite the first video."""
    if path:
        if path.suffix.lower() not in (".html", ".htm"):
            raise InputError(f"the report's name must end in .html: got {path}")
        check_output_path(path, [])


def write_output_file(path: Path, data: bytes) -> None:
    """Replace `path` atomically, following symbolic links. The file gets the default permissions."""
    path = path.resolve()
    try:
        with open_atomic(path, mode=0o666) as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())  # Not `durable`: the user's directory may not be readable or support fsync.
    except OSError as error:
        raise InputError(f"{path} could not be written: {error.strerror}") from None
