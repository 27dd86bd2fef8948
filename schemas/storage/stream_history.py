"""A stream's history: scores, observations, latest image and calibration.

Scores and observations are stored in files that each span a few minutes and are named by their first timestamp. The
owner rewrites its newest file as it grows, and a new owner starts a new file. Recent scores are also in Redis, so that
they are readable immediately and survive a worker crash.
"""

import gzip
import zlib
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from itertools import pairwise
from math import inf
from typing import Literal

from schemas.base import Model
from schemas.incidents import Score
from schemas.sampling import GAP_S
from schemas.storage import keys
from schemas.storage.connection import RedisClient
from schemas.storage.leases import Lease
from schemas.storage.media_store import MediaStore

RECENT_SCORES_DURATION_S = 120.0
SCORE_FILE_DURATION_S = 300.0
OBSERVATION_FILE_DURATION_S = 60.0

_APPEND_SCORES = """
for i = 2, #KEYS do
  local stream_id, token, t, score = unpack(ARGV, 4 * i - 6, 4 * i - 3)
  if redis.call('HGET', KEYS[1], stream_id) == token then
    redis.call('ZREMRANGEBYSCORE', KEYS[i], t, t)
    redis.call('ZADD', KEYS[i], t, score)
    redis.call('ZREMRANGEBYSCORE', KEYS[i], '-inf', t - ARGV[1])
  end
end
"""


class ScoreFile(Model):
    format: Literal[1] = 1
    scores: list[Score]


class StreamHistory:
    def __init__(self, redis: RedisClient, media: MediaStore) -> None:
        self._redis = redis
        self._media = media
        self._append_scores = redis.register_script(_APPEND_SCORES)

    def append_scores(self, scores: Sequence[tuple[Lease, Score]]) -> None:
        """Append recent scores for several streams in one call, skipping those whose lease is lost."""
        score_keys = [keys.RECENT_SCORES_PREFIX + lease.stream_id for lease, _ in scores]
        rows = [(lease.stream_id, lease.token, score.t, score.model_dump_json()) for lease, score in scores]
        self._append_scores([keys.LEASES, *score_keys], [RECENT_SCORES_DURATION_S, *[*row for row in rows]])

    def get_recent_scores(
        self, stream_ids: Sequence[str], duration_s: float = RECENT_SCORES_DURATION_S
    ) -> dict[str, list[Score]]:
        """Return each stream's scores within `duration_s` of its newest score. Older scores are only in files."""
        pipeline = self._redis.pipeline(transaction=False)
        for stream_id in stream_ids:
            pipeline.zrange(keys.RECENT_SCORES_PREFIX + stream_id, -1, -1, withscores=True)
        for stream_id, newest in zip(stream_ids, pipeline.execute(), strict=True):
            from_s = newest[0][1] - duration_s if newest else 0
            pipeline.zrangebyscore(keys.RECENT_SCORES_PREFIX + stream_id, from_s, "+inf")
        replies = zip(stream_ids, pipeline.execute(), strict=True)
        return {stream_id: [Score.model_validate_json(row) for row in rows] for stream_id, rows in replies}

    def delete_recent_scores(self, stream_id: str) -> None:
        self._redis.delete(keys.RECENT_SCORES_PREFIX + stream_id)

    def read_scores(self, stream_id: str, from_s: float = 0, to_s: float = inf) -> list[Score]:
        """Return the scores in chronological order. Unanalysed time has no scores."""
        return list(self.iter_newest_scores(stream_id, from_s, to_s))[::-1]

    def iter_newest_scores(self, stream_id: str, from_s: float = 0, to_s: float = inf) -> Iterator[Score]:
        """Yield the scores newest first. Files are read lazily, so memory use is independent of the interval."""
        recent = self.get_recent_scores([stream_id])[stream_id]
        pending = {score.t: score for score in recent if from_s <= score.t <= to_s}
        files = self._read_files(f"scores/{stream_id}", from_s - SCORE_FILE_DURATION_S, to_s, newest_first=True)
        for scores in filter(None, map(_parse_score_file, files)):
            pending = {score.t: score for score in scores if from_s <= score.t <= to_s} | pending
            # Files can overlap, but no older file extends past this time.
            complete_from_s = scores[0].t + SCORE_FILE_DURATION_S
            yield from (pending.pop(t) for t in sorted(pending, reverse=True) if t >= complete_from_s)
        yield from (pending[t] for t in sorted(pending, reverse=True))

    @staticmethod
    def find_gaps(scores: Sequence[Score]) -> list[tuple[float, float]]:
        return [(earlier.t, later.t) for earlier, later in pairwise(scores) if later.t - earlier.t > GAP_S]

    def write_scores(self, stream_id: str, scores: list[Score]) -> None:
        """Write one score file. `scores` must span less than SCORE_FILE_DURATION_S."""
        data = gzip.compress(ScoreFile(scores=scores).model_dump_json().encode(), compresslevel=3, mtime=0)
        self._media.put(f"scores/{stream_id}/{_format_time(scores[0].t)}.json.gz", data, durable=False)

    def read_score_files(self, stream_id: str) -> Iterator[list[Score]]:
        """Yield each score file's scores, oldest first, so that memory use is independent of the video's length."""
        for data in self._read_files(f"scores/{stream_id}", 0, inf):
            if scores := _parse_score_file(data):
                yield scores

    def write_observations(self, stream_id: str, first_s: float, data: bytes) -> None:
        self._media.put(f"observations/{stream_id}/{_format_time(first_s)}.safetensors", data, durable=False)

    def read_observation_files(self, stream_id: str, from_s: float = 0, to_s: float = inf) -> Iterator[bytes]:
        """Yield the files that may contain observations from `from_s` to `to_s`, oldest first."""
        return self._read_files(f"observations/{stream_id}", from_s - OBSERVATION_FILE_DURATION_S, to_s)

    def write_latest_image(self, stream_id: str, jpeg: bytes) -> None:
        self._media.put(f"latest/{stream_id}.jpg", jpeg, durable=False)

    def read_latest_image(self, stream_id: str) -> bytes | None:
        return self._media.get(f"latest/{stream_id}.jpg")

    def write_calibration(self, stream_id: str, state: bytes) -> None:
        self._media.put(f"calibration/{stream_id}", state, durable=False)

    def read_calibration(self, stream_id: str) -> bytes | None:
        return self._media.get(f"calibration/{stream_id}")

    def delete_stream_data(self, stream_id: str) -> None:
        self.delete_recent_scores(stream_id)
        for directory in ("scores", "observations", "calibration", "windows"):
            self._media.delete_path(f"{directory}/{stream_id}")
        self._media.delete_path(f"latest/{stream_id}.jpg")

    def _read_files(self, directory: str, from_s: float, to_s: float, newest_first: bool = False) -> Iterator[bytes]:
        for name in sorted(self._media.list_names(directory), reverse=newest_first):
            start_ms = _get_stem(name)
            in_range = start_ms.isdigit() and from_s <= int(start_ms) / 1000 <= to_s
            if in_range and (data := self._media.get(f"{directory}/{name}")):  # Retention may have just deleted it.
                yield data


def select_score_files(sorted_names: list[str], from_s: float, to_s: float) -> list[str]:
    """Return the names, in one stream's directory, of the files that may contain scores from `from_s` to `to_s`."""
    start = bisect_left(sorted_names, _format_time(max(0, from_s - SCORE_FILE_DURATION_S)), key=_get_stem)
    return sorted_names[start : bisect_right(sorted_names, _format_time(to_s), key=_get_stem)]


def _get_stem(name: str) -> str:
    return name.rpartition("/")[2].partition(".")[0]


def _parse_score_file(data: bytes) -> list[Score]:
    try:
        return ScoreFile.model_validate_json(gzip.decompress(data)).scores if data else []
    except OSError, EOFError, zlib.error:  # A power failure truncated the file, so its time span becomes a gap.
        return []


def _format_time(t: float) -> str:
    return f"{int(t * 1000):015d}"
