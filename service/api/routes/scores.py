"""Each stream's scores and latest frame."""

from collections import defaultdict
from datetime import datetime
from math import inf
from typing import Annotated, Any

from fastapi import APIRouter, Query, Response
from pydantic import Field
from pydantic_core import to_json

from schemas.base import Model
from schemas.incidents import Score
from schemas.sampling import SAMPLES_PER_S
from schemas.storage.incident_index import IncidentQuery
from schemas.storage.stream_history import RECENT_SCORES_DURATION_S
from schemas.streams import Stream, get_utc_now
from service.api.dependencies import StoreDependency, StreamDependency, require_found

router = APIRouter(tags=["streams"])

MAX_SCORES = 30_000
MAX_WALL_SCORES = 20_000
MAX_REPLY_SCORE_BYTES = 8 * 2**20
"""Bounds the JSON of a reply's scores, whose size depends on the number of classes and the length of their labels."""
JPEG_RESPONSES: dict[int | str, dict[str, Any]] = {200: {"content": {"image/jpeg": {}}}}
Seconds = Annotated[float | None, Query(allow_inf_nan=False)]


class Scores(Model):
    scores: list[Score]
    gaps: list[tuple[float, float]] = Field(description="The intervals between scores that were not watched.")
    truncated: bool = Field(description="True if `limit` or the reply's size excluded earlier scores in the interval.")
    next_to_s: float | None = Field(
        description="The `to_s` that returns the excluded scores, or null if there are none."
    )


class Tile(Stream):
    scores: list[Score]
    open_labels: list[str] = Field(description="The labels of its open incidents that are not dismissed.")


class Wall(Model):
    now: datetime
    last_s: float = Field(description="The seconds of scores returned, which is less than requested in a large reply.")
    streams: list[Tile]


@router.get("/streams/{stream_id}/scores")
def get_scores(
    stream: StreamDependency,
    store: StoreDependency,
    from_s: Seconds = None,
    to_s: Seconds = None,
    limit: Annotated[int, Query(ge=1, le=MAX_SCORES)] = MAX_SCORES,
) -> Scores:
    scores: list[Score] = []
    excluded: list[Score] = []
    size_bytes = 0
    for score in store.history.iter_newest_scores(stream.id, from_s or 0, inf if to_s is None else to_s):
        size_bytes += _measure_json_bytes(score)
        if len(scores) == limit or size_bytes > MAX_REPLY_SCORE_BYTES:
            excluded.append(score)
            break
        scores.append(score)
    scores.reverse()
    gaps = store.history.find_gaps(excluded + scores)  # A gap between two replies is reported in the newer one.
    return Scores(scores=scores, gaps=gaps, truncated=bool(excluded), next_to_s=excluded[0].t if excluded else None)


@router.get("/streams/{stream_id}/snapshot", name="get_picture", response_class=Response, responses=JPEG_RESPONSES)
def get_latest_frame(stream: StreamDependency, store: StoreDependency) -> Response:
    """Return the stream's latest frame as a JPEG."""
    return Response(require_found(store.history.read_latest_image(stream.id), "frame yet"), media_type="image/jpeg")


@router.get("/wall")
def get_wall(
    store: StoreDependency,
    stream: Annotated[list[str] | None, Query(description="Stream ids. By default, all streams.")] = None,
    last_s: Annotated[
        float, Query(ge=0, le=RECENT_SCORES_DURATION_S, description="Seconds of scores. Reduced for many streams.")
    ] = 60,
) -> Wall:
    """List streams with their recent scores and open incident labels, in one request."""
    streams = [item for item in store.streams.list_all() if stream is None or item.id in stream]
    stream_ids = [item.id for item in streams]
    newest = store.history.get_recent_scores(stream_ids, 0)
    sample_bytes = sum(_measure_json_bytes(score) for rows in newest.values() for score in rows)
    max_samples = min(MAX_WALL_SCORES / max(len(streams), 1), MAX_REPLY_SCORE_BYTES / max(sample_bytes, 1))
    span_s = min(last_s, max_samples / SAMPLES_PER_S)
    scores = store.history.get_recent_scores(stream_ids, span_s) if span_s else newest
    labels = defaultdict(list)
    query = IncidentQuery(streams=stream or [], statuses=["suspected", "confirmed"], flags={"open": True})
    for _, incident in store.incidents.find_records(query):
        labels[incident.stream_id].append(incident.label)
    tiles = [Tile.model_construct(**vars(s), scores=scores[s.id], open_labels=labels[s.id]) for s in streams]
    return Wall(now=get_utc_now(), last_s=span_s, streams=tiles)


def _measure_json_bytes(score: Score) -> int:
    return len(to_json(score))
