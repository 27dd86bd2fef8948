"""The lists of normal and abnormal entries: the global definitions, and per-stream overrides."""

import re
from collections.abc import Iterable
from math import inf
from typing import Annotated

from fastapi import APIRouter, Depends, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import Field
from starlette.concurrency import run_in_threadpool

from schemas.base import Model
from schemas.conditions import Conditions, ConditionWarning
from schemas.definitions import Definitions, DefinitionsRequest, Lists, ParsedProse, UnresolvedSentence
from schemas.errors import InputError
from schemas.storage import Store
from schemas.storage.definitions import PastDefinitions
from schemas.streams import generate_id
from schemas.tasks import ExamplesRequest, Proposal, ProseRequest, Side, Trial, TrialRequest
from service.api.definition_scope import DefinitionScope
from service.api.dependencies import SettingsDependency, StoreDependency, StreamDependency, require_stream
from service.api.etags import IfMatch
from service.api.request_bodies import build_form_schema, describe_body, parse_body, read_text, receive_file
from service.api.task_client import require_worker, run_task
from service.parsing.definitions import ConditionsError, parse_lists
from service.parsing.prose import parse_text, require_lists
from service.retention import EXAMPLES_DIRECTORY

router = APIRouter(tags=["definitions"])

MAX_GATEWAY_PROSE_CHARS = 10_000
"""Longer prose can take seconds of CPU time, which would delay alerts, so a review worker parses it."""
MAX_PAGE_BYTES = 8 * 2**20
NEXT_DESCRIPTION = "The `cursor` of the next page, or null on the last page."
REQUEST_SCHEMA = DefinitionsRequest.model_json_schema(ref_template="#/components/schemas/{model}")
del REQUEST_SCHEMA["$defs"]  # FastAPI publishes them, as parts of TrialLists.
LISTS_OR_PROSE = describe_body({"application/json": REQUEST_SCHEMA, "text/plain": {"type": "string"}})


class StreamDefinitions(Definitions):
    own: bool = Field(description="True if the stream overrides the global definitions.")


class Preview(Model):
    normal: list[str] = []
    abnormal: list[str] = []
    conditions: dict[str, Conditions] = Field(default={}, description="By entry, normal or abnormal.")
    warnings: list[ConditionWarning] = []
    unresolved: list[UnresolvedSentence] | None = Field(
        default=None, exclude_if=lambda value: value is None, description="Only with `partial=true`."
    )


class DefinitionsHistory(Model):
    history: list[PastDefinitions] = Field(description="Newest first.")
    next: int | None = Field(description=NEXT_DESCRIPTION)


class OwnDefinitions(Model):
    streams: dict[str, Definitions] = Field(description="By stream id.")
    next: str | None = Field(description=NEXT_DESCRIPTION)


class ExampleFields(Model):
    side: Side


class TrialLists(DefinitionsRequest):
    streams: list[str] | None = Field(default=None, description="Stream ids. By default, all without an override.")
    last_s: float = Field(default=3600, gt=0, le=86_400, description="Seconds of each camera's history to analyse.")


async def _get_expected_versions(precondition: IfMatch) -> set[int] | None:
    """The ETag of definitions is their version."""
    if precondition.etags is None:
        return None
    return {int(tag) for tag in precondition.etags if re.fullmatch(r"[0-9]{1,18}", tag)}


ExpectedVersions = Annotated[set[int] | None, Depends(_get_expected_versions)]


@router.get("/definitions")
def get_definitions(store: StoreDependency, response: Response) -> Definitions:
    return _set_etag(DefinitionScope(store).update_warnings(store.definitions.get()), response)


@router.put("/definitions", openapi_extra=LISTS_OR_PROSE)
async def put_definitions(
    request: Request, response: Response, store: StoreDependency, versions: ExpectedVersions
) -> Definitions:
    """Replace the global definitions, from two lists as JSON or text, or from prose. They apply immediately."""
    return _set_etag(await _save_definitions(request, store, None, versions), response)


@router.get("/definitions/history")
def get_history(store: StoreDependency, stream: str | None = None, cursor: int | None = None) -> DefinitionsHistory:
    """List past versions of the global definitions, or of the overrides of `stream`. To restore one, `PUT` it."""
    stream_id = require_stream(stream, store).id if stream else None
    history = store.definitions.iter_history(stream_id, inf if cursor is None else cursor)
    scope = DefinitionScope(store, stream_id)
    page, next_cursor = _read_page((past.version, scope.update_warnings(past)) for past in history)
    return DefinitionsHistory(history=list(page.values()), next=next_cursor)


@router.get("/definitions/streams")
def get_own_definitions(store: StoreDependency, cursor: str = "") -> OwnDefinitions:
    """List the definitions of every stream that overrides the global ones."""
    page, next_cursor = _read_page(
        (stream_id, DefinitionScope(store, stream_id).update_warnings(definitions))
        for stream_id, definitions in store.definitions.iter_overrides(cursor)
    )
    return OwnDefinitions(streams=page, next=next_cursor)


@router.post("/definitions/understand", name="understand", openapi_extra=LISTS_OR_PROSE)
async def parse_definitions(
    request: Request, store: StoreDependency, stream: str | None = None, partial: bool = False
) -> Preview:
    """Compile lists or prose as a `PUT` does, for `stream` if it is given, and return them without saving them.

    With `partial`, a sentence that cannot be resolved is returned in `unresolved` instead of causing a 422.
    """
    stream_id = (await run_in_threadpool(require_stream, stream, store)).id if stream else None
    parsed = await _parse_request(request, store, partial)
    if partial and parsed.lists is None:
        return Preview(unresolved=parsed.unresolved)
    lists = parsed.lists if partial and parsed.lists else require_lists(parsed)
    definitions = await _compile_lists(request, DefinitionScope(store, stream_id), lists)
    return Preview(**definitions.model_dump(exclude={"version"}), unresolved=parsed.unresolved if partial else None)


@router.post("/definitions/try")
async def try_definitions(trial: TrialLists, store: StoreDependency, settings: SettingsDependency) -> Trial:
    """Return the incidents that these lists would have raised recently, from stored embeddings. Nothing is saved."""
    stream_ids = await run_in_threadpool(_select_trial_streams, store, trial.streams)
    scope = DefinitionScope(store, stream_ids[0] if trial.streams and len(stream_ids) == 1 else None)
    lists = await run_in_threadpool(scope.compile_lists, trial, settings.timezone)
    return await run_task(store, TrialRequest(lists=lists, stream_ids=stream_ids, last_s=trial.last_s), Trial)


@router.post(
    "/definitions/examples", openapi_extra=describe_body({"multipart/form-data": build_form_schema(ExampleFields)})
)
async def propose_entries(request: Request, store: StoreDependency) -> Proposal:
    """Propose entries from an image or a video that is marked normal or abnormal. Nothing is saved."""
    await run_in_threadpool(require_worker, store, "review")
    name = f"{EXAMPLES_DIRECTORY}/{generate_id()}"
    received = await receive_file(request, store.media, name)
    try:
        fields = parse_body(ExampleFields, dict(request.query_params) | received.fields)
        return await run_task(store, ExamplesRequest(file=name, side=fields.side), Proposal)
    finally:
        await run_in_threadpool(store.media.delete_path, name)


@router.get("/streams/{stream_id}/definitions")
def get_stream_definitions(stream: StreamDependency, store: StoreDependency, response: Response) -> StreamDefinitions:
    """Return the stream's active definitions: its override, or else the global definitions."""
    definitions = DefinitionScope(store, stream.id).update_warnings(store.definitions.get(stream.id))
    _set_etag(definitions, response)
    return StreamDefinitions(**dict(definitions), own=store.definitions.has_override(stream.id))


@router.put("/streams/{stream_id}/definitions", openapi_extra=LISTS_OR_PROSE)
async def put_stream_definitions(
    stream: StreamDependency, request: Request, response: Response, store: StoreDependency, versions: ExpectedVersions
) -> StreamDefinitions:
    """Override the global definitions on this stream."""
    definitions = _set_etag(await _save_definitions(request, store, stream.id, versions), response)
    return StreamDefinitions(**dict(definitions), own=True)


@router.delete("/streams/{stream_id}/definitions", status_code=204)
def delete_stream_definitions(stream: StreamDependency, store: StoreDependency, versions: ExpectedVersions) -> None:
    """Remove the override, so that the stream uses the global definitions."""
    store.definitions.remove(stream.id, versions)


def _read_page[Key, Item: Definitions](items: Iterable[tuple[Key, Item]]) -> tuple[dict[Key, Item], Key | None]:
    """Return the first items that fit MAX_PAGE_BYTES, and the key of the last one if more items follow."""
    page: dict[Key, Item] = {}
    size_bytes = 0
    for key, item in items:
        size_bytes += len(item.model_dump_json().encode())
        if page and size_bytes > MAX_PAGE_BYTES:
            return page, next(reversed(page))
        page[key] = item
    return page, None


def _set_etag(definitions: Definitions, response: Response) -> Definitions:
    response.headers["ETag"] = f'"{definitions.version}"'
    return definitions


async def _save_definitions(
    request: Request, store: Store, stream_id: str | None, versions: set[int] | None
) -> Definitions:
    await run_in_threadpool(store.definitions.require_version, stream_id, versions)  # Fail before the slow parsing.
    lists = require_lists(await _parse_request(request, store))
    definitions = await _compile_lists(request, DefinitionScope(store, stream_id), lists)
    saved = await run_in_threadpool(store.definitions.put, definitions, stream_id, versions)
    return await DefinitionScope(store, stream_id).check_overlaps(saved)


async def _compile_lists(request: Request, scope: DefinitionScope, lists: Lists) -> Definitions:
    return await run_in_threadpool(scope.compile_lists, lists, request.app.state.settings.timezone)


async def _parse_request(request: Request, store: Store, is_partial: bool = False) -> ParsedProse:
    text = await read_text(request)
    is_json = "json" in request.headers.get("content-type", "")
    try:
        if not is_json and len(text) <= MAX_GATEWAY_PROSE_CHARS:
            parsed = await run_in_threadpool(parse_text, text, is_partial)
            # A review worker may have a model server for the unresolved sentences.
            if not parsed.unresolved or not await run_in_threadpool(store.workers.list_alive, "review"):
                return parsed
        elif lists := await run_in_threadpool(parse_lists, text):
            return ParsedProse(lists=lists)
        elif is_json:
            raise InputError('the JSON must be {"normal": […], "abnormal": […]}; send prose as text/plain')
    except ConditionsError as error:
        raise RequestValidationError([item | {"loc": ("body", *item["loc"])} for item in error.errors]) from None
    return await run_task(store, ProseRequest(text=text, is_partial=is_partial), ParsedProse)


def _select_trial_streams(store: Store, stream_ids: list[str] | None) -> list[str]:
    if stream_ids is not None:
        return [require_stream(stream_id, store).id for stream_id in dict.fromkeys(stream_ids)]
    overridden_ids = store.definitions.list_overridden_ids()
    return [stream.id for stream in store.streams.list_all() if stream.id not in overridden_ids]
