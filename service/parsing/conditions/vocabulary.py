"""Loads vocabulary.toml."""

import tomllib
from pathlib import Path

from service.parsing.rewrites import Rewriter

_VOCABULARY = tomllib.loads(Path(__file__).with_name("vocabulary.toml").read_text(encoding="utf-8"))


def _index_nouns(table: str) -> dict[str, list[str]]:
    """Map each noun of `table` and its regular plural to detector classes."""
    items = _VOCABULARY["nouns"][table].items()
    return {noun + end: classes.split() for classes, nouns in items for noun in nouns.split() for end in ("", "s")}


def _read_words(name: str) -> frozenset[str]:
    items = _VOCABULARY["words"][name].split()
    return frozenset(word for item in items for word in (_read_words(item[1:]) if item[0] == "@" else [item]))


REWRITER = Rewriter(_VOCABULARY)
ROLE_NOUNS, SUBTYPE_NOUNS = _index_nouns("roles"), _index_nouns("subtypes")
OBJECT_NOUNS = ROLE_NOUNS | SUBTYPE_NOUNS | _index_nouns("classes")
WORDS = {name: _read_words(name) for name in _VOCABULARY["words"]}
