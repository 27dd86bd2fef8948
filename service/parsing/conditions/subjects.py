"""Decides whether an abnormal entry names objects for the detector or an event for a graph."""

from collections.abc import Container
from dataclasses import dataclass, field

from schemas.rules import normalize_geometry_name
from service.parsing.conditions.draft import Draft
from service.parsing.conditions.locations import extract_movement, extract_region, read_name, set_region
from service.parsing.conditions.quantities import evaluate_count
from service.parsing.conditions.scanner import Match, PhraseScanner
from service.parsing.conditions.vocabulary import OBJECT_NOUNS, ROLE_NOUNS, SUBTYPE_NOUNS, WORDS

MAX_ADJECTIVES = 3
COUNT_FIELDS = ("min_count", "max_count")


@dataclass
class NounPhrase:
    """The objects that an entry starts with, as token indices."""

    nouns: list[int] = field(default_factory=list)
    adjectives: list[int] = field(default_factory=list)
    stop: int = 0


def extract_subject(draft: Draft, region_keys: Container[str]) -> None:
    """Set the fields that say what is looked for and where. The tokens that remain are the subject."""
    scanner = draft.scanner
    _extract_leading_region(draft, region_keys)
    start = _skip_fillers(scanner, 0)
    count = scanner.match("count", start)
    is_absence = not count and scanner.get_word(start) in WORDS["absence"]
    phrase = _read_noun_phrase(scanner, count.span.stop if count else start + (scanner.get_word(start) == "no"))
    if not phrase.nouns and _extract_vacancy(draft, start, region_keys):
        return
    verb_index = _skip_fillers(scanner, phrase.stop if phrase.nouns else start)
    # The verb follows the attributes in "a person without a helmet enters the site".
    has_attributes = phrase.nouns and scanner.get_word(verb_index) in WORDS["attribute"] | {"not"}
    verb_indices = range(verb_index, len(scanner.words)) if has_attributes else [verb_index]
    has_movement = any(extract_movement(draft, index, region_keys) for index in verb_indices)
    is_located = scanner.get_word(verb_index) in WORDS["location_prepositions"] | WORDS["dwell_verbs"]
    if phrase.nouns and scanner.get_word(verb_index) in WORDS["occupying_verbs"]:
        _extract_occupied_region(draft, phrase, verb_index, region_keys)
    extract_region(draft, region_keys, allows_bare_name=bool(phrase.nouns) and (is_located or has_movement))

    is_dwell = scanner.get_word(verb_index) in WORDS["dwell_verbs"] and "min_duration_s" in draft.fields
    has_objects = (
        phrase.nouns or has_movement or (is_dwell and not scanner.words[verb_index].startswith(("park", "dr")))
    )
    if has_objects and _extract_objects(draft, phrase, verb_index, has_count=bool(count) or is_absence):
        _extract_count(draft, count, is_absence, start, phrase)
    elif count and count.tree.data not in ("bare_count", "several"):
        draft.report_clause(count.span, "only objects that the detector knows are counted", *COUNT_FIELDS)
        if "min_count" in (evaluate_count(count.tree) or {}):
            scanner.removed.update(count.span)


def has_description(subject: str) -> bool:
    """Check whether `subject` names an object and says more about it than its class, as "a red car" does."""
    scanner = PhraseScanner(subject)
    words = set(scanner.words) - WORDS["filler"] - WORDS["dwell_verbs"] - {"or", "and"}
    plain_nouns = OBJECT_NOUNS.keys() - SUBTYPE_NOUNS.keys()
    return bool(words & OBJECT_NOUNS.keys() and words - plain_nouns)


def _skip_fillers(scanner: PhraseScanner, index: int) -> int:
    while index < len(scanner.words) and scanner.get_word(index) in WORDS["filler"] | {""}:
        if scanner.match("count", index) or (
            scanner.get_word(index) in ("at", "around") and read_name(scanner, index + 1)
        ):
            break
        index += 1
    return index


def _extract_leading_region(draft: Draft, region_keys: Container[str]) -> None:
    """Extract "In the yard, …"."""
    scanner = draft.scanner
    start = _skip_fillers(scanner, 0)
    if scanner.get_word(start) in WORDS["location_prepositions"] and scanner.get_word(start + 1) == "the":
        name = read_name(scanner, start + 1)
        if name and _skip_fillers(scanner, name.stop) < len(scanner.words):
            set_region(draft, start, name, region_keys)


def _extract_occupied_region(draft: Draft, phrase: NounPhrase, verb_index: int, region_keys: Container[str]) -> None:
    """Extract "blocks the gate". Without a duration or a drawn region it is an event, or every vehicle would alert."""
    scanner = draft.scanner
    name = read_name(scanner, verb_index + 1)
    is_vehicle_dwell = "min_duration_s" in draft.fields and OBJECT_NOUNS.get(scanner.words[phrase.nouns[0]]) != [
        "person"
    ]
    if name and (is_vehicle_dwell or normalize_geometry_name(scanner.get_text(name)) in region_keys):
        set_region(draft, verb_index, name, region_keys)


def _read_noun_phrase(scanner: PhraseScanner, index: int) -> NounPhrase:
    """Read alternatives such as "a red car or a van". The result has no nouns if the first is not an object."""
    phrase = NounPhrase()
    while True:
        start = index = _skip_fillers(scanner, index)
        while index - start < MAX_ADJECTIVES and _is_adjective(scanner, index):
            index += 1
        is_no_one = [scanner.get_word(index - 1), scanner.get_word(index)] == ["no", "one"]
        if scanner.get_word(index) not in OBJECT_NOUNS and not is_no_one:
            return phrase
        phrase.adjectives += range(start, index)
        phrase.nouns.append(index)
        phrase.stop = index = index + 1
        if vehicle_index := _find_ridden_vehicle(scanner, index):
            phrase.nouns[-1] = vehicle_index
            phrase.stop = index = vehicle_index + 1
        if scanner.get_word(index) not in ("or", "and", ",", "/"):
            return phrase
        index += 1 + (scanner.get_word(index + 1) in ("or", "and"))


def _find_ridden_vehicle(scanner: PhraseScanner, index: int) -> int | None:
    """Return the index of the noun in "riding a bicycle" or "on a motorbike" at `index`."""
    noun_index = _skip_fillers(scanner, index + 1)
    is_vehicle = OBJECT_NOUNS.get(scanner.get_word(noun_index)) in (["bicycle"], ["motorcycle"])
    return noun_index if is_vehicle and scanner.get_word(index) in ("riding", "rides", "on") else None


def _is_adjective(scanner: PhraseScanner, index: int) -> bool:
    word = scanner.get_word(index)
    if word in WORDS["attribute_adjectives"] | WORDS["invisible_adjectives"] | WORDS["unattended"]:
        return True
    if word in OBJECT_NOUNS or word in WORDS["function"] or word == "one":
        return False
    return word in ("parked", "stopped") or (word[:1].isalpha() and not word.endswith(("ing", "ed", "en", "s")))


def _extract_vacancy(draft: Draft, start: int, region_keys: Container[str]) -> bool:
    """Extract "the till is unattended", which means that nobody is in that region."""
    scanner = draft.scanner
    name = read_name(scanner, start)
    rest = [word for index in range(name.stop, len(scanner.words)) if (word := scanner.get_word(index))]
    if name and scanner.words[name.stop - 1] in WORDS["vacant"]:
        name, rest = name[:-1], [scanner.words[name.stop - 1], *rest]
    if name and scanner.words[name.stop - 1] == "left":
        name = name[:-1]
    predicate = set(rest) - WORDS["filler"] - {"left"}
    if not name or not predicate or not predicate <= WORDS["vacant"]:
        return False
    if "empty" in predicate and scanner.words[name.stop - 1] not in WORDS["staffed_locations"] | {"room", "office"}:
        return False  # "The shelf is empty" is not about people.
    if scanner.words[name.stop - 1] not in WORDS["staffed_locations"] and predicate == {"unattended"}:
        return False
    set_region(draft, name.start, name, region_keys)
    draft.fields |= {"subject": "a person", "objects": ["person"], "max_count": 0}
    return True


def _extract_objects(draft: Draft, phrase: NounPhrase, verb_index: int, has_count: bool) -> bool:
    """Set `objects`, or return False if the words after `phrase` name an event."""
    scanner = draft.scanner
    nouns = [scanner.words[index] for index in phrase.nouns]
    classes = [name for noun in nouns for name in OBJECT_NOUNS.get(noun, ["person"])] or ["person"]
    ignored = WORDS["filler"]
    if has_count or draft.fields.keys() & {"region", "line", "trigger", "min_duration_s"}:
        ignored |= WORDS["dwell_verbs"]
    tail = [index for index in scanner.list_remaining() if index >= verb_index]
    content = [index for index in phrase.adjectives + tail if scanner.words[index] not in ignored]
    if "person" not in classes and any(scanner.words[index] in WORDS["unattended"] for index in content):
        draft.fields["trigger"] = "unattended"
        ignored |= WORDS["unattended"] | {"behind", "alone", "lying"}
    adjectives = [index for index in phrase.adjectives if scanner.words[index] not in ignored]
    description = [index for index in tail if scanner.words[index] not in ignored]
    is_attribute = _is_attribute([scanner.words[index] for index in description])
    is_event = any(scanner.words[index] in WORDS["unattended"] | WORDS["dwell_verbs"] for index in adjectives)
    if is_event or (description and not is_attribute):
        is_outside = bool(description) and scanner.words[description[0]] == "outside"
        if is_event or not ("trigger" in draft.fields or "line" in draft.fields or is_outside):
            return False
        draft.report_clause(range(description[0], description[-1] + 1), "the detector cannot check it")
        description = []
    invisible = [index for index in adjectives if scanner.words[index] in WORDS["invisible_adjectives"]]
    is_described = bool(description or len(adjectives) > len(invisible) or SUBTYPE_NOUNS.keys() & nouns)
    roles = [index for index in phrase.nouns if scanner.words[index] in ROLE_NOUNS and not is_described]
    if invisible or roles:
        draft.report_clause(invisible + roles, f"every {' or '.join(dict.fromkeys(classes))} counts")
    for index in set(phrase.adjectives) - set(adjectives) | set(invisible):
        # The article goes too, because "an unattended bag" must not become "an bag".
        scanner.removed.update(range(index - (scanner.get_word(index - 1) in ("a", "an")), index + 1))
    scanner.removed.update(index for index in range(phrase.stop, len(scanner.words)) if not description)
    draft.fields |= {"objects": list(dict.fromkeys(classes)), "match_subject": is_described}
    if not phrase.nouns:
        draft.fields["subject"] = " ".join(["a person", scanner.get_text(tail if description else [])]).strip()
    return True


def _is_attribute(words: list[str]) -> bool:
    """Check whether `words` describe an appearance or a posture, and no action."""
    words = [word for word in words if word not in ("not", "isn't", "aren't", "working", "walking")]
    has_action = any(word.endswith("ing") and word not in WORDS["attribute"] | {"clothing"} for word in words)
    is_state = words[:1] == ["in"] and bool(WORDS["states"].intersection(words))
    return bool(words) and words[0] in WORDS["attribute"] and not has_action and not is_state


def _extract_count(draft: Draft, count: Match | None, is_absence: bool, start: int, phrase: NounPhrase) -> None:
    scanner = draft.scanner
    bounds = evaluate_count(count.tree) if count else {"max_count": 0} if is_absence else {}
    if count and bounds is None:
        draft.report_clause(count.span, "the count is out of range", *COUNT_FIELDS)
    if bounds and "max_count" in bounds and WORDS["prohibition"].intersection(scanner.words):
        # "No more than 3 people allowed" states the limit, and the event is its violation.
        bounds = {"min_count": bounds["max_count"] + 1} if bounds["max_count"] else {}
    elif is_absence and scanner.words[start] == "no" and "min_duration_s" not in draft.fields:
        # "No dogs" is a ban, while "no staff at the till" and "no cars for 10 minutes" are absences.
        bounds = bounds if scanner.words[phrase.nouns[0] if phrase.nouns else start] in WORDS["expected_nouns"] else {}
    draft.fields |= bounds or {}
    scanner.removed.update(range(count.span.stop if count else start + is_absence) if count or is_absence else ())
    if is_absence and (scanner.words[start] != "no" or scanner.get_word(start + 1) == "one"):
        rest = [index for index in scanner.list_remaining() if scanner.words[index] != "one"]
        draft.fields["subject"] = f"a person {scanner.get_text(rest)}".strip()
