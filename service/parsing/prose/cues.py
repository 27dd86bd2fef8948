"""Finds the cues of a sentence. A cue is the group of words that gives a clause its verdict.

cue := (auxiliary | negation | adverb | speaker | pointer)* verdict-word | modal | ellipsis | contrast | ban
"""

from dataclasses import dataclass

from service.parsing.prose.phrases import (
    AUXILIARIES,
    BREAKS,
    MODIFIERS,
    SEPARATORS,
    find_verb,
    get_verb_form,
    is_vague,
    trim_phrase,
)
from service.parsing.prose.tokens import Token, Tokens, find_last_tag, find_tag, get_lemmas, has_tag, has_text

VERBS = ("ALERT", "ALERT_VERB", "IGNORE_VERB", "EXPECT")
PREDICATES = ("BAD", "SUSPECT", "OK", "PERMIT", "REQUIRED", "OPTIONAL")
_PREFIX_TAGS = (*AUXILIARIES, "NOT", "NO", "ADVERB", "WISH", "SPEAKER", "POINTER", "ONLY")
_CLAUSE_STARTS = (*SEPARATORS, "TIME")


@dataclass
class Cue:
    kind: str
    """The verdict word's tag, or BAN ("no …"), CONTRAST ("but not …") or ELLIPSIS ("… is not")."""
    start: int
    end: int
    words: Tokens

    @property
    def is_negated(self) -> bool:
        return sum(token.tag in ("NOT", "NO", "NOBODY") or token.text == "need not" for token in self.words) % 2 == 1

    @property
    def is_alert(self) -> bool:
        return self.kind in VERBS and self.kind.startswith("ALERT") != self.is_negated


def find_cues(tokens: Tokens) -> list[Cue]:
    cues: list[Cue] = []
    for index in range(len(tokens)):
        previous = cues[-1] if cues else None
        floor = previous.end if previous else 0
        if index < floor or not (cue := _match_verdict(tokens, index, floor) or _match_form(tokens, index, previous)):
            continue
        if previous and cue.start == floor and cue.kind in VERBS and has_text(cue.words[:1], "to"):
            # In "it is not fine to ignore …", the last verdict word decides, and every negation counts.
            negation = [Token("not", "NOT")] if previous.kind in ("BAD", "SUSPECT") else []
            cues[-1] = Cue(cue.kind, previous.start, cue.end, previous.words + negation + cue.words)
        elif not _is_part_of_scene(tokens, cue, previous):
            subject = tokens[max(floor, find_last_tag(tokens[: cue.start], *BREAKS) + 1) : cue.start]
            if cue.kind in ("BAD", "OK", "PERMIT") and get_token(tokens, cue.end).text == ":" and is_vague(subject):
                cue.kind = "ALERT" if cue.kind == "BAD" else "IGNORE_VERB"  # It introduces a list, as a verb does.
            cues.append(cue)
    return cues


def get_token(tokens: Tokens, index: int) -> Token:
    """Return a semicolon if `index` is out of range."""
    return tokens[index] if 0 <= index < len(tokens) else Token(";", "BUT")


def _find_cue_start(tokens: Tokens, index: int, floor: int) -> int:
    """Return the index of the first function word that belongs to the verdict word at `index`."""
    is_verb = tokens[index].tag in VERBS
    while index > floor:
        token, preceding, current = tokens[index - 1], get_token(tokens, index - 2), tokens[index]
        is_object = token.text in ("it", "them") and (
            preceding.tag == "PREPOSITION" or get_verb_form(preceding) == "ing"
        )
        is_in_condition = token.tag == "NOT" and (
            preceding.tag == "IF" or (is_verb and preceding.tag == "BE" and current.tag in VERBS)
        )
        is_link = token.text in ("something", "nothing", "anything", "what") or (
            token.text == "of" and current.tag == "NO"
        )
        is_link = is_link and (
            preceding.tag in ("BE", "NOT") or (token.text == "nothing" and current.tag not in ("MAY", "MUST"))
        )
        is_after_subject = current.tag in ("SPEAKER", "POINTER") and current.text not in ("both", "what")
        if not is_link and (token.tag not in _PREFIX_TAGS or is_object or is_in_condition or is_after_subject):
            break
        index -= 1
    return index


def _match_verdict(tokens: Tokens, index: int, floor: int) -> Cue | None:
    """Match a verdict word, unless it is a noun or an attribute here, as in "the flag" or "suspicious bags"."""
    token, following = tokens[index], get_token(tokens, index + 1)
    if token.tag not in VERBS + PREDICATES:
        return None
    start = _find_cue_start(tokens, index, floor)
    cue, preceding = Cue(token.tag, start, index + 1, tokens[start : index + 1]), get_token(tokens, start - 1)
    if token.tag in VERBS:
        is_first = preceding.tag in _CLAUSE_STARTS or start == floor or has_text([preceding], "then", "things")
        is_last = following.tag in (*SEPARATORS, "IF") or following.text in ("on", "about")
        is_terse = is_last and preceding.tag != "DETERMINER" and token.text in ("alert", "ignore", "flag", "report")
        is_cue = (
            token.tag == "ALERT" or is_first or is_terse or has_tag(cue.words, "SPEAKER", "NOT", "NO", "NOBODY", "MUST")
        )
        return cue if is_cue and (cue.is_negated or token.text not in ("miss", "overlook", "let")) else None
    if has_tag(cue.words, "BE", "MUST", "MAY", "NOT") or (preceding.text == "as" and following.tag != "WORD"):
        return cue
    is_attribute = following.tag in ("WORD", "DETERMINER") and (token.tag == "BAD" or preceding.tag != "WORD")
    is_noun = (
        token.tag == "SUSPECT" or token.text in ("alarm", "count", "issue", "interest")
    ) and preceding.text not in "=-"
    is_bare = start == index and (
        is_noun or preceding.tag == "DETERMINER" or preceding.text in ("of", "for", "about", "on")
    )
    return None if is_bare or (is_attribute and not has_tag(cue.words, "SPEAKER")) else cue


def _match_form(tokens: Tokens, index: int, previous: Cue | None) -> Cue | None:
    """Match a cue with no verdict word."""
    head = next((later for later in range(index, len(tokens)) if tokens[later].tag not in _PREFIX_TAGS), index)
    if any(
        _find_cue_start(tokens, later, index) == index and _match_verdict(tokens, later, index)
        for later in range(head, min(head + 6, len(tokens)))
        if later > index
    ):
        return None
    token, preceding, end = tokens[index], get_token(tokens, index - 1), index + 1
    if token.tag in (*AUXILIARIES, "NOT", "SPEAKER"):
        while get_token(tokens, end).tag in (*AUXILIARIES, "NOT", "ADVERB") or (
            token.tag == "SPEAKER" and get_token(tokens, end).text in ("want", "have")
        ):
            end += 1
    words, following, is_first = tokens[index:end], get_token(tokens, end), preceding.tag in _CLAUSE_STARTS
    is_last = following.tag in SEPARATORS and following.text != ":"
    modal = next((word.tag for word in words if word.tag in ("MAY", "MUST")), None)
    is_noun = (
        following.tag == "WORD"
        and "NOUN" in get_lemmas(following.text)
        and get_verb_form(following) not in ("ing", "past")
    )
    if has_tag(words, "NOT") and has_text(words, "want", "have") and not is_last:
        return Cue("BAN", index, end, words)
    if (
        has_tag(words, *AUXILIARIES)
        and preceding.tag != "DETERMINER"
        and preceding.text != "to"
        and (modal or (is_last and (token.tag == "SPEAKER" or not is_first)))
    ):
        return Cue("ELLIPSIS" if is_last or not modal else modal, index, end, words)
    is_subject = token.tag == "LIMIT" and _has_own_cue(tokens[end:])  # "Up to 4 people may enter"
    if token.tag in ("SAME", "ENSURE", "LIMIT") and is_first and not is_subject:
        return Cue(token.tag, index, end, words)
    if token.tag == "ONLY" and not has_tag(tokens[end:], *VERBS, *PREDICATES, "MAY", "MUST"):
        if is_first and previous and previous.is_negated:
            return Cue("CONTRAST", index, end, words)
        if preceding.tag == "WORD" and following.tag in (*SEPARATORS, *MODIFIERS) and not previous:
            return Cue("ONLY", index, end, words)
    is_imperative = is_first and (token.tag == "DO" or token.text == "never") and get_verb_form(following) == "base"
    if has_tag(words, "NOT") and is_imperative:
        return Cue("BAN", index, end, words)
    if token.tag == "NOT" and (
        (is_first and preceding.tag != "AND" and (previous or not has_tag(tokens[end:], *PREDICATES)))
        or (previous and is_noun and preceding.tag == "WORD")
    ):
        return Cue("CONTRAST", index, end, words)
    is_narrative = token.tag == "NOBODY" and (get_verb_form(following) == "past" or following.text in ("was", "has"))
    if token.tag in ("NO", "NOBODY") and is_first and not is_narrative and not _has_own_cue(tokens[end:]):
        return Cue("BAN", index, index, [])
    return None


def _has_own_cue(rest: Tokens) -> bool:
    """Check whether a negative subject has a verdict word after it, as in "no dogs, cats or birds are allowed"."""
    cue_index = find_tag(rest, "PERMIT", "MAY", "MUST", "OK", "BAD", "ALERT", "REQUIRED")
    gap = rest[:cue_index]
    last_item = gap[max(find_last_tag(gap, "COMMA"), 0) :]
    is_one_list = not has_tag(gap, "COMMA") or has_tag(last_item, "AND") or not trim_phrase(last_item, *_PREFIX_TAGS)
    return cue_index is not None and is_one_list and not has_tag(gap, "BUT", "NO", "NOBODY", *VERBS[1:])


def _is_part_of_scene(tokens: Tokens, cue: Cue, previous: Cue | None) -> bool:
    """Check whether `cue` describes the scene, as in "tell me if someone cannot get up" or "flag anything unsafe"."""
    gap = tokens[previous.end if previous else 0 : cue.start]
    last_break = find_last_tag(gap, *BREAKS)
    own = gap[last_break + 1 :]
    is_in_alert = previous is not None and previous.is_alert and not has_tag(gap, "BUT")
    if cue.kind in ("BAN", "CONTRAST"):
        is_participle = get_verb_form(get_token(tokens, cue.end + (not cue.words))) == "ing"
        if cue.kind == "CONTRAST":
            return (
                previous is not None
                and previous.is_alert
                and is_participle
                and bool(find_verb(gap[1:]) or (has_tag(gap, "PREPOSITION") and not has_tag(gap, "BUT")))
            )
        return has_tag(own, "IF") or (is_in_alert and not is_participle and not (cue.words and last_break >= 0))
    if cue.kind in ("MAY", "MUST", "ELLIPSIS"):
        is_relative = has_tag(own[-2:], "RELATIVE") or (len(own) > 1 and has_text(own[-1:], "that", "which"))
        has_no_subject = is_in_alert and not own and has_tag(gap, "IF")
        is_subordinate = has_tag(own, "IF") or (
            previous is not None and has_tag(own[:1] + own[-3:], "EXCEPT", "PROVIDED") and not has_tag(own, "NOBODY")
        )
        has_own_verb = previous is None and find_verb(trim_phrase(own, "IF"), is_finite=True)
        return is_relative or has_no_subject or (is_subordinate and not has_own_verb)
    if cue.kind not in PREDICATES or not previous or (cue.kind in ("OK", "PERMIT") and not cue.is_negated):
        return False
    has_no_boundary = last_break < 0 and (not has_tag(gap, "AND") or has_tag(gap, "IF") or not has_tag(cue.words, "BE"))
    is_listed = not has_tag(cue.words, *AUXILIARIES, "NOT", "NO") and (
        not own or own[-1].tag == "AND" or own[-1].text.endswith("thing")
    )
    is_exception = has_tag(own[-2:], "EXCEPT", "PROVIDED", "IF")
    return is_exception or (is_in_alert and bool(gap) and (has_no_boundary or is_listed))
