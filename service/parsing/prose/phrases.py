"""Operations on the words that describe a scene: finding the verb, negating, and splitting a list."""

import re
from itertools import pairwise

lazy import lemminflect

from service.parsing.prose.tokens import (
    OPPOSITES,
    WORD_SETS,
    Token,
    Tokens,
    find_tag,
    get_lemmas,
    has_tag,
    has_text,
    has_word,
)

BREAKS = ("COMMA", "COLON", "BUT")
SEPARATORS = (*BREAKS, "AND")
AUXILIARIES = ("BE", "DO", "MAY", "MUST")
MODIFIERS = ("PREPOSITION", "TIME", "ALWAYS", "IF")
"""The tags that start a modifier of a noun or a verb."""
PEOPLE, SOMEONE, NOT, COMMA = Token("people"), Token("someone"), Token("not", "NOT"), Token(",", "COMMA")
_INDEFINITE = re.compile(r"(some|any|every|no)(one|body|thing)|s?he|it")
_PLURAL = re.compile(r"\w+[^su']s|people|children|staff|men|women|they|sheep|cattle", re.I)


def trim_phrase(tokens: Tokens, *leading_tags: str) -> Tokens:
    """Remove separators from both ends, and `leading_tags` from the start."""
    start = next((index for index, token in enumerate(tokens) if token.tag not in SEPARATORS + leading_tags), None)
    if start is None:
        return []
    end = max(index for index, token in enumerate(tokens) if token.tag not in SEPARATORS)
    return tokens[start : end + 1]


def get_verb_form(token: Token) -> str | None:
    """Return "base", "s", "ing" or "past" if `token` can be a verb."""
    word, lemma = token.text.lower(), get_lemmas(token.text).get("VERB")
    if not lemma or token.tag not in ("WORD", "WISH", "ENSURE", "ALERT_VERB") or word in ("people", "staff"):
        return None
    return "base" if word == lemma else "ing" if word.endswith("ing") else "s" if word.endswith("s") else "past"


def find_verb(tokens: Tokens, is_finite: bool = False) -> int | None:
    """Return the index of the verb after a subject. If `is_finite`, skip participles and possible compound nouns."""
    indexed = [(index, token) for index, token in enumerate(tokens) if token.tag != "ADVERB"]
    for (_, previous), (index, token) in pairwise(indexed):
        if token.tag in ("RELATIVE", "IF") or token.text in ("that", "which"):
            return None
        if token.tag in AUXILIARIES and token.text not in ("be", "being") and previous.tag != "DETERMINER":
            return index
        if previous.tag not in ("WORD", "PRONOUN", "POINTER", "NOBODY", "SPEAKER") or previous.text.isdigit():
            continue
        form, is_plural = get_verb_form(token), bool(_PLURAL.fullmatch(previous.text))
        has_object = has_tag(tokens[index + 1 : index + 2], "DETERMINER") or "NOUN" not in get_lemmas(token.text)
        is_certain = not is_finite or has_object or _INDEFINITE.fullmatch(previous.text)
        if (form == "base" and is_plural) or (form == "s" and not is_plural and is_certain):
            return index
        if form in ("ing", "past") and not is_finite:
            return index
    return None


def is_imperative(tokens: Tokens) -> bool:
    """Check for an initial base verb that is not the subject of a later verb."""
    is_verb = bool(tokens) and get_verb_form(tokens[0]) == "base"
    has_object = has_tag(tokens[1:2], "DETERMINER") or has_text(tokens[1:2], "me", "us", "someone", "help")
    is_addressed = has_word(tokens[:1], "notification") or has_word(tokens[1:2], "responder")
    return is_verb and (has_object or (is_addressed and not has_tag(tokens, *AUXILIARIES)))


def find_negative_subject(tokens: Tokens) -> int | None:
    """Return the index of the first "no" or "nobody" that is not an object, as it is in "with no helmet"."""
    tags = ["", *(token.tag for token in tokens)]
    pairs = enumerate(pairwise(tags))
    return next(
        (i for i, (left, tag) in pairs if tag in ("NO", "NOBODY") and left not in ("PREPOSITION", "WISH")), None
    )


def get_subject(tokens: Tokens) -> Tokens:
    ends = (find_verb(tokens), find_tag(tokens, *MODIFIERS, "RELATIVE", "NOT"))
    return tokens[: min((end for end in ends if end is not None), default=None)]


def is_vague(tokens: Tokens) -> bool:
    """Check whether `tokens` describe no scene, as in "when that happens"."""
    content_tags = ("WORD", "SUSPECT", "BAD", "ALERT_VERB", "ALERT", "NOBODY", "HEDGE", "ENSURE", "IGNORE_VERB")
    has_content = any(token.tag in content_tags and not has_word([token], "vague") for token in tokens)
    return not (has_content or has_word(tokens[-1:], "place"))


def join_predicate(subject: Tokens, predicate: Tokens) -> Tokens:
    """Join a subject to a predicate in its base form, without the copula."""
    has_copula, predicate = has_tag(predicate[:1], "BE"), trim_phrase(predicate, "BE", "ADVERB")
    head = get_subject(subject)[-1:]
    if (
        predicate
        and head
        and not has_copula
        and get_verb_form(predicate[0]) == "base"
        and not _PLURAL.fullmatch(head[0].text)
    ):
        predicate = [Token(lemminflect.getInflection(predicate[0].text, "VBZ")[0]), *predicate[1:]]
    return subject + predicate


def negate_predicate(subject: Tokens, predicate: Tokens) -> Tokens:
    """Describe the scene in which `predicate` does not hold for `subject`."""
    has_copula, predicate = has_tag(predicate[:1], "BE"), trim_phrase(predicate, "BE", "ADVERB", "DO")
    while predicate[1:] and get_lemmas(predicate[0].text).get("VERB") in ("stay", "remain", "keep"):
        predicate = predicate[1:]
    if not predicate:
        return []
    first, *rest = predicate
    lemma = get_lemmas(first.text).get("VERB")
    if first.tag == "NOT":
        return subject + rest
    if first.text == "worn":
        has_wearer = bool(rest) and rest[0].text == "by"
        wearer = get_subject(rest[1:]) if has_wearer else [PEOPLE]
        return [*wearer, Token("without", "PREPOSITION"), *subject, *rest[len(wearer) + 1 if has_wearer else 0 :]]
    if lemma in ("wear", "have"):
        return [
            *subject,
            Token("without", "PREPOSITION"),
            *(token for token in rest if token is not rest[-1] or token.text != "on"),
        ]
    if first.text in ("empty", "unoccupied", "deserted"):
        return [SOMEONE, Token("in", "PREPOSITION"), *subject, *rest]
    if first.text in ("staffed", "manned"):
        return [Token("nobody"), Token("at", "PREPOSITION"), *subject, *rest]
    if first.text in OPPOSITES:
        return [*subject, Token(OPPOSITES[first.text], first.tag), *rest]
    if first.text in ("out", "away", "off") and rest:
        return [
            *subject,
            Token({"out": "in", "away": "near", "off": "on"}[first.text], "PREPOSITION"),
            *rest[first.text != "off" :],
        ]
    if subject and (subject[0].text == "someone" or subject[0].text in ("a", "an")) and has_word(predicate, "expected"):
        return [Token("nobody") if subject[0].text == "someone" else Token("no"), *subject[1:], *predicate]
    if lemma and not has_copula and get_verb_form(first) in ("base", "s"):
        first = Token(lemminflect.getInflection(lemma, "VBG")[0])
    return [*subject, NOT, first, *rest]


def split_list(tokens: Tokens, is_normal: bool) -> list[Tokens]:
    """Split a list into items that stand alone, by repeating a shared subject or a shared final modifier."""
    items: list[Tokens] = []
    indexes = [-1, *(index for index, token in enumerate(tokens) if token.tag in ("COMMA", "AND") or token.text == ";")]
    for start, end in pairwise([*indexes, len(tokens)]):
        part = trim_phrase(tokens[start + 1 : end])
        if part and items:
            items[-1:] = _attach_item(items[-1], tokens[start], part)
        elif part:
            items.append(part)
    last = items[-1] if items else []
    modifier_index = find_tag(last, *MODIFIERS)
    for index, item in enumerate(items[:-1]):
        # Repeating a modifier narrows a rule, so a harmful event keeps only its own words.
        is_parallel = (find_verb(item) is None) == (find_verb(last) is None) and not has_word(item, "harm")
        if (
            modifier_index
            and (last[modifier_index + 1 :] or last[-1].tag == "TIME")
            and (is_normal or is_parallel)
            and not has_tag(item, "TIME", "ALWAYS")
        ):
            is_bare = (
                not has_tag(item[1:], *MODIFIERS, "DETERMINER") and (find_verb(item) or len(item) - 1) == len(item) - 1
            )
            is_complement = get_verb_form(last[0]) == "ing" and modifier_index == len(last) - 2  # "standing on tables"
            is_shared = is_bare and (is_normal or not is_complement)
            items[index] = item + [token for token in last[modifier_index:] if is_shared or token.tag == "TIME"]
    return items


def _attach_item(previous: Tokens, separator: Token, part: Tokens) -> list[Tokens]:
    """Return `previous` and `part` as two items, or as one if `part` continues `previous`."""
    if part[1:] and (part[0].tag == "IF" or part[0].text in ("on", "about", "of", "for")) and separator.tag == "AND":
        is_place = part[0].text == "on" and part[1].text == "the" and has_tag(previous, "PREPOSITION")
        part = part if is_place else part[1:]
    verb_index, form = find_verb(previous), get_verb_form(part[0])
    previous_form = verb_index and (get_verb_form(previous[verb_index]) or "s")
    is_parallel = (
        form and form == previous_form and find_verb(part, is_finite=True) is None and not _is_noun_phrase(part)
    )
    if verb_index and separator.text != "and" and part[0].text in ("he", "she", "it", "they"):
        return [previous, previous[:verb_index] + part[1:]]
    if form == "past" and not verb_index and has_tag(part[1:2], "PREPOSITION"):
        return [previous, get_subject(previous) + part]
    if verb_index and (is_parallel or part[0].tag in AUXILIARIES):
        if separator.text != "and":
            return [previous, previous[:verb_index] + part]
    elif part[0].tag not in (*MODIFIERS, "NOT", "RELATIVE", "EXCEPT") and not _is_coordinated(
        previous, separator, part
    ):
        return [previous, part]
    return [[*previous, separator, *part]]


def _is_noun_phrase(tokens: Tokens) -> bool:
    """Check whether a first word that can be a verb is a subject, as in "trucks parked", or names an event."""
    return find_verb(tokens) == 1 or tokens[0].text in WORD_SETS["harm"] - {"fall", "fight", "steal", "break"}


def _is_coordinated(previous: Tokens, separator: Token, part: Tokens) -> bool:
    """Check whether `part` shares a verb or a preposition with `previous`, as in "without a hat or vest"."""
    if separator.tag == "AND" and get_subject(previous) == previous and find_verb(part, is_finite=True):
        is_own_subject = _INDEFINITE.fullmatch(part[0].text) or part[0].tag == "DETERMINER"
        return not has_word(previous, "harm") and (not is_own_subject or separator.text == "and")
    if has_tag(previous, "RELATIVE") and get_verb_form(part[0]) == "s":
        return True
    has_object = previous[-1].tag == "WORD" and has_tag(previous[1:], "DETERMINER", "PREPOSITION")
    is_noun = find_verb(part) is None and get_verb_form(part[0]) != "ing" and not has_word(part, "harm")
    is_similar = (
        part[0].text == "the"
        or has_word(part[:2], "expected")
        or not (
            has_tag(part, *MODIFIERS) or (_PLURAL.fullmatch(part[-1].text) and not _PLURAL.fullmatch(previous[-1].text))
        )
    )
    return separator.tag == "AND" and has_object and is_noun and is_similar and not _INDEFINITE.fullmatch(part[0].text)
