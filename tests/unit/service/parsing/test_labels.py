import unicodedata

import pytest

from schemas.datasets import LabelledInterval
from schemas.errors import InputError
from service.evaluation.datasets import read_dataset

HEADER = "video,split,label,start_s,end_s\n"
CLEAN = HEADER + "café.mp4,test,chute à terre,2.5,75\ncafé.mp4,test,火事,,\nb.mp4,train,normal,,\n"
EXPECTED = [
    ("café.mp4", "test", (LabelledInterval("chute à terre", 2.5, 75), LabelledInterval("火事"))),
    ("b.mp4", "train", ()),
]


def read_labels(directory, labels):
    (directory / "café.mp4").touch()
    (directory / "definitions.json").write_text('{"abnormal": ["chute à terre", "火事"]}', "utf-8-sig")
    (directory / "labels.csv").write_bytes(labels if isinstance(labels, bytes) else labels.encode())
    return [(video.path.name, video.split, video.events) for video in read_dataset(directory).videos]


VARIANTS = {
    "clean": CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16 with tabs": CLEAN.replace(",", "\t").encode("utf-16"),
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace("2.5", "2,500"),
    "separator hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "quoted decimal comma": CLEAN.replace("2.5", '"2,5"'),
    "letter case": CLEAN.upper().replace("CAFÉ.MP4", "café.mp4").replace("B.MP4", "b.mp4"),
    "title and blank rows": "Labels, March\n\n" + CLEAN.replace("\n", "\n\n,,,,\n"),
    "spaces": CLEAN.replace(",", " , "),
    "typed header": CLEAN.replace("start_s,end_s", "Start (s),End (s)"),
    "decomposed accents": unicodedata.normalize("NFD", CLEAN),
    "clock times": CLEAN.replace("2.5,75", "0:02.5,00:01:15"),
    "short rows": CLEAN.replace(",,\n", "\n"),
    "words for no time": CLEAN.replace(",,\n", ",NA,-\n"),
    "decorated words": CLEAN.replace("normal", "**Normal**").replace("test,chute à terre", "test.,chute_à_terre"),
    "joined files": CLEAN + CLEAN,
    "other columns": "".join(f"note,{line}\n" for line in CLEAN.splitlines()),
    "windows paths": CLEAN.replace("b.mp4", ".\\b.mp4"),
}


@pytest.mark.parametrize("labels", VARIANTS.values(), ids=VARIANTS)
def test_format_variants_parse_identically(tmp_path, labels):
    assert read_labels(tmp_path, labels) == EXPECTED


def test_a_windows_1252_file_is_decoded(tmp_path):
    text = HEADER + "café.mp4,test,chute à terre,1,2"
    assert read_labels(tmp_path, text.encode("cp1252")) == read_labels(tmp_path, text)


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ("a.mp4,val,fall,1,2", "line 2: the split is 'val'"),
        ("a.mp4,test,,1,2", "label is missing"),
        (",test,fall,1,2", "name is missing"),
        ("a.mp4,test,fall,1,", "give both"),
        ("a.mp4,test,fall,3,2", "must come after"),
        ("a.mp4,test,fall,-1,2", "'-1' is not a time"),
        ("a.mp4,test,fall,1,inf", "'inf' is not a time"),
        ('a.mp4,test,fall,1,"1,234"', "ambiguous: write 1.234 or 1234"),
        ("a.mp4,test,fall,1,5,2,5", "more cells than the header"),
        ("a.mp4,test,fall,1,2\n./a.mp4,train,fall,,", "line 3: ./a.mp4 is in both"),
        ("a.mp4,test,fall,1,2\na.mp4,test,normal,,", "normal throughout"),
        ('a.mp4,test,"fall,1,2\nb.mp4,test,normal,,', "quote left open"),
    ],
)
def test_an_invalid_row_is_rejected_with_its_cause(tmp_path, rows, cause):
    with pytest.raises(InputError, match=cause):
        read_labels(tmp_path, HEADER + rows)


@pytest.mark.parametrize(
    ("labels", "cause"),
    [("", "no header row"), ("video,label\na.mp4,fall", "no header row"), (HEADER.encode() + b"\x81", "UTF-8")],
)
def test_a_file_without_a_readable_header_is_rejected(tmp_path, labels, cause):
    with pytest.raises(InputError, match=cause):
        read_labels(tmp_path, labels)


@pytest.mark.parametrize("time", ["1,234.5", "1.234,5", "1\xa0234,5", "１２３４．５", "20:34.5", "1234.5 s"])
def test_time_formats_parse_to_seconds(tmp_path, time):
    assert read_labels(tmp_path, f'{HEADER}a.mp4,test,fall,0,"{time}"') == [
        ("a.mp4", "test", (LabelledInterval("fall", 0, 1234.5),))
    ]


def test_a_directory_without_labels_is_rejected(tmp_path):
    with pytest.raises(InputError, match=r"has no labels\.csv"):
        read_dataset(tmp_path)
