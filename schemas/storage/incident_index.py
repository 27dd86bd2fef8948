"""A bitmap index of incidents.

Incidents are numbered in order of creation. Each term (a stream, a label, a status, a word) has a bitmap of the numbers
that have it, split into blocks so that empty blocks can be deleted. A query costs a few ANDs and ORs per block,
regardless of how many incidents match.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from functools import reduce
from operator import or_

from schemas.definitions import normalize_phrase
from schemas.incidents import Incident
from schemas.storage import keys
from schemas.storage.connection import RedisClient
from schemas.storage.search_terms import WORD_TERM_PREFIX, extract_content_terms, extract_name_terms

BLOCK_SIZE = 8192
SCORE_STEPS = 100
MATCH_ALL_TERM = "all"

LUA_UPDATE_INDEX = f"""
local function set_term_bit(number, term, bit)
  local key = '{keys.INDEX_PREFIX}' .. math.floor(number / {BLOCK_SIZE}) .. ':' .. term
  redis.call('SETBIT', key, number % {BLOCK_SIZE}, bit)
  if bit == 0 and redis.call('BITCOUNT', key) == 0 then redis.call('DEL', key) end
  if bit == 1 and term:sub(1, 2) == '{WORD_TERM_PREFIX}' then redis.call('ZADD', '{keys.VOCABULARY}', 0, term) end
end
local function replace_terms(number, old_terms, new_terms)
  local stale = {{}}
  for term in old_terms:gmatch('[^\\n]+') do stale[term] = true end
  for term in new_terms:gmatch('[^\\n]+') do
    if stale[term] then stale[term] = nil else set_term_bit(number, term, 1) end
  end
  for term in pairs(stale) do set_term_bit(number, term, 0) end
end
"""


def extract_terms(incident: Incident, stream_name: str) -> list[str]:
    return [
        MATCH_ALL_TERM,
        f"stream:{incident.stream_id}",
        f"label:{normalize_phrase(incident.label)}",
        f"status:{incident.status}",
        f"score:{int(incident.score * SCORE_STEPS)}",
        *(["open"] if incident.end_s is None else []),
        *sorted(extract_content_terms(incident) | extract_name_terms(stream_name)),
    ]


@dataclass(frozen=True)
class IncidentQuery:
    """An incident must satisfy every field. The entries of a list are alternatives."""

    streams: list[str] = field(default_factory=list)
    labels: list[str] = field(default_factory=list)
    statuses: list[str] = field(default_factory=list)
    words: str = ""
    min_score: float = 0.0
    since: datetime | None = None
    until: datetime | None = None
    flags: dict[str, bool] = field(default_factory=dict)
    """The keys are `open`, `acknowledged`, `keep`, `feedback`, `snapshot`, `clip` and `observations`."""


class IncidentIndex:
    def __init__(self, redis: RedisClient) -> None:
        self._redis = redis

    def find_numbers(
        self, query: IncidentQuery, text_groups: list[list[str]], before: int | None, oldest_first: bool
    ) -> Iterator[int]:
        """Yield candidate incident numbers. Scores are indexed in buckets, so the caller must recheck `min_score`."""
        required, excluded = self._build_query_terms(query, text_groups)
        low, high = self._get_number_range(query, before)
        while (block := self._find_next_block(low, high, oldest_first)) is not None:
            first = block * BLOCK_SIZE
            numbers = [number for number in self._match_block(block, required, excluded) if low <= number <= high]
            yield from numbers if oldest_first else reversed(numbers)
            low, high = (first + BLOCK_SIZE, high) if oldest_first else (low, first - 1)

    def _build_query_terms(
        self, query: IncidentQuery, text_groups: list[list[str]]
    ) -> tuple[list[list[str]], list[str]]:
        """Return groups of terms, of which each needs one match, and the terms that must not match."""
        groups = [
            [f"stream:{stream}" for stream in query.streams],
            [f"label:{normalize_phrase(label)}" for label in query.labels],
            [f"status:{status}" for status in query.statuses],
            [f"score:{step}" for step in range(int(query.min_score * SCORE_STEPS), SCORE_STEPS + 1) if query.min_score],
            *([flag] for flag, value in query.flags.items() if value),
        ]
        excluded = [flag for flag, value in query.flags.items() if not value]
        return [[MATCH_ALL_TERM], *filter(None, groups), *text_groups], excluded

    def _get_number_range(self, query: IncidentQuery, before: int | None) -> tuple[int, int]:
        low, high = 1, int(self._redis.get(keys.INCIDENT_COUNT) or 0)
        if query.since:
            reply = self._redis.zrangebyscore(keys.INCIDENT_TIMES, round(query.since.timestamp() * 1000), "+inf", 0, 1)
            low = int(reply[0]) if reply else high + 1
        if query.until:
            until = f"({round(query.until.timestamp() * 1000)}"
            reply = self._redis.zrevrangebyscore(keys.INCIDENT_TIMES, until, "-inf", 0, 1)
            high = int(reply[0]) if reply else 0
        return low, high if before is None else min(high, before - 1)

    def _find_next_block(self, low: int, high: int, oldest_first: bool) -> int | None:
        if oldest_first:
            reply = self._redis.zrangebyscore(keys.INCIDENT_NUMBERS, low, high, 0, 1, withscores=True)
        else:
            reply = self._redis.zrevrangebyscore(keys.INCIDENT_NUMBERS, high, low, 0, 1, withscores=True)
        return int(reply[0][1]) // BLOCK_SIZE if reply else None

    def _match_block(self, block: int, required: list[list[str]], excluded: list[str]) -> list[int]:
        terms = list({*excluded, *[*group for group in required]})
        stored = self._redis.mget([f"{keys.INDEX_PREFIX}{block}:{term}" for term in terms])
        padded = ((data or b"").ljust(BLOCK_SIZE // 8, b"\0") for data in stored)
        bitmaps = dict(zip(terms, map(int.from_bytes, padded), strict=True))
        matches = ~reduce(or_, (bitmaps[term] for term in excluded), 0)
        for group in required:
            matches &= reduce(or_, (bitmaps[term] for term in group), 0)
        return [block * BLOCK_SIZE + bit.start() for bit in re.finditer("1", f"{matches:0{BLOCK_SIZE}b}")]
