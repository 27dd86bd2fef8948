"""Parses definitions that are already lists, deterministically and without a model."""

import json
import re
import unicodedata
from collections.abc import Iterable
from math import inf

from charset_normalizer import from_bytes
from pydantic import ValidationError

from schemas.definitions import DefinitionsRequest, Lists
from schemas.errors import InputError
from schemas.limits import MAX_BODY_BYTES, MAX_ENTRIES, MAX_ENTRY_CHARS, MAX_PROSE_CHARS
from service.parsing.definition_tables import parse_definition_table
from service.parsing.definition_text import parse_headed_lists
from service.parsing.headings import DefinitionEntry, parse_heading, quote_text

MAX_CP1252_CHAOS = 0.5
"""Text in a non-Latin code page exceeds this mess ratio when it is decoded as Windows-1252."""
_JSON = re.compile(r'\s*+(?:(?://|#).*+\s*+)*+(\{|\[\s*["{\[\]])')
_INVISIBLE = re.compile("[\ufeff\u200b\u200e\u200f\u202a-\u202e\u2060\u2066-\u2069\u00ad]")
CODE_FENCE = re.compile(r"^```\w*(?=\r?$)", re.MULTILINE)
_INVALID_CHARACTER = re.compile("[\x00-\x08\x0e-\x1b\x7f\ud800-\udfff\ufffd]")
RESPONSE_ONLY_KEYS = frozenset({"version", "warnings", "own", "saved_at", "unresolved"})
"""These JSON keys are ignored, so that a response can be sent back unchanged."""


class ConditionsError(InputError):
    """Invalid `conditions`. `errors` has pydantic's description of each invalid field."""

    def __init__(self, error: ValidationError) -> None:
        self.errors = error.errors()
        super().__init__(f"{' > '.join(map(str, self.errors[0]['loc']))}: {self.errors[0]['msg']}")


def decode_text(data: bytes, source_name: object) -> str:
    """Decode UTF-8, UTF-16, UTF-32 or Windows-1252. An error names `source_name`."""
    # Statistics cannot tell code pages apart in a short text, and can rank one above UTF-8. So Unicode wins if valid.
    encodings = [json.detect_encoding(data).removesuffix("-sig"), "cp1252"]
    matches = from_bytes(data, cp_isolation=encodings, threshold=inf, preemptive_behaviour=False)
    match = min(matches, key=lambda match: match.encoding == "cp1252", default=None)
    if match is None or (match.encoding == "cp1252" and match.chaos > MAX_CP1252_CHAOS):
        raise InputError(f"{source_name} is not UTF-8 or Windows-1252 text: save it as UTF-8")
    return str(match)


def parse_lists(text: str) -> Lists | None:
    """Parse JSON, a table or lists under headings. Return None if `text` is prose.

    JSON with `conditions` gives a `DefinitionsRequest`.
    """
    # Conditions and warnings repeat each entry, so a response is several times as long as its lists.
    text = clean_text(text, MAX_BODY_BYTES if _JSON.match(text) and '"conditions"' in text else MAX_PROSE_CHARS)
    if _JSON.match(text):
        return _parse_json(text)
    lines = text.splitlines()
    entries = parse_definition_table(lines)
    if entries is None:
        entries = parse_headed_lists(lines)
    return None if entries is None else build_lists(entries)


def clean_text(text: str, max_chars: int = MAX_PROSE_CHARS) -> str:
    """Strip invisible characters and code fences, and normalize to NFC. Reject empty, oversized or binary input."""
    if len(text) > max_chars:
        raise InputError(f"the definitions have {len(text):,} characters; the limit is {max_chars:,}")
    if invalid := _INVALID_CHARACTER.search(text):
        line = text.count("\n", 0, invalid.start()) + 1
        raise InputError(f"line {line} contains {invalid[0]!a}, which is not text: save the definitions as plain UTF-8")
    text = unicodedata.normalize("NFC", CODE_FENCE.sub("", _INVISIBLE.sub("", text)))
    if not text.strip():
        raise InputError("the definitions are empty: name at least one normal or abnormal entry")
    return text


def build_lists(entries: Iterable[DefinitionEntry]) -> Lists:
    """Validate `entries` and group them by side. An error quotes the invalid entry."""
    phrases_by_side: dict[str, list[str]] = {"normal": [], "abnormal": []}
    for side, phrase in entries:
        if (length := len(phrase)) > MAX_ENTRY_CHARS:
            raise InputError(f"the entry {quote_text(phrase)} has {length} characters; the limit is {MAX_ENTRY_CHARS}")
        phrases_by_side[side].append(phrase)
    for name, phrases in phrases_by_side.items():
        if len(phrases) > MAX_ENTRIES:
            raise InputError(f"the {name} list has {len(phrases)} entries; the limit is {MAX_ENTRIES}")
    try:
        return Lists(**phrases_by_side)
    except ValidationError as error:
        raise InputError(error.errors()[0]["msg"].removeprefix("Value error, ")) from None


def _parse_json(text: str) -> Lists:
    try:
        # Pairs keep both values of a repeated key, where a dict would lose the first.
        document = json.loads(text, object_pairs_hook=tuple)
    except json.JSONDecodeError as error:
        raise InputError(f"the JSON is malformed at line {error.lineno}, column {error.colno}: {error.msg}") from None
    except RecursionError, ValueError:
        raise InputError("the JSON is nested too deeply, or contains a number with too many digits") from None
    if not isinstance(document, tuple):
        raise InputError('a JSON list does not say which side it is: write {"normal": […], "abnormal": […]}')
    pairs = [(key, value) for key, value in document if key != "conditions" and key.lower() not in RESPONSE_ONLY_KEYS]
    lists = build_lists(entry for key, value in pairs for entry in _parse_json_list(key, value))
    if dict(document).get("conditions") is None:
        return lists
    try:
        return DefinitionsRequest(**dict(lists), conditions=json.loads(text)["conditions"])
    except ValidationError as error:
        raise ConditionsError(error) from None


def _parse_json_list(key: str, value: object) -> list[DefinitionEntry]:
    side = parse_heading(key)
    if side is None:
        raise InputError(f'the JSON key {quote_text(key)} is unknown: use "normal" and "abnormal"')
    phrases = [] if value is None else value
    if not isinstance(phrases, list) or not all(isinstance(phrase, str) for phrase in phrases):
        raise InputError(f'{quote_text(key)} must be a list of strings, such as ["a person running"]')
    non_empty = (phrase for phrase in phrases if _INVISIBLE.sub("", phrase).strip())
    return [DefinitionEntry(side, " ".join(clean_text(phrase).split())) for phrase in non_empty]
