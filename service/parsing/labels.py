"""Parses a dataset's labels.csv, whether typed or saved from a spreadsheet."""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from schemas.datasets import LabelledInterval, LabelledVideo, Split
from schemas.definitions import normalize_phrase
from schemas.errors import InputError
from service.parsing.definitions import decode_text
from service.parsing.tables import Table, find_tables

_COLUMNS = ("video", "split", "label", "start_s", "end_s")
_OPTIONAL_COLUMNS = ("scene",)
_SPLITS: dict[str, Split] = {"train": "train", "training": "train", "test": "test", "testing": "test"}
_MISSING_VALUES = {"", "-", "–", "—", "na", "n/a", "#n/a", "nan", "null", "none"}
_SECONDS = re.compile(r"\+?(\d+\.?\d*|\.\d+)(e[+-]?\d{1,2})?")
_CLOCK_TIME = re.compile(r"(?:(\d+):)?(\d+):([0-5]\d(?:\.\d+)?)")
_GROUPED_DIGITS = re.compile(r"\d{1,3}([ ',.])\d{3}(?:\1\d{3})*(?!\1)[.,]\d+")
_AMBIGUOUS_COMMA = re.compile(r"[1-9]\d{0,2},\d{3}")


def read_label_file(path: Path, phrases: list[str]) -> list[LabelledVideo]:
    """Read the videos listed in `path`. A label that matches one of `phrases` takes that phrase's spelling."""
    text = decode_text(path.read_bytes(), str(path))
    tables = find_tables(text, lambda cells: set(map(_match_column, cells)).issuperset(_COLUMNS))
    table = min(tables, key=lambda table: table.header.line_number, default=None)
    if table is None:
        raise InputError(f"{path} has no header row with the columns {','.join(_COLUMNS)}")
    spellings = {_normalize_key(phrase): phrase for phrase in phrases}
    videos: dict[Path, LabelledVideo] = {}
    normal_videos: set[Path] = set()
    for line_number, record in _iter_records(table, path):
        try:
            if re.search(r"[\x00-\x08\n-\x1f]", "".join(record[column] for column in _COLUMNS)):
                raise InputError("a cell contains a control character: is a quote left open?")
            if not (name := record["video"].replace("\\", "/")):
                raise InputError("the video's name is missing")
            if not (split := _SPLITS.get(_normalize_key(record["split"]))):
                raise InputError(f"the split is {record['split']!r}; it must be train or test")
            label = _parse_label(record["label"], spellings)
            times = _parse_interval(record["start_s"], record["end_s"], decimal_comma=table.reader.delimiter == ";")
            video_path = _resolve_path(path.parent, name)
            video = videos.get(video_path, LabelledVideo(name, video_path, split))
            if video.split != split:
                raise InputError(f"{name} is in both the train and the test split")
            events = video.events
            if label is not None:
                events = tuple(dict.fromkeys([*events, LabelledInterval(label, *times)]))
            elif not times:
                normal_videos.add(video_path)
            if events and video_path in normal_videos:
                raise InputError(f"{name} is labelled normal throughout, and also {events[0].label!r}")
        except InputError as error:
            raise InputError(f"{path}, line {line_number}: {error}") from None
        videos[video_path] = replace(video, events=events, scene=video.scene or _parse_scene(record["scene"]))
    return list(videos.values())


def _iter_records(table: Table, path: Path) -> Iterator[tuple[int, dict[str, str]]]:
    try:
        for row, record in table.iter_records(_COLUMNS + _OPTIONAL_COLUMNS, _match_column, _is_comment):
            yield row.line_number, record
    except InputError as error:
        raise InputError(f"{path}, {error}") from None


def _is_comment(cells: list[str]) -> bool:
    return cells[0].startswith(("#", "```")) and not any(cells[1:])


def _match_column(heading: str) -> str:
    key = _normalize_key(heading)
    return next((column for column in _COLUMNS if _normalize_key(column) == key), key)


def _normalize_key(cell: str) -> str:
    """Remove case and punctuation, so that `Start (s)` equals `start_s` and `Road-Accident.` equals `road accident`."""
    return re.sub(r"""[ _*.:#()\[\]"'`-]""", "", normalize_phrase(cell))


def _resolve_path(directory: Path, name: str) -> Path:
    """Try each Unicode form of `name`, because macOS decomposes the accents in file names."""
    forms = [directory / unicodedata.normalize(form, name) for form in ("NFC", "NFD")]
    return next((path for path in [directory / name, *forms] if path.exists()), directory / name)


def _parse_label(cell: str, spellings: dict[str, str]) -> str | None:
    """Return the class name, or None for "normal". A new class is added to `spellings`."""
    key = _normalize_key(cell)
    if key not in spellings and key in _MISSING_VALUES:
        raise InputError("the label is missing: write normal, or the name of a class")
    return None if key == "normal" else spellings.setdefault(key, " ".join(cell.split()))


def _parse_scene(cell: str) -> str | None:
    return None if cell.casefold() in _MISSING_VALUES else normalize_phrase(cell)


def _parse_interval(start: str, end: str, decimal_comma: bool) -> tuple[float, ...]:
    times = tuple(_parse_time(cell, decimal_comma) for cell in (start, end) if cell.casefold() not in _MISSING_VALUES)
    if len(times) == 1:
        raise InputError("give both start_s and end_s, or neither for the whole video")
    if times and times[1] <= times[0]:
        raise InputError(f"end_s ({end}) must come after start_s ({start})")
    return times


def _parse_time(cell: str, decimal_comma: bool) -> float:
    """Return seconds. With `decimal_comma`, a single comma is a decimal mark and never a thousands separator."""
    text = normalize_phrase(cell).removesuffix("s").strip()
    if grouped := _GROUPED_DIGITS.fullmatch(text):
        text = text.replace(grouped[1], "")
    if _AMBIGUOUS_COMMA.fullmatch(text) and not decimal_comma:
        raise InputError(f"the time {cell} is ambiguous: write {text.replace(',', '.')} or {text.replace(',', '')}")
    text = text.replace(",", ".")
    if clock := _CLOCK_TIME.fullmatch(text):
        hours, minutes, seconds = (float(part or 0) for part in clock.groups())
        return hours * 3600 + minutes * 60 + seconds
    if not _SECONDS.fullmatch(text):
        raise InputError(f"{cell!r} is not a time: write seconds from the start, such as 75.5 or 1:15.5")
    return float(text)
