"""Importing cameras from a file."""

from concurrent.futures import ThreadPoolExecutor

from fastapi import APIRouter, Request
from pydantic import Field
from starlette.concurrency import run_in_threadpool

from schemas.camera_urls import CameraUrl, validate_camera_url
from schemas.errors import InputError
from schemas.limits import MAX_STREAMS
from schemas.storage import ConflictError, Store
from schemas.streams import StreamConfig
from service.api.camera_matching import plan_import
from service.api.dependencies import StoreDependency
from service.api.request_bodies import FILE_SCHEMA, describe_body, read_file_bytes
from service.api.routes.streams import StreamList, add_camera
from service.parsing.cameras import parse_cameras

router = APIRouter(prefix="/streams", tags=["streams"])


class Imported(StreamList):
    updated: list[str] = Field(description="The lines that changed the credentials of an existing camera.")
    skipped: list[str] = Field(description="The lines whose camera already existed.")
    ignored_columns: list[str]


XLSX_MEDIA_TYPE = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"
CAMERA_FILE = describe_body({"text/plain": {"type": "string"}, XLSX_MEDIA_TYPE: FILE_SCHEMA})


@router.post("/import", status_code=201, openapi_extra=CAMERA_FILE)
async def import_cameras(request: Request, store: StoreDependency) -> Imported:
    """Add the cameras in a CSV, .xlsx or JSON file, or in a list of URLs. If any is invalid, none is added."""
    return await run_in_threadpool(_import_cameras, store, await read_file_bytes(request))


def _import_cameras(store: Store, data: bytes) -> Imported:
    file = parse_cameras(data)

    def validate_entry(location: str) -> CameraUrl:
        camera = file.cameras[location]
        try:
            return validate_camera_url(camera.url, camera.username, camera.password)
        except InputError as error:
            raise InputError(f"{location}: {error}") from None

    _require_capacity(len(file.cameras))
    with ThreadPoolExecutor(16) as executor:
        urls = dict(zip(file.cameras, executor.map(validate_entry, file.cameras), strict=True))
    plan = plan_import(store, urls, {location: camera.name for location, camera in file.cameras.items()})
    _require_capacity(len(plan.added) + len(store.streams.list_all()))
    for stream_id, url in plan.updated.values():
        store.streams.update(stream_id, _increment_source_version, url.source)
    added = [add_camera(store, file.cameras[location], urls[location]) for location in plan.added]
    return Imported(
        streams=added, updated=list(plan.updated), skipped=plan.skipped, ignored_columns=file.ignored_columns
    )


def _require_capacity(stream_count: int) -> None:
    if stream_count > MAX_STREAMS:
        raise ConflictError(f"these cameras would exceed the limit of {MAX_STREAMS:,} streams")


def _increment_source_version(config: StreamConfig) -> StreamConfig:
    return config.model_copy(update={"source_version": config.source_version + 1})
