"""Parses definitions saved from a spreadsheet: one column per side, or one row per entry with its side."""

import re
from collections.abc import Sequence
from itertools import dropwhile

from schemas.errors import InputError
from service.parsing.headings import DefinitionEntry, parse_heading, quote_text
from service.parsing.tables import Table, TableReader

_SIDES = {"normal", "abnormal"}
_COLUMN_NAME = re.compile(
    r"side|type|kind|list|class|category|label|status|entry|event|phrase|text|description|definition", re.IGNORECASE
)


def parse_definition_table(lines: Sequence[str]) -> list[DefinitionEntry] | None:
    """Return the entries, or None if `lines` are not a table."""
    lines = [f"{line}\n" for line in lines if line.strip(" \t,;|:-") and not line.lower().startswith("sep=")]
    lines = list(dropwhile(_is_title, lines))
    for delimiter in "\t;|,":  # The comma is last, because entries often contain one.
        if not any(delimiter in line for line in lines):
            continue
        reader = TableReader(lines, delimiter, skip_initial_space=False)
        try:
            rows = [[" ".join(cell.split()) for cell in row.cells] for row in reader.iter_rows()]
        except InputError:
            continue
        if entries := rows and (_parse_side_columns(rows) or _parse_entry_rows(rows)):
            return entries
        if table := reader.find_table(lambda cells: _SIDES.issubset(map(str.lower, cells))):
            raise InputError(_describe_header_error(table))
        if delimiter in ";,":
            _reject_unlabelled_row(rows)
    return None


def _is_title(line: str) -> bool:
    return line.startswith("#") and not any(parse_heading(cell.strip()) for cell in re.split("[\t;|,:]", line))


def _parse_side_columns(rows: list[list[str]]) -> list[DefinitionEntry]:
    sides = {column: parse_heading(cell) for column, cell in enumerate(rows[0]) if cell}
    if set(sides.values()) != _SIDES:
        return []
    entries = []
    for row in rows[1:]:
        for column, cell in enumerate(row):
            if cell and (side := sides.get(column)):
                entries.append(DefinitionEntry(side, cell))
            elif cell:
                raise InputError(f"{quote_text(cell)} is in a column with no heading: quote a cell with commas")
    return entries


def _parse_entry_rows(rows: list[list[str]]) -> list[DefinitionEntry]:
    rows = [[cell for cell in row if cell] for row in rows]
    if all(map(_COLUMN_NAME.fullmatch, rows[0])):
        header, *rows = rows
        if len(header) > 2 and rows and any(map(parse_heading, rows[0])):
            columns = quote_text(", ".join(header))
            raise InputError(f"the table has the columns {columns}: keep only the entry and its side")
    # A single row could be a sentence: "OK, tell me about fires".
    if len(rows) < 2 or any(len(row) < 2 for row in rows):
        return []
    for column in (0, -1):
        sides = [side for row in rows if (side := parse_heading(row[column]))]
        if len(sides) == len(rows):
            phrases = (row[1:] if column == 0 else row[:-1] for row in rows)
            return [DefinitionEntry(side, cell) for side, cells in zip(sides, phrases, strict=True) for cell in cells]
    return []


def _describe_header_error(table: Table) -> str:
    """Explain why a table with one column per side gave no entries."""
    if table.title_rows:
        title = quote_text(" ".join(table.title_rows[0].cells))
        return f"the row {title} is above the table's headings: remove it, or start it with # if it is a title"
    if unknown := [cell for cell in table.header.cells if cell and not parse_heading(cell)]:
        return f'the column {quote_text(unknown[0])} names no side: keep only "normal" and "abnormal"'
    return "the table has headings but no entries"


def _reject_unlabelled_row(rows: list[list[str]]) -> None:
    """Reject a table with a title or an unlabelled row, which would otherwise be parsed as prose."""
    labelled = [row for row in rows if len(row) > 1 and _SIDES.intersection(map(str.lower, row))]
    if len(labelled) > 1:
        unlabelled = (row for row in rows if not (parse_heading(row[0]) or parse_heading(row[-1])))
        invalid = next((row for row in unlabelled if not all(map(_COLUMN_NAME.fullmatch, row))), labelled[0])
        raise InputError(
            f"the row {quote_text(', '.join(invalid))} does not fit the table: "
            'give each row an entry and "normal" or "abnormal", and nothing else'
        )
