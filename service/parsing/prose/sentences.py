"""Splits text into sentences, and reads each in the context of its heading and of the hours that the text defines."""

import re
from typing import NamedTuple

from schemas.errors import InputError
from schemas.limits import MAX_ENTRIES, MAX_SENTENCE_CHARS
from service.parsing.definition_text import TextLine, split_sections
from service.parsing.headings import quote_text
from service.parsing.prose.clauses import extract_scope, parse_label
from service.parsing.prose.cues import find_cues
from service.parsing.prose.entries import AMBIGUOUS, Statement
from service.parsing.prose.hours import KnownHours
from service.parsing.prose.implicit_cues import mark_implicit_cues
from service.parsing.prose.phrases import BREAKS, get_verb_form, is_vague, trim_phrase
from service.parsing.prose.statements import add_statements
from service.parsing.prose.tokens import (
    OPPOSITES,
    Token,
    Tokens,
    has_tag,
    has_text,
    has_word,
    is_english,
    render_tokens,
    tokenize_sentence,
)

MAX_SENTENCES = 10 * MAX_ENTRIES
MIN_WRAPPED_CHARS = 60
"""A line break after fewer characters is not the result of wrapping."""
_HEADING_LEAD_INS = {"normal": "ignore:", "abnormal": "alert on:", None: ""}
_SENTENCE_END = re.compile(
    r"(?<!\be\.g)(?<!\bi\.e)(?<!\b[ap]\.m)(?<!\bM[rs])(?<!\bMrs)(?<!\bDr)(?<!\b[Mm]ax)[.!]++[\"”)]?(?: |$)|[。！？]|"
    r"(?<=\.m)\. (?=[A-Z])|(?<=\?) "
)
_DETACHED_EXCEPTION = re.compile(r"\. (?=(?:unless|except|apart from|as long as) [^.,;:!?]{1,200}(?:[.!]|$))", re.I)
_UNFINISHED = re.compile(r"(,|\b(an?|the|and|or|but|to|of|with|if|when|unless|except))$", re.I)
_SETTING = re.compile(r"(this is|(\w+ ){0,3}camera \w+|(we|i) (run|own|manage|are|am))( \w+)? (an?|the|my|our) [^,;]*")
_ARROW = re.compile(r"[-=]>|→")


class Sentence(NamedTuple):
    lead_in: str
    """The words that introduce the list that the sentence is in, such as "Tell me if:"."""
    text: str


def split_sentences(text: str) -> list[Sentence]:
    sentences: list[Sentence] = []
    for section in split_sections(text.splitlines()):
        lead_in, previous, lines = _HEADING_LEAD_INS[section.side], None, _join_wrapped_lines(section.lines)
        for line, next_line in zip(lines, [*lines[1:], None], strict=False):
            if previous and not line.is_bulleted and (previous.is_bulleted or line.number > previous.number + 1):
                lead_in = ""
            parts = list(filter(None, map(str.strip, _SENTENCE_END.split(_DETACHED_EXCEPTION.sub(", ", line.text)))))
            if longest := next((part for part in parts if len(part) > MAX_SENTENCE_CHARS), None):
                raise InputError(f"sentence {quote_text(longest)} is over the limit of {MAX_SENTENCE_CHARS} characters")
            has_colon = line.text.rstrip("*").endswith(":")
            if has_colon and not next_line:
                raise InputError(f"nothing follows {quote_text(line.text)}: finish the sentence or remove it")
            is_heading = next_line and next_line.is_bulleted and not line.is_bulleted and line.text[-1] not in ".!"
            next_lead_in = parts.pop() if parts and (has_colon or is_heading) else None
            sentences += (Sentence("" if index else lead_in, part) for index, part in enumerate(parts))
            lead_in, previous = (next_lead_in, None) if next_lead_in else (lead_in, line)
    if len(sentences) > MAX_SENTENCES:
        raise InputError(f"the text has {len(sentences):,} sentences; the limit is {MAX_SENTENCES:,}")
    return sentences


def read_statements(sentences: list[Sentence]) -> list[Statement]:
    hours = KnownHours()
    tokenized = [tokenize_sentence(sentence.text) for sentence in sentences]
    definition_lengths = [_read_hours(tokens, hours) for tokens in tokenized]
    statements: list[Statement] = []
    for index, (lead_in, text) in enumerate(sentences):
        lead_tokens, tokens = map(hours.resolve_references, (tokenize_sentence(lead_in), tokenized[index]))
        tokens = mark_implicit_cues(
            tokens if lead_in else tokens[definition_lengths[index] :], bool(_ARROW.search(text))
        )
        scope, tokens = _apply_lead_in(lead_tokens, tokens)
        if has_text(definition := tokenized[index][: definition_lengths[index]], "closed", "shut"):
            scope = scope or [token for token in definition if token.tag == "TIME" and not has_text(definition, "open")]
        if not is_english(tokenized[index]):
            statements.append(Statement(index, [], [], problem="is not in English, which needs a model server"))
        elif text.endswith("?") and has_tag(tokens[:1], "BE", "DO", "MAY", "MUST") and not has_tag(tokens, "ALERT"):
            statements.append(Statement(index, [], [], problem=AMBIGUOUS))
        elif not _is_setting(tokens, is_first=not (statements or lead_in)) or find_cues(tokens):
            add_statements(statements, index, tokens, scope)
    return statements


def _is_setting(tokens: Tokens, is_first: bool) -> bool:
    """Check for a sentence or an initial title that only names the site, and so needs no verdict."""
    is_noun_phrase = all(
        token.tag == "WORD" and get_verb_form(token) != "past" for token in trim_phrase(tokens, "DETERMINER")
    )
    has_state = (
        has_word(tokens, "risk") or has_word(tokens, "state") or has_text(tokens, *OPPOSITES, *OPPOSITES.values())
    )
    is_title = is_first and is_noun_phrase and len(tokens) < 4 and has_word(tokens[-1:], "site") and not has_state
    return bool(is_title or _SETTING.fullmatch(render_tokens(tokens))) and not has_word(tokens, "harm")


def _join_wrapped_lines(lines: list[TextLine]) -> list[TextLine]:
    groups: list[list[TextLine]] = []
    for line in lines:
        last = groups[-1][-1].text if groups and line.number == groups[-1][-1].number + 1 else ""
        is_wrapped = len(last) >= MIN_WRAPPED_CHARS and line.text[0].islower() and last[-1].isalnum()
        if not line.is_bulleted and (is_wrapped or _UNFINISHED.search(last[-20:])):
            groups[-1].append(line)
        else:
            groups.append([line])
    return [TextLine(group[-1].number, " ".join(line.text for line in group), group[0].is_bulleted) for group in groups]


def _read_hours(tokens: Tokens, hours: KnownHours) -> int:
    """Record the hours that the sentence or its first clause defines, and return the length of that definition."""
    end = len(tokens)
    if cues := find_cues(tokens):
        end = next((i for i, token in enumerate(tokens[: cues[0].start]) if token.tag in BREAKS), 0)
        is_reference = is_vague(tokens[end : cues[0].start] + tokens[cues[0].end :])
        end = end if has_tag(tokens[:end], "BE", "SPEAKER") and not is_reference else 0
    return end if hours.read_definition(tokens[:end]) else 0


def _apply_lead_in(lead_in: Tokens, item: Tokens) -> tuple[Tokens, Tokens]:
    """Return the scope that `lead_in` gives, and `item` completed by `lead_in` unless it has its own verdict."""
    lead_in = mark_implicit_cues([*trim_phrase(lead_in), Token(":", "COLON")])
    if not (lead_cues := find_cues(lead_in)):
        return parse_label(lead_in[:-1]), item
    kinds = {cue.kind for cue in find_cues(item)}
    # Under "Tell me about:", "no helmet" is a scene, and "no smoking" is a ban.
    is_ban = kinds == {"BAN"} and (not lead_cues[-1].is_alert or "ing" in map(get_verb_form, item[1:2]))
    if is_ban or (kinds - {"BAN"} and not has_tag(lead_in[-2:], "IF")):
        return extract_scope(lead_in)[0], item
    return [], lead_in + item
