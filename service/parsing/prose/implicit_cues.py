"""Recognizes a verdict by the structure of its clause, and replaces its words with one cue token."""

from itertools import pairwise

from service.parsing.prose.cues import PREDICATES, VERBS, find_cues, get_token
from service.parsing.prose.phrases import (
    BREAKS,
    MODIFIERS,
    SEPARATORS,
    get_verb_form,
    is_imperative,
    is_vague,
    trim_phrase,
)
from service.parsing.prose.tokens import Token, Tokens, find_last_tag, find_tag, has_tag, has_text, has_word

_ALERT = Token("alert me", "ALERT")
_NOT_IN_REQUEST = ("NOT", "NO", "NOBODY", "NEVER", "HEDGE", "EXCEPT", "PROVIDED", "IGNORE_VERB", "EXPECT", "TIME")
_BOUNDARIES = (*BREAKS, "IF")


def mark_implicit_cues(tokens: Tokens, has_arrow: bool = False) -> Tokens:
    for index in reversed(range(1, len(tokens))):
        if tokens[index].tag == "BE":
            tokens = _mark_predicate(tokens, index)
    bounds = [-1, *(index for index, token in enumerate(tokens) if token.tag in _BOUNDARIES), len(tokens)]
    for left, end in reversed(list(pairwise(bounds))):
        if span := _find_request(tokens, left + 1, end, has_arrow):
            tokens = [*tokens[: span[0]], _ALERT, *tokens[span[1] :]]
    return tokens


def _mark_predicate(tokens: Tokens, copula_index: int) -> Tokens:
    """Replace the noun phrase after a copula, if it has a word of prohibition or of routine."""
    subject = tokens[find_last_tag(tokens[:copula_index], *BREAKS) + 1 : copula_index]
    start = end = copula_index + 1
    while get_token(tokens, start).tag in ("NOT", "ADVERB"):
        start = end = start + 1
    is_open = get_token(tokens, start).tag == "DETERMINER" or has_text(tokens[start : start + 1], "part", "against")
    for token in tokens[start:]:
        is_noun = token.tag == "TIME" and is_open and not has_tag(tokens[end - 1 : end], "BAD") and token.text.isalpha()
        if not (is_noun or token.tag in ("WORD", "DETERMINER", "OK", "PERMIT", "BAD") or token.text == "of"):
            break
        end += 1
    phrase, adverbs = tokens[start:end], tokens[copula_index:start]
    is_complete = get_token(tokens, end).tag in (*SEPARATORS, *MODIFIERS, "EXCEPT", "PROVIDED")
    has_head = is_open or has_word(phrase[-1:], "prohibition") or has_word(phrase[-1:], "work")
    if not (is_complete and has_head) or has_text(subject[-1:], "there") or has_tag(subject, "IF", "ALERT"):
        return tokens
    if has_word(phrase, "dismissal") or (has_tag(phrase[1:][-1:], "OK") and has_word(phrase, "prohibition")):
        return tokens
    is_violation = has_text(phrase[:1], "against") and has_word(phrase, "regulation")
    if has_word(phrase, "prohibition") or is_violation or (is_open and has_tag(phrase[1:][-1:], "BAD")):
        return [*tokens[:start], Token("a problem", "BAD"), *tokens[end:]]
    is_work = has_word(adverbs + phrase, "custom") and has_word(phrase, "work")
    is_threat = has_word(subject + phrase, "harm") or has_tag(phrase, "BAD")
    if (is_work or has_word(phrase, "routine")) and not is_threat:
        return [*tokens[:start], Token("normal", "OK"), *tokens[end:]]
    return tokens


def _find_request(tokens: Tokens, start: int, end: int, has_arrow: bool) -> tuple[int, int] | None:
    """Return the span that only requests an alert, with its recipient, in the clause `tokens[start:end]`."""
    clause, preceding, following = tokens[start:end], get_token(tokens, start - 1), get_token(tokens, end)
    if preceding.tag == "IF":  # With no comma, the main clause starts at its recipient or its imperative.
        recipient_index = start + find_last_tag(clause, "DETERMINER")
        is_third_person = has_tag(clause[-1:], "ALERT") and clause[-1].text.startswith(("needs", "wants"))
        if recipient_index > start + 1 and (is_third_person or _is_passive(clause)):
            return (recipient_index, end) if _has_only_request(tokens[recipient_index:end]) else None
        verbs = [i for i in range(start + 2, end) if is_imperative(tokens[i:]) and _is_addressed(tokens[i : i + 2])]
        is_main = verbs and not find_cues(tokens) and _has_only_request(tokens[verbs[0] : end])
        return (verbs[0], end) if is_main and end == len(tokens) else None
    if following.text == ":" and start == 0 and not find_cues(tokens):
        is_heading = has_word(clause[-1:], "prohibition") or has_text(clause[-1:], "alarms", "alerts")
        if is_heading and not has_tag(clause, *_NOT_IN_REQUEST) and not has_word(clause, "dismissal"):
            return start, end
    for index in range(start + 2, end):  # The subject of "be told about …" is the recipient.
        has_object = has_text(tokens[index + 1 : index + 2], "about", "of") or (
            tokens[index].text == "alerted" and has_text(tokens[index + 1 : index + 2], "to")
        )
        if has_object and _is_passive(tokens[index - 1 : index + 1]) and _has_only_request(tokens[start : index + 1]):
            return start, index + 1
    if (conjunction := find_last_tag(clause, "AND") + 1) and _is_addressed(clause[conjunction:]):
        start, clause = start + conjunction, clause[conjunction:]
    is_summons = has_text(clause[:1], "get", "fetch", "send") and not find_cues(tokens)
    is_consequence = start > 0 and end == len(tokens) and (has_arrow or has_tag(tokens[:1], "IF") or is_summons)
    later_clause = tokens[end:][: find_tag(tokens[end:], *SEPARATORS)]
    has_later_verdict = has_tag(later_clause, "BE") and has_tag(later_clause[-1:], *PREDICATES)
    is_subject = has_later_verdict and "ing" in map(get_verb_form, later_clause[1:2])  # "Phone use when driving is …"
    precedes_condition = following.tag == "IF" and not is_subject
    if not (is_consequence or precedes_condition) or not _has_only_request(clause):
        return None
    condition = trim_phrase(tokens[:start], "IF") if is_consequence else tokens[end + 1 :]
    has_subject = not (
        is_vague(condition)
        or has_tag(condition[:1], "PRONOUN", "SPEAKER", "PREPOSITION")
        or has_text(condition[:1], "it")
        or (not has_arrow and get_verb_form(condition[0]) == "ing")
    )
    clause = trim_phrase(clause, "ADVERB")
    if _is_passive(clause) or (is_imperative(clause) and _is_addressed(clause)):
        return start, end
    has_requester = has_tag(clause[:1], "SPEAKER", "POINTER") or has_word(clause[:3], "responder")
    has_action = has_word(clause, "notification") or has_tag(clause, "ALERT") or has_word(clause, "responder")
    is_instruction = has_word(clause[:1], "state") or has_word(clause[:1], "permitted")  # "Wear a helmet when …"
    is_request = (is_imperative(clause) and not is_instruction) or (
        has_requester and has_action and has_tag(clause, "ALERT", "MUST", "WISH")
    )
    return (start, end) if is_request and has_subject else None


def _has_only_request(clause: Tokens) -> bool:
    """Check that `clause` has no permission, negation, hours or scene, which a replacement would discard."""
    words = [token for token in clause if not has_word([token], "notification")]
    alert_index = find_tag(clause, "ALERT")
    has_object = alert_index is not None and alert_index < len(clause) - 1
    return bool(clause) and not (
        has_object
        or has_tag(words, *_NOT_IN_REQUEST, *PREDICATES, *VERBS[1:], "AND", "ENSURE", "SAME")
        or has_tag(clause[1:], "MAY")
        or (has_text(clause[1:], "about", "on", "in", "at", "near") and not _is_passive(clause))
        or (has_text(clause[:2], "alert", "alerts") and has_text(clause[1:2], "for"))
        or (has_word(clause, "harm") and not has_text(clause[1:3], "me", "us"))
        or has_word(clause, "dismissal")
        or "ing" in map(get_verb_form, clause)
    )


def _is_addressed(clause: Tokens) -> bool:
    return has_word(clause[:1], "notification") or has_text(clause[1:2], "me", "us")


def _is_passive(clause: Tokens) -> bool:
    return has_text(clause[-2:-1], "be") and has_word(clause[-1:], "notification")
