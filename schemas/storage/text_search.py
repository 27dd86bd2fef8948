"""Resolves a search text against the index's vocabulary and the streams' current names."""

from collections import defaultdict
from itertools import pairwise

from pydantic_core import from_json

from schemas.events import IncidentRecord
from schemas.storage import keys
from schemas.storage.connection import RedisClient
from schemas.storage.search_terms import (
    STOP_WORDS,
    WORD_TERM_PREFIX,
    build_pair_term,
    build_word_term,
    extract_content_terms,
    extract_name_terms,
    iter_suffix_completions,
    remove_stop_words,
    split_words,
)

MAX_COMPLETIONS = 50


class TextSearch:
    """An incident is indexed under the name that its stream had, so current names are resolved for each search."""

    def __init__(self, redis: RedisClient, text: str) -> None:
        """A blank `text` matches every incident."""
        self._redis = redis
        configs = redis.hgetall(keys.STREAMS) if text.strip() else {}
        self._stream_names = {stream_id.decode(): from_json(config)["name"] for stream_id, config in configs.items()}
        self._stream_terms: dict[str, list[str]] = defaultdict(list)
        for stream_id, name in self._stream_names.items():
            for term in extract_name_terms(name):
                self._stream_terms[term].append(f"stream:{stream_id}")
        self.term_groups = self._build_term_groups(text) if text.strip() else []

    def matches_one_name(self, record: IncidentRecord) -> bool:
        """Recheck a candidate from the index, which can match by combining its stream's old and current names."""
        names = {record.stream_name, self._stream_names.get(record.stream_id, record.stream_name)}
        if len(names) == 1:
            return True
        content_terms = extract_content_terms(record)
        term_sets = (content_terms | extract_name_terms(name) for name in names)
        return any(not any(map(terms.isdisjoint, self.term_groups)) for terms in term_sets)

    def _build_term_groups(self, text: str) -> list[list[str]]:
        """Return groups of terms, of which each needs one match. If `text` has no word, its one group is empty."""
        words = split_words(text)
        pair_terms = [build_pair_term(*pair) for pair in pairwise(words)]
        required_pairs = self._filter_known(pair_terms)
        if len(words) > 1 and words[-1] == "A" and words[-2].casefold() not in STOP_WORDS:
            required_pairs.append(pair_terms[-1])  # "Hall A" must not match Hall B, even if no Hall A exists.
        groups = [*map(self._expand_word, remove_stop_words(words)), *([term] for term in required_pairs)]
        return [[*group, *[*self._stream_terms.get(term, []) for term in group]] for group in groups] or [[]]

    def _expand_word(self, word: str) -> list[str]:
        """Return the word's term or, if that is unknown, its completions. "C" and "12" are not completed."""
        term = build_word_term(word)
        if len(word) == 1 or word[-1].isdigit() or self._filter_known([term]):
            return [term]
        prefix = WORD_TERM_PREFIX + word
        minimum = f"[{prefix}".encode()
        indexed = self._redis.zrangebylex(keys.VOCABULARY, minimum, minimum + b"\xff", 0, MAX_COMPLETIONS)
        in_names = [name_term for name_term in self._stream_terms if name_term.startswith(prefix)]
        return [*map(bytes.decode, indexed), *in_names, *self._filter_known(list(set(iter_suffix_completions(word))))]

    def _filter_known(self, terms: list[str]) -> list[str]:
        scores = self._redis.zmscore(keys.VOCABULARY, terms) if terms else []
        return [
            term for term, score in zip(terms, scores, strict=True) if score is not None or term in self._stream_terms
        ]
