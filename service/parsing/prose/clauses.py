"""Splits a sentence into clauses. A clause is one cue with the words on each side of it, or a remark with no cue."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise

from service.parsing.prose.cues import PREDICATES, VERBS, Cue, find_cues, get_token
from service.parsing.prose.phrases import BREAKS, MODIFIERS, SEPARATORS, find_verb, get_verb_form, is_vague, trim_phrase
from service.parsing.prose.tokens import Token, Tokens, find_tag, has_tag, has_text, has_word

_PREFIX_KINDS = (*VERBS, "BAN", "CONTRAST", "SAME", "ENSURE", "LIMIT")
"""These cues can precede their scene."""
_CONTINUATIONS = (*MODIFIERS, "EXCEPT", "PROVIDED", "ONLY", "NOT")


@dataclass
class Clause:
    before: Tokens
    cue: Cue | None = None
    after: Tokens = field(default_factory=list)
    scope: Tokens = field(default_factory=list)
    """An initial time or place."""
    exception: Tokens = field(default_factory=list)
    """An initial exception."""


def split_clauses(tokens: Tokens) -> Iterator[Clause]:
    cues = find_cues(tokens)
    if not cues and not is_vague(tokens):
        yield Clause(trim_phrase(tokens))
    bounds = [0, *(_find_boundary(tokens, left, right) for left, right in pairwise(cues)), len(tokens)]
    for cue, (start, end) in zip(cues, pairwise(bounds), strict=False):
        before, exception = tokens[start : cue.start], []
        if has_tag(trim_phrase(before)[:1], "EXCEPT", "PROVIDED") and (comma := find_tag(before[1:], "COMMA")):
            before, exception = before[comma + 2 :], trim_phrase(before[: comma + 1])
        scope, before = extract_scope(before)
        condition, before = _split_condition(before, cue)
        remark_end = _find_remark_end(before, cue, tokens[cue.end : end])
        later_scope, subject = extract_scope(before[remark_end:])
        after, remark = _split_final_remark(tokens[cue.end : end], cue, bool(subject))
        is_reason = has_text(before[remark_end - 1 : remark_end + 1], "so") and not has_word(before, "harm")
        is_label = has_text(before[remark_end - 1 : remark_end], ":") or has_text(before[:1], "for")
        if not (is_vague(before[:remark_end]) or is_reason or (is_label and not find_verb(before[:remark_end], True))):
            yield Clause(trim_phrase(before[:remark_end]))
        yield Clause(subject, cue, after, scope + later_scope + condition, exception)
        if not is_vague(remark):
            yield Clause(remark)


def remove_reasons(tokens: Tokens) -> Iterator[Token]:
    """Drop each "because …" or "means …, so", up to the next comma, contrast, exception or request for an alert."""
    is_reason = False
    for index, token in enumerate(tokens):
        is_inference = token.tag == "MEANS" and has_text(tokens[index:], "so") and has_tag(tokens[index:], *VERBS)
        is_end = token.tag in ("COMMA", "COLON", "BUT", "EXCEPT", "PROVIDED") or (
            token.text in ("so", "and") and has_tag(tokens[index:], *VERBS)
        )
        is_reason = token.tag == "BECAUSE" or is_inference or (is_reason and not is_end)
        if not is_reason:
            yield Token(token.text, "BE") if token.tag == "MEANS" else token


def extract_scope(tokens: Tokens) -> tuple[Tokens, Tokens]:
    """Split off an initial time, place or label, as in "after 10pm, …" or "kitchen: …"."""
    while has_tag(tokens[:1], *SEPARATORS):
        tokens = tokens[1:]
    end = find_tag(tokens, *BREAKS, "NO", "NOBODY", "NEVER", "ONLY", "IF")
    if has_tag(tokens[:1], "TIME", "ALWAYS"):
        scope, end = tokens[:1], 1
    elif has_tag(tokens[:1], "PREPOSITION") and not has_text(tokens[:1], "for", "about", "over", "under", "around"):
        subjects = (index for index, token in enumerate(tokens) if token.text in ("anyone", "someone", "any", "people"))
        end = end or next(subjects, len(tokens))
        scope = tokens[:end]
    elif end and tokens[end].text in ":-" and trim_phrase(tokens[end:]) and not find_verb(tokens[:end], is_finite=True):
        scope = parse_label(tokens[:end])
    else:
        return [], tokens
    later_scope, rest = extract_scope(tokens[end:])
    return scope + later_scope, rest


def parse_label(tokens: Tokens) -> Tokens:
    """Convert a heading with no verdict, such as "Loading bay", to a modifier. A title such as "Rules" gives none."""
    times = [token for token in tokens if token.tag == "TIME"]
    if has_tag(tokens[:1], "PREPOSITION"):
        return trim_phrase(tokens)
    if times or not 0 < len(tokens) < 4 or has_word(tokens, "vague") or has_word(tokens, "title"):
        return times
    return [Token("in", "PREPOSITION"), Token("the", "DETERMINER"), *trim_phrase(tokens, "DETERMINER")]


def _split_condition(before: Tokens, cue: Cue) -> tuple[Tokens, Tokens]:
    """Split off an initial condition that qualifies the subject, as in "when it is dark, vans are banned"."""
    comma = find_tag(before, "COMMA") or 0
    has_subject = not is_vague(before[comma:]) and not has_tag(before[comma + 1 :], *SEPARATORS, "PRONOUN")
    is_split = comma and has_tag(before[:1], "IF") and has_subject and has_tag(cue.words[:1], "BE", "MUST", "MAY")
    return (before[:comma], before[comma + 1 :]) if is_split else ([], before)


def _find_boundary(tokens: Tokens, left: Cue, right: Cue) -> int:
    """Return the index at which the clause of `right` starts: the strongest separator between the cues."""
    following = get_token(tokens, right.end)
    indexes = [index for index in range(left.end, right.start) if tokens[index].tag in SEPARATORS]
    contrasts = [index for index in indexes if tokens[index].tag == "BUT"]
    is_prefix = right.kind in _PREFIX_KINDS or has_text(right.words[:1], "it", "there")
    if is_prefix and (following.tag not in SEPARATORS or following.text == ":"):
        scopes = [
            index
            for index in indexes[-2:]
            if tokens[index + 1].tag in MODIFIERS and (tokens[index].tag != "AND" or index + 1 < right.start)
        ]
        return (contrasts or scopes or [right.start])[-1]
    left_is_open = left.kind not in (*PREDICATES, "ELLIPSIS") and get_token(tokens, left.end).tag not in (
        "COMMA",
        "BUT",
    )
    for tags in (("BUT",), ("COMMA", "COLON"), ("AND",)):
        if candidates := [
            index
            for index in indexes
            if tokens[index].tag in tags and tokens[index].text not in "()" and trim_phrase(tokens[index : right.start])
        ]:
            # Items that could belong to either clause go to a preceding alert or ban, and not to a permission.
            return candidates[-1 if left_is_open and (left.is_alert or left.kind not in VERBS) else 0]
    return right.start if left_is_open else left.end


def _find_remark_end(before: Tokens, cue: Cue, after: Tokens) -> int:
    """Return the length of the initial remark that `cue` does not govern."""
    if has_tag(before[:1], "IF"):
        return 0
    if cue.kind in _PREFIX_KINDS:
        has_own_scene = not (is_vague(after[: find_tag(after, "EXCEPT")]) or has_text(after[:1], "after", "over"))
        is_request = has_tag(cue.words[:1], "ALERT") and has_tag(after[:1], "IF") and not has_tag(after, "PRONOUN")
        return len(before) if has_own_scene and (is_request or has_tag(before[-1:], *SEPARATORS)) else 0
    for index in reversed(range(len(trim_phrase(before)))):
        token, rest = before[index], before[index + 1 :]
        is_after_clause = (
            token.tag in SEPARATORS and find_verb(before[:index], is_finite=True) and not has_tag(cue.words, "POINTER")
        )
        is_continuation = get_verb_form(rest[0]) in ("base", "s") and not find_verb(rest) if rest else True
        is_continuation = (is_continuation and len(rest) > 1) or (
            has_tag(rest[:1], *MODIFIERS) and not has_tag(rest, "NOBODY", "NO", "WORD")
        )
        if token.text not in "()" and (token.tag == "BUT" or is_after_clause) and not is_continuation:
            return index
    return 0


def _split_final_remark(after: Tokens, cue: Cue, has_subject: bool) -> tuple[Tokens, Tokens]:
    """Split off a final remark that `cue` does not govern. Drop it if it is a reason, which starts with a pronoun."""
    for index, token in enumerate(after):
        rest = trim_phrase(after[index:])
        if (
            cue.kind == "CONTRAST"
            and token.tag == "COMMA"
            and has_tag(after[index + 1 : index + 2], "AND", "PREPOSITION")
        ):
            return after[:index], rest
        if not rest or rest[0].tag in _CONTINUATIONS or not (has_subject or trim_phrase(after[:index], "PREPOSITION")):
            continue
        is_clause = bool(find_verb(rest[: find_tag(rest, "COMMA")], is_finite=True))
        is_after_verdict = (
            index == 0
            and cue.kind in PREDICATES
            and token.text not in ("to", ":")
            and (token.tag in SEPARATORS or is_clause)
        )
        is_run_on = has_text([token], "he", "she", "they") and index > 0 and after[index - 1].tag == "WORD"
        is_new = (is_run_on or (token.tag in BREAKS and is_clause)) and not (cue.is_alert and has_tag(after, "IF"))
        if is_after_verdict or is_new or (token.tag == "BUT" and token.text != ";" and not cue.is_alert):
            is_reason = (
                is_clause
                and has_tag(rest[:1], "PRONOUN", "POINTER")
                and not has_word(rest, "harm")
                and not has_tag(rest, "IF", "EXCEPT", "NOT")
            )
            return after[:index], [] if is_reason else rest
    return after, []
