"""Reads delimited text as spreadsheets save it: any common delimiter, and title rows above the header."""

import csv
import io
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from schemas.errors import InputError

DELIMITERS = ",;\t|"


class Row(NamedTuple):
    line_number: int
    """Counts from 1. For a row with a multi-line cell, this is its last line."""
    cells: list[str]


@dataclass(frozen=True)
class TableReader:
    lines: Sequence[str]
    delimiter: str
    skip_initial_space: bool = True

    def iter_rows(self, start: int = 0, stop: int | None = None, *, strict: bool = False) -> Iterator[Row]:
        """Yield the non-empty rows of `lines[start:stop]`, with each cell stripped."""
        lines = self.lines[start:stop]
        reader = csv.reader(lines, delimiter=self.delimiter, skipinitialspace=self.skip_initial_space, strict=strict)
        try:
            for raw_cells in reader:
                if any(cells := [cell.strip() for cell in raw_cells]):
                    yield Row(start + reader.line_num, cells)
        except csv.Error:
            raise InputError(f"line {start + reader.line_num} is not valid CSV: is a quote left open?") from None

    def find_table(self, is_header: Callable[[list[str]], bool]) -> Table | None:
        """Return the table under the first row whose cells satisfy `is_header`."""
        title_rows: list[Row] = []
        for row in self._iter_header_candidates():
            if is_header(row.cells):
                return Table(self, title_rows, row)
            title_rows.append(row)
        return None

    def _iter_header_candidates(self) -> Iterator[Row]:
        """Yield each row. After a quoting error, parse line by line, so that an open quote cannot hide the header."""
        start = 0
        try:
            for row in self.iter_rows(strict=True):
                start = row.line_number
                yield row
        except InputError:
            for index in range(start, len(self.lines)):
                if len(self.lines[index]) <= csv.field_size_limit():
                    yield from self.iter_rows(index, index + 1)


@dataclass(frozen=True)
class Table:
    reader: TableReader
    title_rows: list[Row]
    header: Row

    def iter_records(
        self, columns: Collection[str], match_column: Callable[[str], str], is_comment: Callable[[list[str]], bool]
    ) -> Iterator[tuple[Row, dict[str, str]]]:
        """Yield each data row with its value for each of `columns`. `match_column` maps a heading to its column."""
        names = [match_column(cell) for cell in self.header.cells]
        if repeated := next((column for column in columns if names.count(column) > 1), None):
            raise InputError(f"line {self.header.line_number}: two columns could be the {repeated}: rename one")
        for row in self.reader.iter_rows(self.header.line_number):
            # Concatenated files repeat the header.
            if is_comment(row.cells) or [match_column(cell) for cell in row.cells] == names:
                continue
            if any(row.cells[len(names) :]):
                raise InputError(f"line {row.line_number} has more cells than the header: quote any with a delimiter")
            values = dict(zip(names, row.cells, strict=False))
            yield row, {column: values.get(column, "") for column in columns}


def find_tables(text: str, is_header: Callable[[list[str]], bool]) -> Iterator[Table]:
    """Yield a table for each of `DELIMITERS` with which `text` has a header."""
    lines = list(io.StringIO(text, newline=""))
    return filter(None, (TableReader(lines, delimiter).find_table(is_header) for delimiter in DELIMITERS))
