"""Finds the video files under the paths given on the command line."""

import os
import re
import stat
from collections.abc import Iterable, Iterator
from pathlib import Path

from schemas.camera_urls import REDACTED

# Recorders use proprietary extensions, so every extension that is not listed here is tried as a video.
NON_VIDEO_EXTENSION = re.compile(
    r"\.(bmp|heic|jpe?g|png|svg|thm|tiff?|webp|aac|flac|m4a|mp3|wav|ass|srt|vtt|cfg|csv|db|docx|html?|idx|ini|jsonl?"
    r"|log|md|pdf|tsv|txt|xlsx|xml|ya?ml|7z|dll|exe|gz|npy|profile|py|safetensors|sh|tar|zip)",
    re.IGNORECASE,
)
COLLAPSED_URL = re.compile(r"(?P<scheme>[a-z][a-z0-9+]+):/.*", re.IGNORECASE | re.DOTALL)
"""A URL whose `//` has been collapsed by `Path`."""


def find_videos(paths: Iterable[Path]) -> list[Path]:
    """Expand directories recursively, in name order. Keep a directory without videos, so that it is reported."""
    videos: list[Path] = []
    for path in paths:
        videos += (list(_walk_directory(path, set())) if os.path.isdir(path) else []) or [path]  # noqa: PTH112
    return list(dict.fromkeys(videos))


def format_path(path: Path) -> str:
    """Return `path` as printable text. Redact a camera URL given by mistake, since it may contain a password."""
    url = COLLAPSED_URL.fullmatch(str(path))
    if url and get_path_error(path):
        return f"{url['scheme']}://{REDACTED}"
    return os.fsencode(path).decode(errors="backslashreplace")


def get_path_error(path: Path) -> str | None:
    """Return the reason why `path` cannot be opened as a video file, or None."""
    try:
        mode = path.stat().st_mode
        if stat.S_ISDIR(mode):
            os.scandir(path).close()
            return "this directory contains no videos"
    except OSError as error:
        hint = ": add a camera to `watchword serve` instead" if COLLAPSED_URL.fullmatch(str(path)) else ""
        return f"{error.strerror}{hint}"
    return None if stat.S_ISREG(mode) else "this is not a regular file"


def _walk_directory(directory: Path, visited: set[Path]) -> Iterator[Path]:
    if directory.resolve() in visited:
        return
    visited.add(directory.resolve())
    try:
        children = sorted(path for path in directory.iterdir() if not path.name.startswith("."))
    except OSError:
        yield directory
        return
    for path in children:
        if os.path.isdir(path):  # noqa: PTH112
            yield from _walk_directory(path, visited)
        elif not NON_VIDEO_EXTENSION.fullmatch(path.suffix):
            yield path
