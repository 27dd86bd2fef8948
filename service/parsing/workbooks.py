"""Converts an .xlsx workbook to CSV text, within limits that bound the time and memory that this takes."""

import csv
import io
from collections.abc import Iterable, Sequence
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile

from openpyxl import load_workbook

from schemas.errors import InputError
from schemas.limits import MAX_BODY_BYTES, MAX_WORKBOOK_BYTES

ZIP_SIGNATURE = b"PK\x03\x04"
OLE_SIGNATURE = b"\xd0\xcf\x11\xe0"
"""Begins an .xls file, and also an encrypted .xlsx file."""


def is_workbook(data: bytes) -> bool:
    return data.startswith((ZIP_SIGNATURE, OLE_SIGNATURE))


def convert_sheets_to_csv(data: bytes) -> dict[str, str]:
    """Return the text of each visible sheet, by title. Its line numbers are the sheet's row numbers."""
    if data.startswith(OLE_SIGNATURE):
        raise InputError("the workbook is an .xls file or is encrypted: save it as .xlsx without a password, or as CSV")
    try:
        workbook = load_workbook(_decompress_archive(data), read_only=True, data_only=True, keep_links=False)
        texts: dict[str, str] = {}
        remaining_chars = MAX_BODY_BYTES
        for sheet in workbook.worksheets:
            if sheet.sheet_state == "visible":
                sheet.reset_dimensions()  # Some programs declare too few rows, which would hide the others.
                texts[sheet.title] = _format_csv(sheet.iter_rows(values_only=True), remaining_chars)
                remaining_chars -= len(texts[sheet.title])
    except InputError:
        raise
    except Exception:  # openpyxl raises many types for a malformed file, and their text can quote a password.
        raise InputError("the file is not a valid .xlsx workbook: save it again as .xlsx, or as CSV") from None
    return texts


def _decompress_archive(data: bytes) -> io.BytesIO:
    """Copy the archive without compression, reading no more than each member's declared size."""
    with ZipFile(io.BytesIO(data)) as source, ZipFile(buffer := io.BytesIO(), "w") as target:
        members = {member.filename: member for member in source.infolist()}
        if sum(member.file_size for member in members.values()) > MAX_WORKBOOK_BYTES:
            raise InputError(f"the workbook is over the limit of {MAX_WORKBOOK_BYTES // 2**20} MiB when decompressed")
        for name, member in members.items():
            if member.compress_type not in (ZIP_STORED, ZIP_DEFLATED):
                raise BadZipFile("zipfile does not bound the output of other compression methods")
            content = source.open(member).read(member.file_size)
            if not name.startswith("xl/media/") and b"<!DOCTYPE" in content.replace(b"\0", b""):
                raise BadZipFile("the entities of a DTD can expand past the size limit")
            target.writestr(name, content)
    return buffer


def _format_csv(rows: Iterable[Sequence[object]], max_chars: int) -> str:
    writer = csv.writer(buffer := io.StringIO(), lineterminator="\n")
    for row in rows:
        cells = ["" if value is None else str(value) for value in row]
        if buffer.tell() + sum(map(len, cells)) > max_chars:
            raise InputError(f"the workbook's cells exceed the limit of {MAX_BODY_BYTES:,} characters")
        writer.writerow(" ".join(cell.splitlines()) for cell in cells)
    return buffer.getvalue()
