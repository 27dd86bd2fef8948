"""Parses lists typed under headings, with bullets, numbers, commas or one entry per line."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches

from schemas.errors import InputError
from schemas.tasks import Side
from service.parsing.headings import MAX_HEADING_CHARS, DefinitionEntry, parse_heading, quote_text

BULLET = re.compile(
    r"(?:[•◦▪▫‣⁃·●○■□・✓✔✗✘☐☑→➢►\uf0b7\uf0a7]|[-–—](?![-–—\d])|[+>]|\*(?![^*]*\*)|\*(?= )"
    r"|[(（]?\d{1,3}(?:[)）、．]|\.(?!\d)| - )|\(?(?:[a-z]|[ivx]{2,4})[.)](?= )) ?(?:\[[ x]\] )?",
    re.IGNORECASE,
)
_DIVIDER = re.compile(r"[-=_*~#`\[\]{}.,;|–—─ ]*")
_AFTER_HEADING = re.compile(r"[:：=]|\s[-–—>]+\s|\t")
_NEXT_HEADING = re.compile(
    r"(?=(?:[.;,|/] |[。；，]) ?([^.;,|/。；，:：]{1,40})[:：]| ((?:not |ab)?normal) ?:)", re.IGNORECASE
)
_INLINE_BULLET = re.compile(r"(?:^| )(?:\(?\d{1,3}[.)]|[-•*]) ")
_ENCLOSED = r'"[^"]{0,500}"|“[^”]{0,500}”|\([^)]{0,500}\)|\d,\d'
_SEPARATORS = [re.compile(f"{_ENCLOSED}|([{marks}])") for marks in (";；؛|\t•", ",，、،")]
_QUALIFIER = re.compile(r"(except|unless|but|not|only|which|especially|including|even|such as|e\.g\.|if|when)\b", re.I)
_NO_ENTRIES = re.compile(r"\(?(none|nothing|n/a|empty|null|(every|any)thing else|all else|the rest)\)?", re.I)
_PROSE = re.compile(
    r"[^\W\d]{4}[.!?] +\w|\b(is|are|'s) (not )?(fine|ok|okay|normal|abnormal|allowed|expected|forbidden)(\W*$|,| but)"
    r"|\b(nobody|no one) (may|must|should)\b|\b(must|should|may)(n['’]?t| not| never)\b"
    r"|\b(tell|alert|notify|warn|let) (me|us)\b|(^|[,;] (but )?)(please |don['’]t |do not )?(ignore|alert on) ",
    re.IGNORECASE,
)


class UnknownHeadingError(InputError):
    """A line has no heading that names its side."""


@dataclass
class TextLine:
    number: int
    text: str
    is_bulleted: bool = False
    indent: int = 0
    follows_heading: bool = False


@dataclass
class Section:
    side: Side | None
    """None above the first heading, and for sentences after a list."""
    lines: list[TextLine] = field(default_factory=list)


def parse_headed_lists(lines: Sequence[str]) -> list[DefinitionEntry] | None:
    """Return the entries under each heading, or None if the text contains prose."""
    preamble, *sections = split_sections(lines)
    unbulleted = (line for section in (preamble, *sections) for line in section.lines if not line.is_bulleted)
    has_prose = any(_PROSE.search(line.text) for line in unbulleted)
    if not sections or not all(section.side for section in sections) or has_prose:
        return None
    for line in preamble.lines:
        if line.text.endswith((".", "!")) or f"{line.text}." in lines[line.number - 1]:
            return None
        raise UnknownHeadingError(
            f"line {line.number}, {quote_text(line.text)}, is above the first heading: move it under "
            '"Normal:" or "Abnormal:", or start it with # if it is a title'
        )
    lists = [(section.side, extract_phrases(section)) for section in sections if section.side]
    return [DefinitionEntry(side, phrase) for side, phrases in lists for phrase in phrases]


def split_sections(lines: Sequence[str]) -> list[Section]:
    """Group lines by heading. The first section is the text above the first heading, without title comments."""
    sections = [Section(None)]
    for line in _iter_lines(lines):
        current = sections[-1]
        side, rest = _parse_heading_line(line, current.side)
        if side:
            inline = [] if _DIVIDER.fullmatch(rest) else [TextLine(line.number, rest, follows_heading=True)]
            sections.append(Section(side, inline))
        elif _is_continuation(line, current):
            current.lines[-1].text += f" {line.text}"
        elif _is_sentence_after_list(line, current):
            sections.append(Section(None, [line]))
        elif current.side or not line.text.startswith(("#", "//")):
            current.lines.append(line)
    return sections


def extract_phrases(section: Section) -> list[str]:
    """Return one phrase for each bulleted line, and split the other lines at their separators."""
    phrases: list[str] = []
    lines = section.lines
    is_comma_list = len(lines) == 1 or any(line.text.endswith(",") for line in lines[:-1])
    for line, next_line in zip(lines, [*lines[1:], None], strict=False):
        _reject_unknown_heading(line, next_line)
        phrases += [line.text] if line.is_bulleted else _split_line(line, at_commas=is_comma_list)
    phrases = [trimmed for phrase in phrases if (trimmed := _trim_entry(phrase))]
    return [] if len(phrases) == 1 and _NO_ENTRIES.fullmatch(phrases[0]) else phrases


def _iter_lines(lines: Sequence[str]) -> Iterator[TextLine]:
    for number, raw in enumerate(lines, start=1):
        text = re.sub(r"[^\S\t]+", " ", raw.strip())
        bullet = BULLET.match(text.replace("\t", " "))
        text = text[bullet.end() :].strip() if bullet else text
        if _DIVIDER.fullmatch(text):
            continue
        for part in filter(None, _split_at_headings(text)):
            yield TextLine(number, part, is_bulleted=bool(bullet), indent=len(raw) - len(raw.lstrip()))


def _split_at_headings(text: str) -> Iterator[str]:
    """Split a line with several headings, such as "Normal: walking. Abnormal: running"."""
    start = 0
    for match in _NEXT_HEADING.finditer(text):
        group = 1 if match[1] else 2
        is_inside_heading = match.start() < start or parse_heading(text[start : match.end(group)])
        if parse_heading(match[group]) and not is_inside_heading:
            yield text[start : match.start()]
            start = match.start(group)
    yield text[start:]


def _parse_heading_line(line: TextLine, current_side: Side | None) -> tuple[Side | None, str]:
    """Return the side that `line` starts, or None, and the text after the heading."""
    prefix, *rest = _AFTER_HEADING.split(line.text, maxsplit=1)
    side = parse_heading(prefix)
    if rest and side:
        return side, rest[0].lstrip("*_ \t")
    side = parse_heading(line.text)
    # "- alarm" and a bare "suspicious activity" under "Abnormal" are entries, though they could head a list.
    could_be_entry = line.text[0].isalpha() and (line.is_bulleted or side == current_side)
    if could_be_entry and line.text.casefold() not in ("normal", "abnormal"):
        return None, ""
    return side, ""


def _is_continuation(line: TextLine, section: Section) -> bool:
    """Check whether `line` is the indented continuation of a wrapped bullet."""
    previous = section.lines[-1] if section.lines else None
    return bool(previous and previous.is_bulleted and not line.is_bulleted and line.indent > previous.indent)


def _is_sentence_after_list(line: TextLine, section: Section) -> bool:
    """Check whether `line` is a sentence after a bulleted or one-line list, to which the heading does not apply."""
    previous = section.lines[-1] if section.side and section.lines else None
    if not previous or not (previous.is_bulleted or previous.follows_heading) or previous.text.endswith((",", ";")):
        return False
    return not line.is_bulleted and line.text[0].isupper() and line.text.endswith((".", "!"))


def _reject_unknown_heading(line: TextLine, next_line: TextLine | None) -> None:
    """Reject an unrecognized heading, whose entries would otherwise be added to the preceding side."""
    if line.is_bulleted:
        is_heading = line.text.endswith((":", "："))
    else:
        misspelt = len(line.text) < MAX_HEADING_CHARS and get_close_matches(line.text.lower(), ["abnormal"], 1, 0.8)
        has_markup = re.search(r"^(#|\*\*.*\*\*$|\[[^,\"]*\]$)|\D[:：](?!\d)", line.text)
        is_heading = bool(has_markup or misspelt or (next_line and next_line.is_bulleted))
    if is_heading:
        raise UnknownHeadingError(
            f"line {line.number}, {quote_text(line.text)}, looks like a heading that names no side: "
            'use "Normal:" or "Abnormal:", or start the line with "- " if it is an entry'
        )


def _split_line(line: TextLine, at_commas: bool) -> list[str]:
    text = line.text.removeprefix("[").removesuffix("]") if line.text.startswith("[") else line.text
    if _INLINE_BULLET.match(text):
        return _INLINE_BULLET.split(text)
    strong_parts, comma_parts = (_split_at_separator(text, separator) for separator in _SEPARATORS)
    if len(strong_parts) > 1:
        return strong_parts
    if at_commas or len(comma_parts) == 1:
        return comma_parts
    if re.search(r"\b(and|or)\b", text.rpartition(",")[2], re.IGNORECASE):
        return [text]
    raise InputError(
        f"line {line.number}, {quote_text(text)}, could be one entry or {len(comma_parts)}: "
        'start each entry with "- ", or separate the entries with semicolons'
    )


def _split_at_separator(text: str, separator: re.Pattern[str]) -> list[str]:
    """Split outside quotes and brackets. A qualifier stays with its entry: "running, except children"."""
    parts, start = [], 0
    for match in separator.finditer(text):
        if match[1] and not _QUALIFIER.match(text[match.end() : match.end() + 20].lstrip()):
            parts.append(text[start : match.start()])
            start = match.end()
    last = re.sub(r"^ ?(and|or) ", "", text[start:], flags=re.IGNORECASE) if parts else text
    return [*parts, last]


def _trim_entry(phrase: str) -> str:
    phrase = " ".join(phrase.split()).strip(" ,;，；、。")
    if not re.search(r"\b\w\.\w\.$|\betc\.$", phrase):
        phrase = phrase.rstrip(". ")
    quoted = re.fullmatch(r'"([^"]*)"|\'([^\']*)\'|“([^”]*)”|«([^»]*)»|\*\*([^*]*)\*\*', phrase)
    return quoted[quoted.lastindex or 0].strip() if quoted else phrase
