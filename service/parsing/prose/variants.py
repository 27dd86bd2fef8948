"""Derives one scene from another: for a pronoun, an exception, a contrast or a restriction."""

from service.parsing.prose.hours import invert_hours
from service.parsing.prose.phrases import (
    AUXILIARIES,
    MODIFIERS,
    NOT,
    SOMEONE,
    find_verb,
    get_subject,
    get_verb_form,
    join_predicate,
    negate_predicate,
    trim_phrase,
)
from service.parsing.prose.tokens import Token, Tokens, find_tag, has_tag, has_text, has_word


def resolve_pronoun(scene: Tokens, antecedent: Tokens) -> Tokens:
    """Replace an initial pronoun, and a copula after it, with the subject of `antecedent`."""
    if len(scene) < 2 or not (scene[0].tag == "PRONOUN" or (antecedent and has_text(scene[:1], "it", "them"))):
        return scene
    is_partitive = has_text(scene[1:2], "of") and has_text(scene[2:3], "them")
    if scene[0].text == "one" and not (is_partitive or find_verb(scene) == 1):
        return scene
    if has_tag(scene[1:2], "BE") and has_tag(scene[2:3], "DETERMINER"):
        return scene[2:]
    if has_text(antecedent[:1], "nobody") and has_tag(antecedent[1:2], "PREPOSITION"):
        location = antecedent[2:]  # After "nobody at the desk", "it" is the desk.
        return location[: find_tag(location, *MODIFIERS)] + trim_phrase(scene[1:], "BE", "ADVERB")
    return (get_subject(antecedent) or [SOMEONE]) + trim_phrase(scene[3 if is_partitive else 1 :], "BE", "ADVERB")


def resolve_amount(scene: Tokens, antecedent: Tokens) -> Tokens:
    """Replace the pronoun in "more than that" with the only amount in `antecedent` and its noun."""
    amounts = [i for i, token in enumerate(antecedent[:-1]) if token.text.isdigit() or has_word([token], "amount")]
    for index in range(1, len(scene) if len(amounts) == 1 else 0):
        if (scene[index - 1].text, scene[index].text) == ("than", "that"):
            return scene[:index] + antecedent[amounts[0] : amounts[0] + 2] + scene[index + 1 :]
    return scene


def apply_fragment(scene: Tokens, fragment: Tokens) -> Tokens:
    """Return `scene` as varied by `fragment`, which is a modifier, a clause, a participle or another subject."""
    fragment = trim_phrase(fragment, "IF")
    if has_text(fragment[:1], "for", "about", "of", "to") or (
        has_text(fragment[:1], "on") and len(fragment) == 2 and fragment[1].text.endswith("s")
    ):
        fragment = fragment if has_text(fragment, "long", "longer", "more", "over") else fragment[1:]
    if not fragment:
        return []
    first = fragment[0]
    if first.tag in (*MODIFIERS, "NOT"):
        is_replacement = first.tag == "TIME" or not has_text([first], "with", "without", "for", "alone", "not")
        index = find_tag(scene[1:], first.tag) if is_replacement else None
        return (scene if index is None else scene[: index + 1]) + fragment
    if fragment[-1].text == "ones":
        return fragment[:-1] + scene
    is_participle = get_verb_form(first) in ("ing", "past") and not has_tag(fragment[1:2], "WORD")
    return get_subject(scene) + fragment if is_participle else resolve_pronoun(fragment, scene)


def add_condition(scene: Tokens, condition: Tokens) -> Tokens:
    condition = trim_phrase(condition, "IF")
    if has_tag(condition[:1], "PRONOUN", "POINTER") and has_tag(condition[1:2], "BE"):
        return scene + condition[2:]
    return [*scene, *([Token("when", "IF")] if find_verb(condition, is_finite=True) else []), *condition]


def negate_condition(scene: Tokens, condition: Tokens) -> Tokens:
    """Return `scene` when `condition` does not hold."""
    condition = trim_phrase(condition, "IF")
    verb_index = find_verb(condition)
    if has_tag(condition[:1], "TIME"):
        return [*scene, Token(invert_hours(condition[0].text), "TIME")]
    if has_text(condition[:1], "by", "for"):
        return [*scene, condition[0], Token("people other than"), *condition[1:]]
    if not verb_index or has_tag(condition[:1], *MODIFIERS, *AUXILIARIES):
        return negate_predicate(scene, condition)
    if has_tag(condition[:1], "PRONOUN", "POINTER") or has_text(condition, "wear", "wears", "wearing"):
        return negate_predicate(scene, condition[verb_index:])
    return [*scene, Token("without", "PREPOSITION"), *(token for token in condition if token.tag != "BE")]


def repeat_scene(scene: Tokens, reference: Tokens) -> Tokens:
    """Resolve `reference`, such as "when that happens", "if it is not" or "that at night", against `scene`."""
    if has_tag(reference, NOT.tag):
        index = find_tag(scene, "TIME") or len(get_subject(scene))
        scene = negate_condition(scene[:index], scene[index:])
    times = [token for token in reference if token.tag == "TIME"]
    return apply_fragment(scene, times) if scene and times else scene


def replace_subject(scene: Tokens, subject: Tokens) -> Tokens:
    """Return what `scene` says, of another subject."""
    return join_predicate(subject, trim_phrase(scene[len(get_subject(scene)) :], *AUXILIARIES))
