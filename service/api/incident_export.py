"""Streams incidents as CSV or JSON, in constant memory."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from datetime import datetime
from itertools import batched, chain

from schemas.events import IncidentRecord

COLUMNS = (
    *("id", "stream_id", "stream_name", "label", "status", "score", "created_at", "started_at", "ended_at", "start_s"),
    *("end_s", "explanation", "paths", "definitions_version", "acknowledged", "keep", "correct", "true_label"),
)
ROWS_PER_CHUNK = 500
# A spreadsheet whose delimiter is a semicolon or a tab starts a new cell at each of those, even inside quotes.
FORMULA_START = re.compile(r"""(^|[;\t\r\n])(?=[\s"]{0,64}[=+\-@＝＋－＠])""")


def iter_csv_chunks(records: Iterable[IncidentRecord]) -> Iterator[str]:
    yield "\ufeff"  # Excel needs the byte order mark to read UTF-8.
    for rows in batched(chain([list(COLUMNS)], map(_format_row, records)), ROWS_PER_CHUNK, strict=False):
        csv.writer(buffer := io.StringIO()).writerows(rows)
        yield buffer.getvalue()


def iter_json_chunks(records: Iterable[IncidentRecord]) -> Iterator[str]:
    yield '{"incidents": ['
    for index, batch in enumerate(batched(records, ROWS_PER_CHUNK, strict=False)):
        yield (",\n" if index else "\n") + ",\n".join(record.model_dump_json() for record in batch)
    yield "\n]}\n"


def _format_row(record: IncidentRecord) -> list[str]:
    values = vars(record) | {
        "paths": " | ".join(record.paths),
        "correct": record.feedback and record.feedback.correct,
        "true_label": record.true_label,
    }
    return [_format_cell(values[column]) for column in COLUMNS]


def _format_cell(value: object) -> str:
    if isinstance(value, str):
        return FORMULA_START.sub(r"\1'", value)  # The apostrophe stops a spreadsheet from evaluating it.
    if isinstance(value, datetime):
        return value.isoformat(timespec="milliseconds")
    return "" if value is None else str(value)
