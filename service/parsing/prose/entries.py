"""Writes the entries of a statement, and keeps every possible threat off the normal list."""

import re
from dataclasses import dataclass, field

from schemas.definitions import UNUSUAL
from schemas.tasks import Side
from service.parsing.headings import DefinitionEntry
from service.parsing.prose import variants
from service.parsing.prose.phrases import COMMA, MODIFIERS, find_negative_subject, is_vague, split_list, trim_phrase
from service.parsing.prose.tokens import (
    OPPOSITES,
    Token,
    Tokens,
    get_lemmas,
    has_tag,
    has_text,
    has_word,
    render_tokens,
)

NO_VERDICT = 'does not say whether this is normal. Reword it like "… is fine" or "Tell me if …"'
AMBIGUOUS = 'can be read in more than one way. Write one rule a sentence, like "… is fine" or "Tell me if …"'
NO_SCENE = "does not name what the camera would see"
_CATCH_ALL = re.compile(r"(every|any|some)thing( else)?( that is)?( unusual| suspicious| abnormal)?|all else|the rest")
_NON_SCENE_SETS = ("vague", "state", "response", "responder", "notification", "title")
_UNEXPLAINED_TAGS = ("HEDGE", "NEVER", "NOBODY", "ALERT", "BAD", "SUSPECT", "MUST", "BUT", "ONLY", "EXCEPT")


class UnresolvedError(Exception):
    """A clause has no safe reading. The message completes "the sentence …"."""


@dataclass
class Statement:
    sentence_index: int
    scene: Tokens
    """What the camera would see."""
    scope: Tokens
    """The time or the place that precedes the clause."""
    kind: str = ""
    is_negated: bool = False
    side: Side | None = None
    entries: list[DefinitionEntry] = field(default_factory=list)
    problem: str | None = None

    @property
    def is_obligation(self) -> bool:
        return self.kind in ("MUST", "REQUIRED", "ENSURE") and not self.is_negated

    def remove_normal_entries(self) -> None:
        self.entries = [entry for entry in self.entries if entry.side == "abnormal"]


def is_catch_all(tokens: Tokens) -> bool:
    return bool(_CATCH_ALL.fullmatch(render_tokens(tokens)))


def add_entries(statement: Statement, side: Side, scene: Tokens, is_list: bool = True, has_scope: bool = True) -> None:
    if side == "normal" and has_tag(scene, "ELSEWHERE"):
        raise UnresolvedError(AMBIGUOUS)
    scene = [token for token in scene if token.tag != "ADVERB" or token.text in ("all", "still")]
    items = split_list(scene, side == "normal") if is_list and not statement.is_obligation else [scene]
    for item in map(_remove_lead_words, [item for item in items if trim_phrase(item, "POINTER")] or [[]]):
        has_time = has_tag(item, "TIME", "ALWAYS")
        item += [token for token in statement.scope if has_scope and not (has_time and token.tag == "TIME")]
        if is_catch_all(item):
            statement.entries.append(DefinitionEntry(side, UNUSUAL))
            continue
        if _has_dangling_reference(item):
            raise UnresolvedError(NO_SCENE)
        if is_vague(item) and not (has_tag(item[1:], "TIME") and is_catch_all(item[:1])):
            raise UnresolvedError(NO_SCENE)
        if (
            has_word(item, "meta")
            or has_text(item, "say", "says")
            or (side == "normal" and _may_be_threat(item, statement.kind))
        ):
            raise UnresolvedError(AMBIGUOUS)
        statement.entries.append(DefinitionEntry(side, re.sub(r"^(any|every)one\b", "someone", render_tokens(item))))


def add_exception(statement: Statement, exception: Tokens) -> None:
    """Add the entries of a statement that ends with "except …" or "provided …"."""
    scene, (marker, *condition) = statement.scene, exception
    if marker.text.endswith("only with"):
        condition = [Token("with", "PREPOSITION"), *condition]
    start = trim_phrase(condition, "IF")[:1]
    is_subject = marker.text != "unless" and not has_tag(condition[:1], *MODIFIERS) and statement.kind == "MAY"
    variant = variants.replace_subject(scene, condition) if is_subject else variants.apply_fragment(scene, condition)
    if marker.tag == "PROVIDED":
        if statement.side == "normal":
            add_entries(statement, "abnormal", variants.negate_condition(scene, condition), is_list=False)
        add_entries(statement, statement.side or "abnormal", variants.add_condition(scene, condition), is_list=False)
    elif statement.side == "normal":
        add_entries(statement, "abnormal", variant)
        add_entries(statement, "normal", scene)
    elif has_tag(start, "TIME") or has_text(condition, "wearing", "wear", "wears", "with", "have", "has"):
        add_entries(statement, "abnormal", variants.negate_condition(scene, condition))
    elif has_tag(start, "PREPOSITION"):
        add_entries(statement, "abnormal", [*scene, *statement.scope, COMMA, *exception], False, has_scope=False)
    else:
        add_entries(statement, "abnormal", scene)
        add_entries(statement, "normal", variant, has_scope=False)


def check_coverage(statement: Statement, words: Tokens) -> None:
    """Raise `UnresolvedError` if a content word in `words` is in no entry of `statement`."""
    texts = " ".join(entry.phrase for entry in statement.entries).lower()
    for token in words:
        is_exempt = token.text in OPPOSITES or any(has_word([token], name) for name in _NON_SCENE_SETS)
        stems = ((form[:-1] or form).lower() for form in (token.text, *get_lemmas(token.text).values()))
        if token.tag == "WORD" and not is_exempt and not any(stem in texts for stem in stems):
            raise UnresolvedError(f'has a word, "{token.text}", that fits no rule. Reword it like "Tell me if …"')


def _has_dangling_reference(item: Tokens) -> bool:
    """Check for a subject, a comparison or a final article that depends on other text, as in "more than that"."""
    is_truncated = bool(item) and item[-1].text in ("the", "a", "an")
    is_comparison = " than that " in f"{render_tokens(item)} "
    return is_truncated or is_comparison or has_text(item[:1], "what", "they", "them", "he", "she")


def _remove_lead_words(item: Tokens) -> Tokens:
    """Remove "there is" or "we get" from the start, and "there" from the end."""
    if has_text(item[:1], "there", "it", "we", "i") and has_tag(item[1:2], "BE", "WISH"):
        item = trim_phrase(item[1:], "BE", "WISH")
    if has_text(item[-1:], "there", "anywhere else", "elsewhere") and not has_tag(item, "NOT"):
        item = item[: -2 if has_tag(item[-2:-1], "PREPOSITION") else -1]
    return trim_phrase(item)


def _may_be_threat(scene: Tokens, kind: str) -> bool:
    """Check whether a scene for the normal list has words that its permission does not account for."""
    has_negation = has_tag(scene[:1], "NO", "NOT") or find_negative_subject(scene) is not None
    if (
        has_negation
        or has_tag(scene, *_UNEXPLAINED_TAGS)
        or has_text(scene, "know", "told")
        or has_word(scene, "crime")
    ):
        return True
    return kind in ("MAY", "EXPECT") and (has_word(scene, "harm") or has_word(scene, "risk"))
