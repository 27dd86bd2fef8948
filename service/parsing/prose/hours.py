"""Replaces a reference to hours, such as "after closing", with the hours that another sentence gives."""

import re
from dataclasses import dataclass, field

from service.parsing.prose.phrases import find_verb
from service.parsing.prose.tokens import Token, Tokens, has_tag, has_word, render_tokens

_EXACT = re.compile(r"\d|noon|midday|midnight|(mon|tues|wednes|thurs|fri|satur|sun|week ?)(day|end)", re.I)
_PERIOD_NAME = re.compile(r"night|day(?:time)?\b(?<!\wday)|visit|deliver|lunch|quiet|curfew|lights.out|bedtime", re.I)
_OPENING = re.compile(r"\b(open|clos|shut|lock|hours|business|work|office|trad|school|shift|operat)", re.I)
_OPENING_EDGE = re.compile(
    r"\b(?:re-?)?(open|start|clos|shut|lock|finish)\w* (?:\w+ ){0,2}?(?:at|is) (midnight|noon|\d[\d:.]* ?(?:[ap]m)?)",
    re.I,
)
_CLOSED = re.compile(r"\b(clos(ed?|es|ing)|shut)\b", re.I)
_INVERTED = re.compile(
    r"^(outside|out of|off|(after|before) (?!lights|curfew|bedtime|dark))|\b(close[ds]?|shuts?)$", re.I
)


def invert_hours(text: str) -> str:
    if text.lower().startswith("outside "):
        return re.sub(r"^outside (of )?", "", text, flags=re.I)
    if open_range := re.fullmatch(r"(after|before|until) (\d[\d:.]* ?(?:[ap]m)?)", text, re.I):
        return f"{'before' if open_range[1].lower() == 'after' else 'after'} {open_range[2]}"
    if point := re.match(r"at (\d[\d:.]* ?[ap]m)\b(?! (and|to))", text, re.I):
        return f"after {point[1]}"
    return "outside " + re.sub(r"^(between|from|during|in|at|on) ", "", text, flags=re.I)


@dataclass
class KnownHours:
    by_name: dict[str, str] = field(default_factory=dict)
    """The opening hours have the name ""."""
    latest: str = ""

    def read_definition(self, tokens: Tokens) -> bool:
        """Record a sentence such as "we are open 9 to 5" or "night is 10pm to 6am", and return whether it was one."""
        text = render_tokens(tokens)
        words = [token for token in tokens if token.tag != "TIME" or not _EXACT.search(token.text)]
        name = _PERIOD_NAME.search(render_tokens(words))
        verb_index = find_verb(tokens, is_finite=True) or 0
        if has_word(tokens, "risk") or (
            verb_index and tokens[0].tag != "SPEAKER" and has_tag(tokens[verb_index + 1 :][:1], "DETERMINER")
        ):
            return False  # "Residents open the door at night" describes an event.
        is_named = name or _OPENING.search(text)
        is_copular = has_tag(tokens[-2:-1], "BE") and len(words) < 5
        if has_word(tokens, "harm") or sum(token.tag == "WORD" for token in words) > 8 or not (is_named or is_copular):
            return False
        closed_index = next((index for index, token in enumerate(tokens) if _CLOSED.search(token.text)), len(tokens))
        opened, closed = _join_hours(tokens[:closed_index]), _join_hours(tokens[closed_index:])
        edges = {verb.lower() in ("open", "start"): time.strip() for verb, time in _OPENING_EDGE.findall(text)}
        if False in edges:
            days = " ".join(token.text for token in tokens if token.tag == "TIME" and not re.search(r"\d", token.text))
            hours = f"{edges[True]} to {edges[False]} {days}" if True in edges else f"outside after {edges[False]}"
        else:
            hours = opened or (closed and invert_hours(closed))
        if hours and is_named:
            self.by_name.setdefault(name[0].lower()[:3] if name else "", hours.strip())
        self.latest = hours.strip() or self.latest
        return bool(hours)

    def resolve_references(self, tokens: Tokens) -> Tokens:
        """Replace each reference in `tokens` whose hours are known. Call it for each sentence in order."""
        return [
            self._resolve_reference(token) if token.tag in ("TIME", "OTHER_TIME", "SAME_TIME") else token
            for token in tokens
        ]

    def _resolve_reference(self, token: Token) -> Token:
        if _EXACT.search(token.text):
            self.latest = token.text
            return token
        name = _PERIOD_NAME.search(token.text)
        if token.tag != "TIME" or re.search("th[eo]se", token.text):
            hours = self.latest
        elif name:
            hours = self.by_name.get(name[0].lower()[:3], "")
        else:
            hours = self.by_name.get("", "") if _OPENING.search(token.text) else ""
        if token.tag == "TIME":
            self.latest = hours or token.text
        elif not hours:
            return Token(token.text, "HEDGE" if token.tag == "OTHER_TIME" else "ADVERB")
        is_inverted = token.tag == "OTHER_TIME" or _INVERTED.search(token.text)
        return Token((invert_hours(hours) if is_inverted else hours) if hours else token.text, "TIME")


def _join_hours(tokens: Tokens) -> str:
    return ", ".join(token.text for token in tokens if token.tag == "TIME" and _EXACT.search(token.text))
