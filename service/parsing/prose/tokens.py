"""Converts a sentence to tokens, tagged from `lexicon.toml`."""

import re
import tomllib
from collections.abc import Iterator
from difflib import get_close_matches
from functools import lru_cache
from itertools import product
from pathlib import Path
from typing import NamedTuple

lazy import lemminflect

from service.parsing.conditions import find_schedule_spans
from service.parsing.rewrites import Rewriter


class Token(NamedTuple):
    text: str
    tag: str = "WORD"


type Tokens = list[Token]


def _expand_phrases(source: str) -> Iterator[str]:
    for phrase in source.split(","):
        choices = (part.split("|") for part in re.split("[()]", phrase))
        yield from (" ".join("".join(parts).split()) for parts in product(*choices))


_LEXICON = tomllib.loads(Path(__file__).with_name("lexicon.toml").read_text(encoding="utf-8"))
_PUNCTUATION = {",": "COMMA", "/": "COMMA", ";": "BUT"} | dict.fromkeys([*":=-()", "so"], "COLON")
_TAGS = {phrase: tag for tag, source in _LEXICON["tags"].items() for phrase in _expand_phrases(source)} | _PUNCTUATION
_SPELLINGS = {variant: text for text, source in _LEXICON["spellings"].items() for variant in _expand_phrases(source)}
WORD_SETS = {name: set(_expand_phrases(source)) for name, source in _LEXICON["words"].items()}
OPPOSITES: dict[str, str] = _LEXICON["opposites"]
_VOCABULARY = {word for phrase in _TAGS for word in phrase.split()} | WORD_SETS["common"]
_MAX_PHRASE_WORDS = max(len(phrase.split()) for phrase in _TAGS)
_WORD = re.compile(r"24/7|and/or|w/o?(?!\w)|[<>]=?|\w+(?:(?:['-]|(?<=\d)[.:](?=\d))\w+)*\+?|[,;:=()/&+-]")
_REWRITER = Rewriter(_LEXICON)


def tokenize_sentence(sentence: str) -> Tokens:
    """Tag the longest lexicon phrase at each index. A schedule phrase is one TIME token, and filler is dropped."""
    text = sentence.replace("’", "'")
    text = text.lower() if text.isupper() else re.sub(r"^\W*[A-Z](?![A-Z])", lambda match: match[0].lower(), text)
    text = _REWRITER.rewrite_text(text)
    tokens, position = [], 0
    for start, end in _find_time_spans(text):
        tokens += [*_tag_words(text[position:start]), Token(text[start:end], "TIME")]
        position = end
    return _retag_in_context([token for token in [*tokens, *_tag_words(text[position:])] if token.tag != "FILLER"])


def render_tokens(tokens: Tokens) -> str:
    text = re.sub(r" (?=[,;:)])|(?<=\() ", "", " ".join(token.text for token in tokens if token.tag != "ALWAYS"))
    return text + ")" * (text.count("(") - text.count(")"))


def find_tag(tokens: Tokens, *tags: str) -> int | None:
    return next((index for index, token in enumerate(tokens) if token.tag in tags), None)


def find_last_tag(tokens: Tokens, *tags: str) -> int:
    """Return -1 if no token has one of `tags`."""
    return max((index for index, token in enumerate(tokens) if token.tag in tags), default=-1)


def has_text(tokens: Tokens, *texts: str) -> bool:
    return any(token.text.lower() in texts for token in tokens)


def has_tag(tokens: Tokens, *tags: str) -> bool:
    return find_tag(tokens, *tags) is not None


def has_word(tokens: Tokens, set_name: str) -> bool:
    """Check whether any form of a word in the lexicon's set `set_name` occurs."""
    return any(WORD_SETS[set_name] & {token.text.lower(), *get_lemmas(token.text).values()} for token in tokens)


def is_english(tokens: Tokens) -> bool:
    unknown_count = sum(token.tag == "WORD" and not _is_known(token.text.lower()) for token in tokens)
    return unknown_count < max(2, 0.4 * len(render_tokens(tokens).split()))


@lru_cache(maxsize=4096)
def get_lemmas(word: str) -> dict[str, str]:
    """Return the lemma of `word` for each part of speech that it can have."""
    return {part: lemmas[0] for part, lemmas in lemminflect.getAllLemmas(word.lower()).items()}


def _retag_in_context(tokens: Tokens) -> Tokens:
    """Read "but not at night" as an exception, "needs a helmet" as an obligation, and "up to the door" as no limit."""
    for index in reversed(range(1, len(tokens))):
        token, rest = tokens[index], tokens[index + 1 :]
        if token.tag == "NOT" and tokens[index - 1].tag in ("BUT", "COMMA") and has_tag(rest[:1], "TIME"):
            tokens[index - 1 : index + 1] = [Token("except", "EXCEPT")]
        elif token.tag == "LIMIT" and not any(
            each.text[0].isdigit() or has_word([each], "amount") for each in rest[:1]
        ):
            tokens[index] = Token(token.text, "PREPOSITION" if token.text == "up to" else "WORD")
        elif token.text in ("need", "needs") and tokens[index - 1].tag == "WORD" and has_word(rest[:2], "expected"):
            tokens[index : index + 1] = [Token("must", "MUST"), Token("have", "WISH")]
    return tokens


def _find_time_spans(text: str) -> list[tuple[int, int]]:
    """Return the spans of schedule phrases, with adjacent ones merged and with an "outside" that precedes one."""
    spans: list[tuple[int, int]] = []
    for start, end in find_schedule_spans(text):
        if text[start:end].lower() in _TAGS:
            continue
        if spans and (gap := re.fullmatch(r" ?(and|or|&|\()? ?", text[spans[-1][1] : start])):
            spans[-1] = (spans[-1][0], end + (gap[1] == "(" and text[end : end + 1] == ")"))
        else:
            inversion = re.search(r"\boutside (of )?(our |the )?$", text[:start], re.I)
            spans.append((inversion.start() if inversion else start, end))
    return spans


def _is_known(word: str) -> bool:
    return (
        word in _VOCABULARY or word in WORD_SETS["amount"] or bool(get_lemmas(word) or re.search(r"\d|\w['-]\w", word))
    )


def _tag_words(text: str) -> Iterator[Token]:
    corrected = (_correct_spelling(word) for word in _WORD.findall(text))
    words = " ".join(_SPELLINGS.get(word.lower(), word) for word in corrected).split()
    while words:
        phrases = (" ".join(words[:count]).lower() for count in range(_MAX_PHRASE_WORDS, 0, -1))
        phrase = next((phrase for phrase in phrases if phrase in _TAGS), None)
        yield Token(phrase, _TAGS[phrase]) if phrase else Token(words[0])
        del words[: len(phrase.split()) if phrase else 1]


def _correct_spelling(word: str) -> str:
    """Correct an unknown word to a lexicon word. The initial must match, so that "unallowed" is not "allowed"."""
    if len(word) < 3 or not word.islower() or word in _SPELLINGS or _is_known(word):
        return word
    candidates = sorted(known for known in _VOCABULARY if known[0] == word[0] and not re.match(f"{known}e?[rsy]", word))
    transposed = [known for known in candidates if sorted(known) == sorted(word)]
    return (transposed or get_close_matches(word, candidates, 1, 0.82) or [word])[0]
