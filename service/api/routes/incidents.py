"""Incident search and export, and the operator's annotations and feedback."""

import re
from datetime import UTC, datetime
from itertools import islice
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Depends, Query, Response
from fastapi.responses import StreamingResponse
from pydantic import AfterValidator, BeforeValidator, Field

from schemas.base import Model
from schemas.definitions import normalize_phrase
from schemas.events import Feedback, IncidentRecord
from schemas.incidents import Status
from schemas.storage import Store, keys
from schemas.storage.incident_index import IncidentQuery
from service.api.dependencies import StoreDependency, require_found
from service.api.etags import IfMatch, Precondition, set_etag
from service.api.incident_export import iter_csv_chunks, iter_json_chunks
from service.api.routes.marks import update_mark

router = APIRouter(prefix="/incidents", tags=["incidents"])

CURSOR_PATTERN = r"^[0-9]{1,15}$"
EXPORT_FORMATS = {"csv": (iter_csv_chunks, "text/csv"), "json": (iter_json_chunks, "application/json")}
QueryDatetime = Annotated[
    datetime,
    # In a query, an unescaped plus sign is decoded as a space.
    BeforeValidator(lambda text: re.sub(r"(:[0-9.]+) ([0-9]{2}:?[0-9]{2})$", r"\1+\2", text)),
    AfterValidator(lambda value: value.replace(tzinfo=value.tzinfo or UTC)),
]


class IncidentPage(Model):
    incidents: list[IncidentRecord] = Field(description="Newest first.")
    next: str | None = Field(description="The `cursor` of the next page, or null on the last page.")


class IncidentChange(Model):
    acknowledged: bool | None = None
    keep: bool | None = None


async def _parse_filters(
    q: Annotated[str, Query(max_length=200, description="Search the label, explanation, paths and stream name.")] = "",
    stream: Annotated[list[str] | None, Query(max_length=200)] = None,
    stream_id: Annotated[list[str] | None, Query(max_length=200, description="An alias of `stream`.")] = None,
    label: Annotated[list[str] | None, Query(max_length=200)] = None,
    status: Annotated[list[Status] | None, Query()] = None,
    min_score: Annotated[float, Query(ge=0, le=1)] = 0,
    since: Annotated[QueryDatetime | None, Query(description="Minimum `created_at`. UTC by default.")] = None,
    until: QueryDatetime | None = None,
    open: bool | None = None,
    acknowledged: bool | None = None,
    keep: bool | None = None,
    feedback: Annotated[bool | None, Query(description="Whether the incident has feedback.")] = None,
) -> IncidentQuery:
    flags = {"open": open, "acknowledged": acknowledged, "keep": keep, "feedback": feedback}
    return IncidentQuery(
        streams=(stream or []) + (stream_id or []),
        labels=label or [],
        statuses=list(status or []),
        words=q,
        min_score=min_score,
        since=since,
        until=until,
        flags={name: value for name, value in flags.items() if value is not None},
    )


Filters = Annotated[IncidentQuery, Depends(_parse_filters)]


@router.get("")
def list_incidents(
    store: StoreDependency,
    filters: Filters,
    limit: Annotated[int, Query(ge=1, le=1000)] = 50,
    cursor: Annotated[str | None, Query(pattern=CURSOR_PATTERN)] = None,
    next: Annotated[str | None, Query(pattern=CURSOR_PATTERN, description="An alias of `cursor`.")] = None,
) -> IncidentPage:
    before = int(start) if (start := cursor or next) else None
    rows = list(islice(store.incidents.find_records(filters, before, batch_size=limit + 1), limit + 1))
    next_cursor = str(rows[limit - 1][0]) if len(rows) > limit else None
    return IncidentPage(incidents=[record for _, record in rows[:limit]], next=next_cursor)


@router.get(
    "/export", response_class=StreamingResponse, responses={200: {"content": {"text/csv": {}, "application/json": {}}}}
)
def export_incidents(
    store: StoreDependency, filters: Filters, format: Literal["csv", "json"] = "csv"
) -> StreamingResponse:
    """Download every matching incident as a CSV or JSON file."""
    store.redis.ping()  # Fail early: the status cannot change once streaming has begun.
    records = (record for _, record in store.incidents.find_records(filters))
    iter_chunks, media_type = EXPORT_FORMATS[format]
    headers = {"Content-Disposition": f'attachment; filename="incidents.{format}"'}
    return StreamingResponse(iter_chunks(records), media_type=media_type, headers=headers)


@router.get("/{incident_id}")
def get_incident(incident_id: str, store: StoreDependency, response: Response) -> IncidentRecord:
    incident = require_found(store.incidents.get(incident_id), "incident")
    set_etag(response, _get_annotations(incident))
    return incident


@router.patch("/{incident_id}", name="change_incident")
def update_incident(
    incident_id: str, change: IncidentChange, store: StoreDependency, precondition: IfMatch, response: Response
) -> IncidentRecord:
    """Set whether the incident is acknowledged, and whether it is exempt from retention (`keep`)."""
    return _annotate_incident(
        store, incident_id, precondition, response, acknowledged=change.acknowledged, keep=change.keep
    )


@router.post("/{incident_id}/feedback", name="give_feedback")
def submit_feedback(
    incident_id: str, feedback: Feedback, store: StoreDependency, precondition: IfMatch, response: Response
) -> IncidentRecord:
    """Record whether the alert was correct. This replaces earlier feedback, creates a mark, and trains refinement."""
    incident = require_found(store.incidents.get(incident_id), "incident")
    if feedback.label:
        classes = (*store.definitions.get(incident.stream_id).abnormal, incident.label)
        spellings = {normalize_phrase(label): label for label in classes}
        if not feedback.correct:
            spellings.setdefault("normal", incident.label)  # As in dataset labels, "normal" means no class.
        feedback.label = spellings.get(normalize_phrase(feedback.label), feedback.label)
        if feedback.label == incident.label:  # It names no other class, so `correct` is sufficient.
            feedback.label = None
    return _annotate_incident(store, incident_id, precondition, response, feedback=feedback)


@router.delete("/{incident_id}/feedback")
def delete_feedback(
    incident_id: str, store: StoreDependency, precondition: IfMatch, response: Response
) -> IncidentRecord:
    """Delete the incident's feedback and its mark."""
    return _annotate_incident(store, incident_id, precondition, response, clear_feedback=True)


def _get_annotations(incident: IncidentRecord) -> tuple[bool, bool, Feedback | None]:
    """Return the editable fields. Detection's updates do not invalidate an ETag."""
    return incident.acknowledged, incident.keep, incident.feedback


def _annotate_incident(
    store: Store, incident_id: str, precondition: Precondition, response: Response, **annotations: Any
) -> IncidentRecord:
    with store.redis.lock(keys.build_annotations_lock_key(incident_id), timeout=30):
        current = require_found(store.incidents.get(incident_id), "incident")
        precondition.require_match(_get_annotations(current), "incident")
        updated = require_found(store.incidents.set_annotations(incident_id, **annotations), "incident")
        if annotations.keys() & {"feedback", "clear_feedback"}:
            update_mark(store, updated)
    set_etag(response, _get_annotations(updated))
    return updated
