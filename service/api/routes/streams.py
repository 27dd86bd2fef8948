"""Streams: cameras and uploads."""

import re
from datetime import datetime
from typing import Annotated, Any

from fastapi import APIRouter, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import Field, Json, WithJsonSchema
from starlette.concurrency import run_in_threadpool

from schemas.base import Model
from schemas.camera_urls import CameraUrl, change_camera_url, parse_camera_url, validate_camera_url
from schemas.errors import InputError
from schemas.limits import MAX_NAME_CHARS, MAX_URL_CHARS
from schemas.rules import Rules
from schemas.schedules import localize_time
from schemas.storage import ConflictError, Store
from schemas.storage.key_registration import LOST_URL
from schemas.storage.streams import get_upload_file_name
from schemas.streams import AddedStream, DisplayName, Stream, StreamConfig, generate_id, requires_reanalysis
from schemas.tasks import ProbeRequest, ProbeResult
from service.api.dependencies import StoreDependency, StreamDependency, require_found
from service.api.etags import IfMatch, set_etag
from service.api.middleware.body_limit import STREAM_HINT, is_multipart
from service.api.request_bodies import (
    MAX_FIELD_BYTES,
    build_form_schema,
    describe_body,
    parse_body,
    read_text,
    receive_file,
)
from service.api.task_client import run_task
from service.parsing.cameras import Camera, Secret

router = APIRouter(prefix="/streams", tags=["streams"])


class UploadFields(Model):
    name: DisplayName | None = Field(default=None, description="The file's name by default.")
    rules: Annotated[Json[Rules], WithJsonSchema({"type": "string"})] | None = Field(
        default=None, description="The stream's `rules`, as JSON."
    )
    start_time: datetime | None = Field(
        default=None, description="When the recording starts, so that schedules apply. Default zone: the service's."
    )


class StreamList(Model):
    streams: list[Stream]


class StreamChange(Model):
    """A field that is omitted or null does not change."""

    name: DisplayName | None = None
    paused: bool | None = None
    rules: Rules | None = Field(
        default=None, description="Only the rules that are given change. An upload is then analysed again."
    )
    url: str | None = Field(
        default=None, max_length=MAX_URL_CHARS, description="A new scheme, host or port needs the credentials again."
    )
    username: Secret | None = Field(default=None, description="An empty string removes it.")
    password: Secret | None = Field(default=None, description="An empty string removes it.")


CAMERA_OR_UPLOAD = describe_body(
    {"application/json": Camera.model_json_schema(), "multipart/form-data": build_form_schema(UploadFields)}
)


@router.post("", status_code=201, openapi_extra=CAMERA_OR_UPLOAD)
async def add_stream(request: Request, store: StoreDependency) -> AddedStream:
    """Add an RTSP camera (JSON), or upload a video (multipart form)."""
    if is_multipart(request):
        stream = await _add_upload(request, store)
        return AddedStream(**dict(stream), warnings=await run_in_threadpool(_list_upload_warnings, store, stream))
    if b"{" not in (await request.body()).lstrip()[:16]:  # A byte-order mark may come first.
        raise InputError(STREAM_HINT)
    camera = parse_body(Camera, await read_text(request))
    url = await run_in_threadpool(validate_camera_url, camera.url, camera.username, camera.password)
    return AddedStream(**dict(await run_in_threadpool(add_camera, store, camera, url)))


@router.get("")
def list_streams(store: StoreDependency) -> StreamList:
    return StreamList(streams=store.streams.list_all())


@router.post("/test")
async def try_camera(camera: Camera, store: StoreDependency) -> ProbeResult:
    """Test the connection to a camera without adding it."""
    url = await run_in_threadpool(validate_camera_url, camera.url, camera.username, camera.password)
    source_id = await run_in_threadpool(store.streams.store_temporary_source, url.source)
    return await run_task(store, ProbeRequest(source_id=source_id), ProbeResult)


@router.get("/{stream_id}")
def get_stream(stream: StreamDependency, response: Response) -> Stream:
    set_etag(response, _get_editable_state(stream))
    return stream


@router.patch("/{stream_id}", name="change_stream")
def update_stream(
    stream: StreamDependency, change: StreamChange, store: StoreDependency, precondition: IfMatch, response: Response
) -> Stream:
    precondition.require_match(_get_editable_state(stream), "stream")  # A stale URL must not be reported as invalid.
    url = _resolve_changed_url(store, stream, change)

    def apply_change(config: StreamConfig) -> StreamConfig:
        precondition.require_match(_get_editable_state(config), "stream")
        values: dict[str, Any] = change.model_dump(include={"name", "paused"}, exclude_none=True)
        if rules := change.rules:
            values["rules"] = config.rules.model_copy(update={k: getattr(rules, k) for k in rules.model_fields_set})
        if url:
            if config.source_version != stream.source_version:
                raise ConflictError("another request has just changed the camera's URL or credentials: try again")
            values |= {"url": url.redacted, "source_version": config.source_version + 1}
        updated = config.model_copy(update=values)
        if requires_reanalysis(config, updated) and not store.media.has_file(get_upload_file_name(stream.id)):
            raise ConflictError("the video's file has been deleted, so new rules cannot be applied: upload it again")
        return updated

    updated = require_found(store.streams.update(stream.id, apply_change, url.source if url else None), "stream")
    set_etag(response, _get_editable_state(updated))
    return updated


@router.delete("/{stream_id}", status_code=204)
def delete_stream(stream: StreamDependency, store: StoreDependency, precondition: IfMatch) -> None:
    """Delete the stream with its scores and its uploaded file. Its incidents are not deleted."""
    precondition.require_match(_get_editable_state(stream), "stream")
    store.remove_stream(stream.id)


def _get_editable_state(config: StreamConfig) -> dict[str, Any]:
    """Omit the status, so that a worker's updates do not invalidate an ETag."""
    return config.model_dump(mode="json", include=set(StreamConfig.model_fields))


def add_camera(store: Store, camera: Camera, url: CameraUrl) -> Stream:
    stream_id = generate_id()
    name = camera.name or f"{url.host[:100]} ({stream_id[:4]})"
    return store.streams.add(StreamConfig(id=stream_id, kind="camera", name=name, url=url.redacted), url.source)


async def _add_upload(request: Request, store: Store) -> Stream:
    stream_id = generate_id()
    received = await receive_file(request, store.media, get_upload_file_name(stream_id))
    try:
        if not received.filename and received.size_bytes <= MAX_FIELD_BYTES:
            raise InputError(f"the field `file` contains text, not a file: {STREAM_HINT}")
        filename = re.split(r"[/\\]", received.filename)[-1][:MAX_NAME_CHARS]
        fields = parse_body(UploadFields, received.fields)
        name, rules = fields.name or (filename if filename.split() else "upload"), fields.rules or Rules()
        config = StreamConfig(id=stream_id, kind="upload", name=name, size_bytes=received.size_bytes, rules=rules)
        config.start_time = fields.start_time and localize_time(fields.start_time, request.app.state.settings.timezone)
        return await run_in_threadpool(store.streams.add, config)
    except InputError, RequestValidationError:
        await run_in_threadpool(store.media.delete_path, get_upload_file_name(stream_id))
        raise


def _list_upload_warnings(store: Store, upload: Stream) -> list[str]:
    has_schedule = upload.rules.schedule or any(each.schedule for each in store.definitions.get().conditions.values())
    if upload.start_time or not has_schedule:
        return []
    return ["Schedules are not applied, because the form has no start_time: abnormal entries apply throughout."]


def _resolve_changed_url(store: Store, stream: Stream, change: StreamChange) -> CameraUrl | None:
    new_url = None if change.url == stream.url else change.url
    if new_url is None and change.username is None and change.password is None:
        return None
    if stream.kind != "camera":
        raise InputError("an upload has no URL or credentials")
    old = parse_camera_url(require_found(store.streams.get_source_url(stream.id), "stream"))
    if new_url is None and old.resource == f"/{LOST_URL}":
        raise InputError("the camera's path was lost with the encryption key: give its complete URL too")
    return change_camera_url(old, new_url, change.username, change.password)
