import io
import zipfile

import pytest
from openpyxl import Workbook

URL = "rtsp://127.0.0.1:9/a"
ROWS = [["Name", "URL", "User", "Password"], ["Büro Süd", URL, "admin", 123456]]
SHEET_PATH = "xl/worksheets/sheet1.xml"


def import_file(api, content):
    return api.post("/streams/import", files={"file": content})


def list_cameras(store):
    return [(stream.name, store.streams.get_source_url(stream.id)) for stream in store.streams.list_all()]


def create_workbook(**sheets):
    workbook = Workbook()
    workbook.remove(workbook.active)
    for title, rows in sheets.items():
        sheet = workbook.create_sheet(title)
        sheet.sheet_state = "hidden" if title == "Hidden" else "visible"
        for row in rows:
            sheet.append(row)
    workbook.save(buffer := io.BytesIO())
    return buffer.getvalue()


def replace_in_sheet(old, new, compression=zipfile.ZIP_DEFLATED):
    source = zipfile.ZipFile(io.BytesIO(create_workbook(Cameras=ROWS)))
    assert old in source.read(SHEET_PATH)
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", compression) as target:
        for name in source.namelist():
            target.writestr(name, source.read(name).replace(old, new) if name == SHEET_PATH else source.read(name))
    return buffer.getvalue()


def test_every_visible_sheet_with_cameras_is_imported(api, store):
    content = create_workbook(
        Notes=[["Ask the installer"], ["Address"], ["1 High Street"]],
        North=[["Cameras"], [], *ROWS],
        Hidden=[["url"], [f"{URL}/old"]],
        South=[["RTSP\nURL", "Name", "Floor"], [f"{URL}2", 101, 1]],
    )
    assert import_file(api, content).json()["ignored_columns"] == ["Floor"]
    assert list_cameras(store) == [("Büro Süd", "rtsp://admin:123456@127.0.0.1:9/a"), ("101", f"{URL}2")]
    skipped = api.post("/streams/import", content=content).json()["skipped"]
    assert skipped == ['sheet "North", line 4', 'sheet "South", line 2']


def test_a_wrong_declared_dimension_hides_no_row(api):
    assert len(import_file(api, replace_in_sheet(b'ref="A1:D2"', b'ref="A1"')).json()["streams"]) == 1


INVALID_WORKBOOKS = {
    "missing URL": (lambda: create_workbook(North=[*ROWS, [], ["Gate"]]), 'sheet "North", line 4: url'),
    "no camera": (lambda: create_workbook(Notes=[["none"]]), "no camera"),
    "truncated": (lambda: create_workbook(North=ROWS)[:2000], "not a valid .xlsx"),
    "malformed XML": (lambda: replace_in_sheet(b"</sheetData>", b""), "not a valid .xlsx"),
    "legacy format": (lambda: b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + bytes(500), "save it as .xlsx"),
    "large content": (lambda: replace_in_sheet(b"<sheetData>", b"<sheetData>" + b" " * 2**24), "limit of 8 MiB"),
    "bzip2": (lambda: replace_in_sheet(b"A1", b"A1", zipfile.ZIP_BZIP2), "not a valid .xlsx"),
    "DTD": (lambda: replace_in_sheet(b"<worksheet", b'<!DOCTYPE a [<!ENTITY b "c">]><worksheet'), "not a valid .xlsx"),
    "large row number": (lambda: replace_in_sheet(b'<row r="2"', b'<row r="999999999999"'), "cells exceed the limit"),
    "repeated long cell": (lambda: create_workbook(North=[["x" * 30_000] * 100]), "cells exceed the limit"),
}


@pytest.mark.parametrize(("create_content", "cause"), INVALID_WORKBOOKS.values(), ids=INVALID_WORKBOOKS)
def test_an_invalid_workbook_is_rejected_with_its_cause(api, store, create_content, cause):
    response = import_file(api, create_content())
    assert response.status_code == 422 and cause in response.json()["detail"]
    assert not list_cameras(store)


@pytest.mark.parametrize(
    ("text", "ignored_columns"),
    [
        (f"Name,RTSP Stream URL (sub)\nBüro Süd,{URL}", []),
        (f"Camera name (unique),Sub-stream URL\nBüro Süd,{URL}", []),
        (f"Name,Address,RTSP URL\nBüro Süd,1 High Street,{URL}", ["Address"]),
        (f"Name,Address,RTSP Stream URL (sub)\nBüro Süd,1 High Street,{URL}", ["Address"]),
        (f"Name,URL,Address\nBüro Süd,http://127.0.0.1:9/,{URL}", ["URL"]),
        (f"Name,Name (old),URL,URL (main)\nBüro Süd,Office,{URL},{URL}2", ["Name (old)", "URL (main)"]),
        (f"Name;URL;Town, address\nBüro Süd;{URL};Bonn, Markt 1", ["Town, address"]),
        *((f"camera{delimiter}url\nBüro Süd{delimiter}{URL}", []) for delimiter in ";\t|"),
    ],
)
def test_columns_are_matched_in_windows_1252_files(api, store, text, ignored_columns):
    assert import_file(api, text.encode("cp1252")).json()["ignored_columns"] == ignored_columns
    assert list_cameras(store) == [("Büro Süd", URL)]


def test_two_equally_likely_url_columns_are_rejected(api):
    response = import_file(api, f"RTSP URL (main),RTSP URL (sub)\n{URL},{URL}2")
    assert response.status_code == 422 and "two columns could be the url" in response.json()["detail"]
