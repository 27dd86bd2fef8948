"""Converts equivalent wordings to one form, with the regular expressions of a lexicon."""

import re
from typing import Any


class Rewriter:
    """Applies the lexicon's `rewrites` in order. "<NAME>" in a pattern refers to the lexicon's `patterns`."""

    def __init__(self, lexicon: dict[str, Any]) -> None:
        self._rules: list[tuple[re.Pattern[str], str]] = [
            (re.compile(re.sub(r"<([A-Z]+)>", lambda name: lexicon["patterns"][name[1]], pattern), re.I), replacement)
            for pattern, replacement in lexicon["rewrites"]
        ]

    def rewrite_text(self, text: str) -> str:
        for pattern, replacement in self._rules:
            text = pattern.sub(replacement, text).strip()
        return text
