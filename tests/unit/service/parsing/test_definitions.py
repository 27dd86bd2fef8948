import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from schemas.definitions import Lists
from schemas.errors import InputError
from schemas.limits import MAX_ENTRIES, MAX_ENTRY_CHARS, MAX_PROSE_CHARS
from service.parsing.definitions import decode_text, parse_lists

CLEAN = Lists(normal=["people walking", "café open"], abnormal=["a fight", "пожар"])
TYPED = "Normal:\n- people walking\n- café open\n\nAbnormal:\n- a fight\n- пожар\n"


@pytest.mark.parametrize(
    "text",
    [
        TYPED,
        TYPED.replace("\n", "\r\n"),
        TYPED.replace("\n", "\r"),
        TYPED.replace("\n", "  \n\n"),
        TYPED.replace(" ", "\u00a0"),
        TYPED.replace("é", "e\u0301"),
        TYPED.replace("- ", "•\t"),
        TYPED.replace("- ", "-"),
        TYPED.replace("- ", "  * [x] "),
        TYPED.replace("- ", ""),
        TYPED.replace("- ", "").replace(":", ""),
        TYPED.replace("people walking", "people\n  walking"),
        "\ufeff" + TYPED,
        f"```json\n{CLEAN.model_dump_json()}\n```".replace(" ", "\u00a0"),
        'normal,abnormal\n"people\nwalking",a fight\ncafé open,пожар',
        "# Yard\n\n## NORMAL EVENTS\n1. people walking\n2) café open\n## abnormal events\n(a) a fight\nb. пожар",
        "**Normal:** people walking, café open\n**Abnormal**: a fight, and пожар.",
        "normal: people walking, café open. ABNORMAL: a fight, пожар",
        "Normal: people walking; café open; Not normal: a fight; пожар;",
        "; Normal: people walking, café open\n; Abnormal: a fight, пожар",
        "normal: people walking, café open abnormal: a fight, пожар",
        "Abnormal - a fight | пожар\nNormal = people walking,café open",
        "Normal: 1. people walking 2. café open\nAbnormal: 1) a fight 2) пожар",
        "Normal\n======\npeople walking,\ncafé open\n\nAnomalies\n---------\na fight, пожар",
        "[normal]\npeople walking\ncafé open\n[abnormal]\na fight\nпожар",
        'normal = ["people walking", "café open"]\nabnormal = [\n  "a fight",\n  "пожар",\n]',
        "Don't alert on: people walking, café open\nAlert me on: a fight, пожар",
        "- Allowed:\n  - people walking\n  - café open\n- Not allowed:\n  - a fight\n  - пожар",
        "正常：people walking、café open\n异常：a fight，пожар。",
        "normal: people walking\nabnormal: a fight\nnormal: café open\nabnormal: пожар",
        "Normal;Abnormal\npeople walking;a fight\n;\ncafé open;пожар",
        "| Abnormal | Normal |\n|---|---|\n| a fight | people walking |\n| пожар | café open |",
        "event,type\npeople walking,normal\na fight,ABNORMAL\ncafé open,Normal\nпожар,abnormal",
        "normal\tpeople walking\tcafé open\nabnormal\ta fight\tпожар",
        '{"Normal": ["people walking", " café open", ""], "ABNORMAL": ["a fight", "пожар"], "version": 4}',
        '{"normal": ["people walking"], "abnormal": ["a fight", "пожар"], "normal": ["cafe\\u0301 open"]}',
    ],
)
def test_format_variants_parse_identically(text):
    assert parse_lists(text) == CLEAN


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
def test_unicode_encodings_parse_identically(encoding):
    assert parse_lists(decode_text(TYPED.encode(encoding), "rules.txt")) == CLEAN


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252"])
@pytest.mark.parametrize("text", ["", "Café", "Büro Süd", "Abnormal: niño – Bob’s gate", "# coding: cp1252\nEntrée"])
def test_western_european_text_is_decoded(text, encoding):
    assert decode_text(text.encode(encoding), "rules.txt") == text


@pytest.mark.parametrize("text", ["ÉÈ", "Door c$§_&LHp", "T62DV$€s@5wq#!u£7t~*"])
def test_valid_utf_8_is_never_decoded_as_another_encoding(text):
    assert decode_text(text.encode(), "rules.txt") == text


@pytest.mark.parametrize(
    ("text", "encoding"), [("Abnormal: человек упал, пожар", "cp1251"), ("異常: 火事、転倒", "cp932")]
)
def test_other_legacy_encodings_are_rejected(text, encoding):
    with pytest.raises(InputError, match=r"rules\.txt is not UTF-8 or Windows-1252 text"):
        decode_text(text.encode(encoding), "rules.txt")


@pytest.mark.parametrize(
    ("text", "abnormal"),
    [
        ("Abnormal:\n- smoke, fire\n- NO Helmet", ["smoke, fire", "NO Helmet"]),
        ("Abnormal:\nkicking, pushing or punching\nfire", ["kicking, pushing or punching", "fire"]),
        ("Abnormal: kicking, pushing; fire", ["kicking, pushing", "fire"]),
        ("Abnormal: running, except children, fire", ["running, except children", "fire"]),
        ('Abnormal: weapons (guns, knives), "slip, trip"', ["weapons (guns, knives)", "slip, trip"]),
        ("Abnormal: over 1,000 people, a van after 22:00", ["over 1,000 people", "a van after 22:00"]),
        ("Abnormal:\n2 people fighting\n1.5 m of water", ["2 people fighting", "1.5 m of water"]),
        ("Abnormal:\n- alarm\nsuspicious activity", ["alarm", "suspicious activity"]),
        ("Normal: none\nAbnormal: =SUM(A1), <b>fire</b>", ["=SUM(A1)", "<b>fire</b>"]),
        ('{"normal": null, "abnormal": ["a, b."]}', ["a, b."]),
    ],
)
def test_entry_text_is_preserved(text, abnormal):
    assert parse_lists(text) == Lists(abnormal=abnormal)


@pytest.mark.parametrize(
    "text",
    [
        "Staff may use the side door. Tell me if anyone climbs the fence.",
        "Normal: people walking. Tell me if anyone runs.",
        "Abnormal:\n- fire\n\nSmoking is fine.",
        "Normal activity is walking, and running is not.",
        "OK, tell me about fires",
    ],
)
def test_prose_returns_none(text):
    assert parse_lists(text) is None


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (" \n", "empty"),
        ("Normal:\nAbnormal:", "both lists are empty"),
        ("Normal: Running\nAbnormal: running", "both normal and abnormal"),
        ("running\nNormal: walking", 'line 1, "running", is above the first heading'),
        ("Normal:\n- walking\nWorrying:\n- fire", 'line 3, "Worrying:", looks like a heading'),
        ("Normal:\n- walking\nWorrying\n- fire", "line 3"),
        ("Normal: walking\nWorrying: fire", "line 2"),
        ("Normal\nwalking\nAbnromal\nfire", "line 3"),
        ("Abnormal:\nfire, smoke\ntheft", "could be one entry or 2"),
        ("normal,abnormal\nwalking,fire,smoke", '"smoke" is in a column with no heading'),
        ("Yard rules\nnormal,walking\nabnormal,fire", 'the row "Yard rules" does not fit'),
        ("Abnormal:\n- ???", "no words"),
        ("Abnormal: fi\x00re", "not text"),
        ('{"abnormal": ["\\ud800"]}', "not text"),
        ('{"abnormal": ["fire",]}', "malformed at line 1"),
        ('{"abnorml": ["fire"]}', '"abnorml" is unknown'),
        ('{"abnormal": "fire, smoke"}', "must be a list"),
        ('{"abnormal": [1]}', "must be a list"),
        ('["fire"]', "does not say which side"),
        pytest.param("[" * 200_000, "nested too deeply", id="deep"),
        pytest.param("x" * (MAX_PROSE_CHARS + 1), "the limit is 250,000", id="long text"),
        pytest.param("Abnormal: " + "x" * (MAX_ENTRY_CHARS + 1), "the limit is 500", id="long entry"),
        pytest.param("Abnormal: " + ", ".join(f"x{n}" for n in range(MAX_ENTRIES + 1)), "limit is 200", id="many"),
    ],
)
def test_invalid_lists_are_rejected_with_the_cause(text, cause):
    with pytest.raises(InputError, match=cause):
        parse_lists(text)


def test_lists_at_the_limits_are_read():
    lists = {
        side: [f"{side} {n} ".ljust(MAX_ENTRY_CHARS, "x") for n in range(MAX_ENTRIES)] for side in Lists.model_fields
    }
    assert parse_lists(json.dumps(lists)) == Lists(**lists)


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.lists(st.sampled_from(["Normal", "abnormal", "fire", "walk", *':,;|\t\n -*#[]"(.1']), max_size=25))
def test_any_text_is_parsed_completely_or_rejected(tokens):
    text = "Abnormal: smoke\n" + "".join(tokens)
    try:
        lists = parse_lists(text)
    except InputError:
        return
    for word in ("fire", "walk"):
        assert lists is None or (word in text) == any(word in entry for entry in lists.normal + lists.abnormal)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("Site rules,\nnormal,abnormal\nwalking,fire", '"Site rules" is above the table'),
        ("normal,abnormal,notes\nwalking,fire,new", 'the column "notes" names no side'),
        ("normal,abnormal\n", "no entries"),
        ("entry,side,notes\nwalking,normal,new\nfire,abnormal,old", "does not fit the table"),
        ("side,category,entry\nnormal,people,walking\nabnormal,hazards,fire", "keep only the entry and its side"),
        ('// our rules\n{"normal": ["walking"], "abnormal": ["fire"]}', "JSON is malformed at line 1"),
    ],
)
def test_a_file_with_extra_or_missing_content_is_rejected_with_the_cause(text, cause):
    with pytest.raises(InputError, match=cause):
        parse_lists(text)


@pytest.mark.parametrize("table", ["normal,abnormal\nwalking,fire", "walking;normal\nfire;abnormal"])
def test_a_title_comment_may_precede_a_table(table):
    lists = parse_lists(f"# Exported: Monday\n{table}")
    assert (list(lists.normal), list(lists.abnormal)) == (["walking"], ["fire"])
