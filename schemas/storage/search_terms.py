"""Converts text to the terms of the incident index, and a search text to the terms that it requires."""

import re
import unicodedata
from collections.abc import Iterator
from functools import lru_cache
from itertools import pairwise

from snowballstemmer.english_stemmer import EnglishStemmer

from schemas.incidents import Incident

WORD_TERM_PREFIX = "w:"
# Chinese and Japanese are written without spaces, so each of their characters counts as a word.
WORD = re.compile(r"[\u3040-\u30ff\u3400-\u9fff]|[^\W_\u3040-\u30ff\u3400-\u9fff]+")
STOP_WORDS = frozenset({"a", "an", "the", "is", "are", "of", "in", "on", "at", "to", "and"})
STEMMED_SUFFIXES = (
    *("ing", "ed", "ies", "ly", "er", "al", "ic", "ion", "ation", "ate", "ment", "ness", "ity", "ism", "ize"),
    *("ive", "ous", "ful", "ance", "ence", "ant", "ent", "able", "ible"),
)


def split_words(text: str) -> list[str]:
    """Return the words of `text`, in their original letter case and without accents."""
    decomposed = unicodedata.normalize("NFKD", text)
    return WORD.findall("".join(character for character in decomposed if not unicodedata.combining(character)))


def remove_stop_words(words: list[str]) -> set[str]:
    """Return the case-folded words that are not stop words, or all of them if there is no other word."""
    folded = {word.casefold() for word in words}
    return folded - STOP_WORDS or folded


@lru_cache(maxsize=20_000)
def build_word_term(word: str) -> str:
    return WORD_TERM_PREFIX + EnglishStemmer().stemWord(word)  # A stemmer is not thread-safe.


def build_pair_term(first: str, second: str) -> str:
    """Return the term for two adjacent words. It makes a stop word significant, as in "Hall A" and "Gate In"."""
    return f"{build_word_term(first.casefold())} {second.casefold()}"


def extract_word_terms(text: str) -> set[str]:
    return set(map(build_word_term, remove_stop_words(split_words(text))))


def extract_pair_terms(text: str) -> set[str]:
    """Return a pair term for each stop word that identifies something: a capital A, or the last word of `text`."""
    words = split_words(text)
    pairs = [pair for pair in pairwise(words) if pair[1] == "A" or pair == tuple(words[-2:])]
    return {build_pair_term(*pair) for pair in pairs if _is_word_then_stop_word(*pair)}


def extract_content_terms(incident: Incident) -> set[str]:
    """Return the terms of an incident's label, explanation and graph paths."""
    text = " ".join([incident.label, incident.explanation, *incident.paths])
    return extract_word_terms(text) | extract_pair_terms(incident.label)


@lru_cache(maxsize=20_000)
def extract_name_terms(stream_name: str) -> frozenset[str]:
    """Return the terms of a stream's name, in which a leading A is no article either: "A-Wing"."""
    words = split_words(stream_name)
    leading = {build_pair_term(*words[:2])} if len(words) > 1 and words[0] == "A" else set()
    return frozenset(extract_word_terms(stream_name) | extract_pair_terms(stream_name) | leading)


def iter_suffix_completions(word: str) -> Iterator[str]:
    """Yield the terms that `word` has if it ends in an incomplete suffix. "struggli" is longer than its term."""
    for suffix in STEMMED_SUFFIXES:
        for length in range(len(suffix)):
            if word.endswith(suffix[:length]):
                yield build_word_term(word + suffix[length:])


def _is_word_then_stop_word(first: str, second: str) -> bool:
    return first.casefold() not in STOP_WORDS and second.casefold() in STOP_WORDS
