"""Compiles one entry."""

import re
from dataclasses import dataclass
from zoneinfo import ZoneInfo

from schemas.conditions import Conditions
from schemas.limits import MAX_ENTRY_CHARS
from schemas.rules import Rules, normalize_geometry_name
from service.parsing.conditions.draft import Draft, UnenforcedPart
from service.parsing.conditions.locations import read_name
from service.parsing.conditions.quantities import extract_duration
from service.parsing.conditions.scanner import PhraseScanner
from service.parsing.conditions.schedules import TIME_RULES, extract_schedule, find_schedule_spans
from service.parsing.conditions.subjects import COUNT_FIELDS, extract_subject
from service.parsing.conditions.vocabulary import OBJECT_NOUNS, REWRITER, WORDS

NUMERIC_FIELDS = ("schedule", "min_duration_s", *COUNT_FIELDS)
EDGE_WORDS = frozenset({"and", "or", "but", "only", ",", ".", ";", ":", "(", ")", "-", "–", "—"})
FOREIGN_TIMES = re.compile(r"\b(?:noches?|nuits?|nachts?|notte|noite|natt(?:en)?|noc[y]?|ночью)\b|夜", re.IGNORECASE)


@dataclass(frozen=True)
class CompiledEntry:
    conditions: Conditions
    unenforced_parts: list[UnenforcedPart]


def compile_entry(
    text: str, timezone: ZoneInfo, *, is_normal: bool = False, rules: Rules | None = None
) -> CompiledEntry:
    """Split `text` into a subject and conditions. A normal entry loses only its hours.

    `rules` only resolves words that may or may not name a region, such as "the area".
    """
    text = text if is_normal else REWRITER.rewrite_text(text) or text
    draft = Draft(scanner := PhraseScanner(text))
    if not _is_english(scanner.words):
        if find_schedule_spans(text) or FOREIGN_TIMES.search(text):
            draft.report_clause(scanner.list_remaining(), "times are read only from English entries", *NUMERIC_FIELDS)
    elif is_normal:
        _extract_normal_conditions(draft, timezone)
    else:
        if exception := _find_exception(scanner):
            draft.drop_clause(exception, "exceptions are not supported, so the entry applies to those cases too")
        extract_duration(draft)
        extract_schedule(draft, timezone, is_normal=False)
        extract_subject(draft, set(map(normalize_geometry_name, rules.regions if rules else ())))
    subject = _build_subject(scanner) if scanner.removed else text
    if not any(map(str.isalnum, subject)) and "subject" not in draft.fields:
        draft, subject = Draft(PhraseScanner(text)), text
        draft.report_clause(draft.scanner.list_remaining(), "the entry does not say what to look for", "objects")
    if not is_normal:
        _report_numbers(draft)
    draft.fields["subject"] = draft.fields.get("subject", subject)[:MAX_ENTRY_CHARS]
    return CompiledEntry(Conditions(**draft.fields), draft.unenforced_parts)


def _extract_normal_conditions(draft: Draft, timezone: ZoneInfo) -> None:
    """Extract the hours. Other clauses stay in the subject, and an exception or a duration disables the entry."""
    scanner = draft.scanner
    exception = _find_exception(scanner)
    scanner.removed.update(exception)
    extract_schedule(draft, timezone, is_normal=True)
    for span in filter(None, [exception, *(match.span for match in scanner.iter_matches("duration"))]):
        draft.report_clause(span, "a normal entry has only hours", "subject")
    scanner.removed.difference_update(exception)


def _is_english(words: list[str]) -> bool:
    has_other_script = any(character.isalpha() and character > "\u024f" for word in words for character in word)
    return not has_other_script and not WORDS["foreign"].intersection(words)


def _find_exception(scanner: PhraseScanner) -> range:
    """Return the span of a clause such as "except staff". Exceptions of hours belong to the schedule."""
    for start, word in enumerate(scanner.words):
        following = scanner.get_word(start + 1)
        is_compound = (word, following) in (("other", "than"), ("apart", "from"), ("but", "not"), ("except", "for"))
        if start and (is_compound or word in ("except", "excluding", "unless")):
            if any(scanner.match(rule, start + 1 + is_compound) for rule in TIME_RULES):
                continue
            stops = (index for index in range(start, len(scanner.words)) if scanner.words[index] in ",;)")
            stop = next(stops, len(scanner.words))
            if word == "other":  # "People other than staff in the yard" continues after one noun phrase.
                stop = min(stop, max(start + 3, read_name(scanner, start + 2).stop))
            return range(start, stop)
    return range(0)


def _build_subject(scanner: PhraseScanner) -> str:
    indices = scanner.list_remaining()
    while indices and scanner.words[indices[-1]] in EDGE_WORDS:
        indices.pop()
    while indices and scanner.words[indices[0]] in EDGE_WORDS:
        indices.pop(0)
    return scanner.get_text(indices)


def _report_numbers(draft: Draft) -> None:
    """Warn about digits that remain in the subject, other than the leading count of "2 people fighting"."""
    scanner = draft.scanner
    unreported = (index for index in scanner.list_remaining() if index not in draft.reported_indices)
    indices = [index for index in unreported if any(map(str.isdigit, scanner.words[index]))]
    if indices and not (indices == [0] and scanner.get_word(1) in OBJECT_NOUNS):
        reason = "it stays in the subject, and an encoder cannot count, measure or tell the time"
        span = [index for index in range(indices[0], indices[-1] + 1) if index not in scanner.removed]
        draft.report_clause(span, reason, *NUMERIC_FIELDS)
