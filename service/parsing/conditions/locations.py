"""Extracts the region or the line that an entry names."""

from collections.abc import Container

from schemas.limits import MAX_NAME_CHARS
from schemas.rules import normalize_geometry_name
from service.parsing.conditions.draft import Draft
from service.parsing.conditions.scanner import PhraseScanner
from service.parsing.conditions.vocabulary import OBJECT_NOUNS, WORDS

MAX_NAME_WORDS = 4
DIRECTIONS = {"forward": "forward", "backward": "backward", "any_direction": "any"}


def read_name(scanner: PhraseScanner, start: int) -> range:
    """Return the span of the name at `start`, after its definite article. The span is empty if there is no name."""
    start += scanner.get_word(start) in WORDS["definite_articles"]
    stop = start
    while stop - start < MAX_NAME_WORDS and _continues_name(scanner, stop, is_first=stop == start):
        stop += 1
    return range(start, stop if len(scanner.get_text(range(start, stop))) <= MAX_NAME_CHARS else start)


def _continues_name(scanner: PhraseScanner, index: int, is_first: bool) -> bool:
    word, previous = scanner.get_word(index), scanner.get_word(index - 1)
    if word == "a" and previous in WORDS["numbered_locations"]:
        return True
    if not word[:1].isalnum() or word in WORDS["function"] or (not is_first and word.endswith(("wards", "bound"))):
        return False
    is_verb = word.endswith("ing") and word not in ("building", "parking", "loading", "landing", "crossing", "dining")
    starts_clause = word in WORDS["attribute"] | WORDS["filler"] or scanner.match("count", index)
    return is_first or word.isdigit() or not (is_verb or starts_clause or scanner.match("direction", index))


def set_region(draft: Draft, start: int, name: range, region_keys: Container[str]) -> None:
    """Set `region` to `name`, and remove the tokens from `start` to its end."""
    scanner = draft.scanner
    text = scanner.get_text(name)
    alternative = read_name(scanner, name.stop + 1 + (scanner.get_word(name.stop + 1) in ("in", "on", "at", "near")))
    if scanner.get_word(name.stop) in ("or", "and") and alternative:
        draft.drop_clause(range(start, alternative.stop), "an entry has one region, so write one for each", "region")
        return
    is_whole_frame = set(scanner.words[name.start : name.stop]) <= WORDS["whole_frame_names"]
    if "region" in draft.fields:
        draft.report_clause(range(start, name.stop), "an entry has one region")
    elif not is_whole_frame or normalize_geometry_name(text) in region_keys:
        draft.fields["region"] = text
    scanner.removed.update(range(start, name.stop))


def extract_region(draft: Draft, region_keys: Container[str], allows_bare_name: bool) -> None:
    """Extract phrases such as "in the yard". `allows_bare_name` also accepts "in yard"."""
    scanner = draft.scanner
    for index in scanner.list_remaining():
        preposition = scanner.get_word(index)
        if preposition not in WORDS["location_prepositions"]:
            continue
        is_compound = [scanner.get_word(index + 1), scanner.get_word(index + 2)] == ["front", "of"]
        name = read_name(scanner, index + (3 if is_compound else 1))
        if not name or not _is_region(scanner, index, name, region_keys, allows_bare_name):
            continue
        if scanner.get_word(index - 1) == "not":
            draft.drop_clause(range(index - 1, name.stop), "a region cannot be excluded", "region")
        else:
            set_region(draft, index, name, region_keys)


def _is_region(
    scanner: PhraseScanner, index: int, name: range, region_keys: Container[str], allows_bare_name: bool
) -> bool:
    if normalize_geometry_name(scanner.get_text(name)) in region_keys:
        return True
    preposition, words = scanner.words[index], scanner.words[name.start : name.stop]
    if words[0] == "wrong" or set(words) <= WORDS["non_locations"] or words[-1] in ("clothes", "clothing", "speed"):
        return False
    if not allows_bare_name:
        has_target = any(word.startswith(tuple(WORDS["target_verbs"])) for word in scanner.words[:index])
        is_object = words[-1] in OBJECT_NOUNS and preposition in ("at", "on", "by", "in")
        if is_object or (has_target and preposition == "at") or scanner.get_word(index - 1).startswith("break"):
            return False
    if scanner.words[name.start - 1] in WORDS["definite_articles"] or words[0] in WORDS["numbered_locations"]:
        return True
    if preposition == "on":  # "On site" is a location, and "on crutches" is not.
        return allows_bare_name and words[0] in ("site", "camera", "campus")
    return allows_bare_name and words[0] not in WORDS["non_locations"]


def extract_movement(draft: Draft, verb_index: int, region_keys: Container[str]) -> bool:
    """Extract "enters the yard" or "crosses the gate line" at `verb_index`, and return whether there is one."""
    scanner = draft.scanner
    match = scanner.match("entry_verb", verb_index) or scanner.match("crossing_verb", verb_index)
    if match is None or scanner.get_word(verb_index - 1) in WORDS["determiners"]:  # "at the crossing"
        return False
    start = match.span.stop
    name = read_name(scanner, start + (scanner.get_word(start) in ("a", "an")))
    if match.tree.data == "entry_verb":
        if name and scanner.words[name.stop - 1] in OBJECT_NOUNS:  # "gets into a car"
            return False
        draft.fields["trigger"] = "entry"
        scanner.removed.update(match.span)
        if name:
            set_region(draft, start, name, region_keys)
        return True
    if not name:
        return False
    draft.fields["line"] = scanner.get_text(name)
    scanner.removed.update(range(verb_index, name.stop))
    if direction := next(scanner.iter_matches("direction"), None):
        draft.fields["direction"] = DIRECTIONS[direction.tree.data]
        scanner.removed.update(direction.span)
    return True
