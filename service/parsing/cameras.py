"""Parses a camera list: CSV, .xlsx, JSON, or one URL per line. No error quotes a cell, since it can be a password."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Annotated

from pydantic import Field, StringConstraints, ValidationError

from schemas.base import Model
from schemas.errors import InputError
from schemas.limits import MAX_URL_CHARS
from schemas.streams import DisplayName
from service.parsing.camera_columns import FIELD_HEADINGS, RTSP_SCHEME, URL_SCHEME, match_field, select_columns
from service.parsing.definitions import CODE_FENCE, decode_text
from service.parsing.tables import Table, find_tables
from service.parsing.workbooks import convert_sheets_to_csv, is_workbook

Secret = Annotated[str, StringConstraints(max_length=256)]


class Camera(Model):
    url: str = Field(max_length=MAX_URL_CHARS, examples=["rtsp://127.0.0.1:8554/door"])
    name: DisplayName | None = None
    username: Secret | None = None
    password: Secret | None = Field(default=None, description="As it is typed; no encoding is needed.")


@dataclass
class CameraFile:
    cameras: dict[str, Camera] = field(default_factory=dict)
    """Keyed by location in the file, such as "line 3"."""
    ignored_columns: list[str] = field(default_factory=list)

    def add_camera(self, location: str, values: Mapping[str, object]) -> None:
        provided = {name: value for name, value in values.items() if value not in ("", None)}
        try:
            self.cameras[location] = Camera.model_validate(provided)
        except ValidationError as error:
            detail = error.errors()[0]
            raise InputError(f"{location}: {''.join(map(str, detail['loc'][:1]))}: {detail['msg']}") from None


def parse_cameras(data: bytes) -> CameraFile:
    file = _parse_workbook(data) if is_workbook(data) else _parse_text(decode_text(data, "the file"))
    if not file.cameras:
        raise InputError("the file lists no camera")
    file.ignored_columns = list(dict.fromkeys(file.ignored_columns))
    return file


def _parse_workbook(data: bytes) -> CameraFile:
    """Parse every sheet that contains an RTSP URL."""
    file = CameraFile()
    for title, text in convert_sheets_to_csv(data).items():
        if RTSP_SCHEME.search(text):
            try:
                sheet = _parse_rows(text)
            except InputError as error:
                raise InputError(f'sheet "{title}", {error}') from None
            file.cameras |= {f'sheet "{title}", {location}': camera for location, camera in sheet.cameras.items()}
            file.ignored_columns += sheet.ignored_columns
    return file


def _parse_text(text: str) -> CameraFile:
    text = CODE_FENCE.sub("", text)  # Text copied from a chat or a wiki has these.
    return _parse_json(text) if text.lstrip().startswith(("[", "{")) else _parse_rows(text)


def _parse_rows(text: str) -> CameraFile:
    return _parse_table(table) if (table := _find_camera_table(text)) else _parse_url_lines(text)


def _parse_json(text: str) -> CameraFile:
    try:
        document = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"the JSON is malformed at line {getattr(error, 'lineno', 1)}") from None
    entries = document.get("cameras") if isinstance(document, dict) else document
    if not isinstance(entries, list) or not all(isinstance(entry, dict | str) for entry in entries):
        raise InputError('the JSON must be a list of cameras, such as [{"url": "rtsp://…", "name": "Door"}]')
    file = CameraFile()
    for number, entry in enumerate(entries, 1):
        values = entry if isinstance(entry, dict) else {"url": entry}
        fields = select_columns({key: [value] for key, value in values.items()})
        file.ignored_columns += [key for key in values if key not in fields]
        file.add_camera(f"entry {number}", {name: values[key] for key, name in fields.items()})
    return file


def _find_camera_table(text: str) -> Table | None:
    """Find the header that names a URL column and the most fields. A title may precede it, but a camera may not."""
    tables = (
        table
        for table in find_tables(text, lambda cells: "url" in map(match_field, cells))
        if not any(URL_SCHEME.search(cell) for row in (*table.title_rows, table.header) for cell in row.cells)
    )
    return max(tables, key=lambda table: len({*map(match_field, table.header.cells)} - {None}), default=None)


def _is_comment(cells: list[str]) -> bool:
    return cells[0].startswith("#") and not any(map(URL_SCHEME.match, cells))


def _parse_table(table: Table) -> CameraFile:
    columns: dict[str, list[str]] = {heading: [] for heading in table.header.cells if heading}
    for row in table.reader.iter_rows(table.header.line_number):
        for heading, cell in zip(table.header.cells, row.cells, strict=False):
            columns.get(heading, []).append(cell)
    fields = select_columns(columns)
    file = CameraFile(ignored_columns=[heading for heading in columns if heading not in fields])

    def match_column(heading: str) -> str:
        """Return "" for an ignored column. A repeated header may spell a heading differently from `columns`."""
        return (fields.get(heading) if heading in columns else match_field(heading)) or ""

    for (number, cells), values in table.iter_records(FIELD_HEADINGS, match_column, _is_comment):
        if any(re.search(r"[\r\n]", cell) and URL_SCHEME.search(cell) for cell in cells):
            raise InputError(f"a cell that ends on line {number} contains other rows: is a quote left open?")
        file.add_camera(f"line {number}", values)
    return file


def _parse_url_lines(text: str) -> CameraFile:
    """Parse one URL per line. Without a header, a name cannot be distinguished from a password."""
    file = CameraFile()
    for number, line in enumerate(map(str.strip, text.splitlines()), 1):
        if not line or line.startswith("#"):
            continue
        if not URL_SCHEME.match(line) or re.search(r"[\s,;|]", line):
            raise InputError(
                f"line {number} is not a single URL: put the headings name, url, username and password, "
                "or those of them that you need, above the first camera"
            )
        file.add_camera(f"line {number}", {"url": line})
    return file
