"""Builds the scene that a clause's verdict applies to, from the words on each side of its cue."""

from service.parsing.prose import variants
from service.parsing.prose.cues import PREDICATES, Cue
from service.parsing.prose.entries import AMBIGUOUS, Statement, UnresolvedError, is_catch_all
from service.parsing.prose.phrases import (
    MODIFIERS,
    PEOPLE,
    SOMEONE,
    find_verb,
    get_subject,
    get_verb_form,
    is_imperative,
    is_vague,
    join_predicate,
    negate_predicate,
    trim_phrase,
)
from service.parsing.prose.tokens import OPPOSITES, Token, Tokens, find_tag, has_tag, has_text, has_word

_IN = Token("in", "PREPOSITION")
_PARTICLES = ("on", "about", "for", "of", "with", "to", "by", "that", "only")
"""These link a verdict word to its object."""


def build_scene(statement: Statement, cue: Cue, subject: Tokens, after: Tokens, antecedent: Tokens) -> Tokens:
    """Return no tokens if the clause only refers to an earlier one."""
    is_gerund = bool(subject) and get_verb_form(subject[0]) == "ing"
    match cue.kind:
        case "ONLY":  # "The stockroom is staff only"
            place = subject[: find_tag(subject, "BE") or 0]
            allowed = trim_phrase(subject[len(place) :], "BE", "PREPOSITION")
            return [PEOPLE, Token("other than"), *allowed, *([_IN, *place] if place else []), *after]
        case "LIMIT":
            return [Token("more than"), *after]
        case "BAN" if cue.words:
            return after if has_tag(cue.words, "SPEAKER") else [PEOPLE, *after]
        case "BAN":
            if has_word(after[-1:] if has_tag(after[:1], "NOBODY") else get_subject(after[1:]), "expected"):
                raise UnresolvedError('can be a ban, or an absence to look for. Reword it like "Tell me if …"')
            scene = remove_negative_subject(after)
            return scene + antecedent if has_text(scene[:1], "more") and len(scene) == 3 else scene
        case "CONTRAST" | "SAME":
            is_own_scene = bool(after) and get_verb_form(after[0]) == "ing"
            return after if is_own_scene else variants.apply_fragment(antecedent, after)
        case "ELLIPSIS" if subject and not is_gerund:
            is_subject = statement.kind in ("MAY", "MUST", "PERMIT") and get_subject(subject) == subject
            return (variants.replace_subject if is_subject else variants.apply_fragment)(antecedent, subject)
        case "REQUIRED" | "OPTIONAL" if subject:
            return negate_predicate(*(([PEOPLE], subject + after) if is_gerund else (subject, [Token("worn"), *after])))
        case "MAY" | "MUST" if is_vague(after) and not has_tag(after, "PREPOSITION", "TIME"):
            return subject
        case "MAY" | "MUST":
            return _build_modal_scene(
                statement, subject, [token for token in cue.words[-1:] if token.tag == "BE"] + after
            )
        case "ENSURE":
            return _build_modal_scene(statement, *_split_state(trim_phrase(after, "POINTER")))
    if subject and cue.kind in PREDICATES:
        return _attach_complement(subject, after)
    return _build_object_scene(subject, after, antecedent)


def remove_negative_subject(tokens: Tokens) -> Tokens:
    tokens = [token for token in tokens if token.tag != "NEVER"]
    if has_tag(tokens[:1], "NOBODY"):
        return [SOMEONE if tokens[0].text == "nobody" else Token("something"), *tokens[1:]]
    return trim_phrase(tokens, "NO")


def _build_modal_scene(statement: Statement, subject: Tokens, predicate: Tokens) -> Tokens:
    """Return the permitted or forbidden scene, or the one that breaks an obligation."""
    complement = trim_phrase(predicate, "BE")
    if has_tag(complement[:1], "NO", "NOBODY"):
        if statement.side == "normal":
            raise UnresolvedError(AMBIGUOUS)
        statement.is_negated = True
        return subject + remove_negative_subject(complement)
    if not subject:  # The subject follows the verb in "there must be someone at the desk".
        is_inverted = (
            complement != predicate
            or has_text(complement[:1], "a", "an", "the", "any", "anyone")
            or find_verb(complement, True)
        )
        subject, predicate = (
            (get_subject(complement), complement[len(get_subject(complement)) :])
            if is_inverted
            else ([PEOPLE], predicate)
        )
    if not statement.is_obligation or statement.side == "normal":
        return join_predicate(subject, predicate)
    is_event = has_word(subject, "harm") or "ing" in map(get_verb_form, subject[:1])
    is_response = has_word(complement[:1], "response") and (is_event or complement != predicate)
    if is_response or (is_event and has_word(complement[-1:], "responder")):
        statement.kind = "BAD"  # "Fights must go to the manager" states the response to an event.
        return subject
    if has_text(subject[:1], "at least"):
        return [Token("fewer than"), *subject[1:], *trim_phrase(predicate, "BE")]
    return negate_predicate(subject, predicate)


def _split_state(tokens: Tokens) -> tuple[Tokens, Tokens]:
    """Split the object of "keep" or "make sure" into a subject and its required state."""
    if has_tag(tokens[:1], "NO", "NOBODY"):
        return [], tokens
    states = (index for index, token in enumerate(tokens) if index and token.text in OPPOSITES)
    index = find_verb(tokens, is_finite=True) or next(states, None) or find_tag(tokens, "PREPOSITION") or 0
    return tokens[:index], tokens[index:]


def _attach_complement(subject: Tokens, after: Tokens) -> Tokens:
    """Join a subject to what follows its verdict, as in "are allowed to smoke" or "are fine if they are outside"."""
    if _is_infinitive(after) and (after[2:] or not has_word(after, "expected")):  # Not "reported to security".
        return join_predicate(subject, after[1:])
    if is_vague(after) or has_text(after[:1], "to"):
        return subject + [token for token in after if token.tag == "TIME"]
    if has_tag(after[:1], "IF"):
        return variants.add_condition(subject, after)
    return join_predicate(subject, [_IN, *after[1:]] if has_text(after[:1], "from") else after)


def _build_object_scene(before: Tokens, after: Tokens, antecedent: Tokens) -> Tokens:
    """Return the scene that follows a cue, as in "tell me if …" or "it is fine to …", or else the one before it."""
    for index in range(len(after) if has_text(after[:1], "for", "to") else 0):
        if _is_infinitive(after[index:]):
            return join_predicate(after[1:index] or [PEOPLE], after[index + 1 :])
    if (colon := find_tag(after, "COLON")) and after[colon].text == ":" and is_vague(after[:colon]):
        after = after[colon:]  # "I care about two things: …"
    while has_text(after[:1], *_PARTICLES) or has_tag(after[:1], "COLON", "BE", "WISH"):
        after = after[1:]
    is_topic = bool(before) and not (find_verb(before, is_finite=True) or has_tag(before[:1], *MODIFIERS))
    if is_topic and has_tag(after[:1], "IF") and not (is_vague(after) or has_tag(after[1:2], "PRONOUN", "POINTER")):
        return before + after  # "Smoking should trigger an alert when children are near"
    index = find_tag(after, "IF") or 0
    if has_tag(after, "IF") and (has_tag(after[:1], *MODIFIERS) or is_vague(after[:index])):
        after = trim_phrase(after[index + 1 :] + (after[:index] if has_tag(after[:1], *MODIFIERS) else []))
    is_reference = is_vague(after) or (len(after) == 2 and after[1].tag == "DO")
    if is_reference and not is_catch_all(after[:1]):
        return variants.repeat_scene(before, after)
    if has_tag(after[:1], "PREPOSITION"):
        return before + after
    if is_imperative(before):
        raise UnresolvedError(AMBIGUOUS)
    scene = variants.resolve_pronoun(after, before or antecedent)
    return variants.add_condition(scene, before) if before else scene


def _is_infinitive(tokens: Tokens) -> bool:
    return has_text(tokens[:1], "to") and (has_tag(tokens[1:2], "BE") or "base" in map(get_verb_form, tokens[1:2]))
