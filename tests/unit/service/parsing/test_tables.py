import pytest

from schemas.errors import InputError
from service.parsing.tables import DELIMITERS, find_tables

COLUMNS = ("name", "size")


def match_column(heading):
    return "".join(heading.lower().split())


def read_records(text):
    [table] = find_tables(text, lambda cells: set(map(match_column, cells)) >= set(COLUMNS))
    records = table.iter_records(COLUMNS, match_column, is_comment=lambda cells: cells[0].startswith("#"))
    return [(row.line_number, record["name"], record["size"]) for row, record in records]


@pytest.mark.parametrize("delimiter", DELIMITERS)
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_the_delimiter_is_detected_from_the_header(delimiter, newline):
    assert read_records(f'Size{delimiter}Name{newline}1{delimiter} "a,;|b"') == [(2, "a,;|b", "1")]


@pytest.mark.parametrize(
    "title",
    ["Inventory, March\n,,", '"Inventory\n",,', '"Inventory\nname,size,"\n', '"Unclosed\n', "x" * 200_000],
    ids=range(5),
)
def test_title_rows_are_skipped(title):
    text = f'{title}\nname,size\na,"1"'
    assert read_records(text) == [(len(text.splitlines()), "a", "1")]


def test_a_heading_may_span_lines():
    assert read_records('"Na\nme",size\na,1') == [(3, "a", "1")]


def test_empty_rows_comments_and_repeated_headers_are_skipped():
    assert read_records("name,size\n,\n# note,x,y\na,1,\nNAME,SIZE\nb") == [(4, "a", "1"), (6, "b", "")]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("name,size,Name", "line 1: two columns could be the name"),
        ("name,size\na,1,5", "line 2 has more cells than the header"),
        pytest.param('name,size\n"' + "x" * 200_000, "line 2 is not valid CSV", id="unclosed quote"),
    ],
)
def test_a_malformed_table_is_rejected_with_its_line(text, cause):
    with pytest.raises(InputError, match=cause):
        read_records(text)
