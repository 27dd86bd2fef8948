"""Searches an entry for the phrases of grammar.lark, and tracks which of its tokens have become conditions."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache

from lark import Lark, Token, Tree, UnexpectedToken
from text_to_num import text2num

START_RULES = [
    "duration",
    "hours",
    "days",
    "week_range",
    "unknown_time",
    "count",
    "entry_verb",
    "crossing_verb",
    "direction",
]
_ASCII_LOOKALIKES = str.maketrans(dict.fromkeys("İıſ\u212a", "ø"))
"""re.IGNORECASE matches these letters to i, s and k, which would turn other words into keywords."""


@cache
def load_parser() -> Lark:
    start = [*START_RULES, "symbol"]
    return Lark.open("grammar.lark", __file__, parser="lalr", lexer="basic", start=start, g_regex_flags=re.IGNORECASE)


@cache
def _get_first_token_types(rule: str) -> frozenset[str]:
    return frozenset(load_parser().parse_interactive(start=rule).choices())


def parse_number(number: Tree) -> float:
    text = str(number.children[0])
    return float(text) if text[0].isdigit() else text2num(text.lower(), "en")


@dataclass(frozen=True)
class Match:
    tree: Tree
    span: range
    """Token indices."""


class PhraseScanner:
    def __init__(self, text: str) -> None:
        self._text = text
        self.tokens = list(load_parser().lex(text.translate(_ASCII_LOOKALIKES)))
        self.words = [token.lower().replace("’", "'") for token in self.tokens]
        self.removed: set[int] = set()

    def get_word(self, index: int) -> str:
        """Return the lowercase token at `index`, or "" if it is removed or out of range."""
        return self.words[index] if 0 <= index < len(self.words) and index not in self.removed else ""

    def list_remaining(self) -> list[int]:
        return [index for index in range(len(self.tokens)) if index not in self.removed]

    def match(self, rule: str, start: int) -> Match | None:
        """Return the longest phrase of `rule` that starts at token `start` and includes no removed token."""
        if not self.get_word(start) or self.tokens[start].type not in _get_first_token_types(rule):
            return None
        parser, stop, longest = load_parser().parse_interactive(start=rule), start, None
        with suppress(UnexpectedToken):
            while self.get_word(stop):
                parser.feed_token(self.tokens[stop])
                stop += 1
                if "$END" in parser.choices():
                    with suppress(UnexpectedToken):
                        longest = Match(parser.copy().feed_token(Token("$END", "")), range(start, stop))
        return longest

    def iter_matches(self, *rules: str) -> Iterator[Match]:
        """Yield the longest match of any of `rules` at each index, from left to right and without overlap."""
        index = 0
        while index < len(self.tokens):
            matches = filter(None, (self.match(rule, index) for rule in rules))
            if longest := max(matches, key=lambda match: len(match.span), default=None):
                yield longest
            index = longest.span.stop if longest else index + 1

    def get_text(self, indices: Iterable[int]) -> str:
        """Join the tokens at `indices`, with their original case. Adjacent tokens keep their spacing."""
        text, previous = "", None
        for index in indices:
            token = self.tokens[index]
            if previous == index - 1:
                text += self._text[self.tokens[index - 1].end_pos : token.start_pos]
            elif text:
                text += " "
            text, previous = text + self._text[token.start_pos : token.end_pos], index
        return text
