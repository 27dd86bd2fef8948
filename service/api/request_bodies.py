"""Parses the request bodies that FastAPI cannot: those with several content types, and streamed uploads."""

from collections.abc import AsyncIterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import IO, Any

from fastapi import Request
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, ValidationError
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import MultipartParser, parse_options_header
from starlette.concurrency import run_in_threadpool

from schemas.errors import InputError
from schemas.limits import MAX_BODY_BYTES
from schemas.storage.media_store import MediaStore
from service.api.middleware.body_limit import get_content_length, is_multipart
from service.parsing.definitions import decode_text

BATCH_BYTES = 2**20
MAX_FIELD_BYTES = 4096
MAX_BYTES_BY_FIELD = {"rules": MAX_BODY_BYTES}
MAX_FORM_PARTS = 9
FILE_SCHEMA = {"type": "string", "format": "binary"}


def describe_body(schemas: dict[str, dict[str, Any]]) -> dict[str, Any]:
    """Build a route's `openapi_extra` from the JSON schema of each media type."""
    content = {media_type: {"schema": schema} for media_type, schema in schemas.items()}
    return {"requestBody": {"required": True, "content": content}}


def build_form_schema(fields: type[BaseModel]) -> dict[str, Any]:
    schema = fields.model_json_schema()
    properties = {"file": FILE_SCHEMA, **schema["properties"]}
    return schema | {"properties": properties, "required": ["file", *schema.get("required", [])]}


def parse_body[M: BaseModel](model: type[M], body: str | dict[str, str]) -> M:
    try:
        return model.model_validate_json(body) if isinstance(body, str) else model.model_validate(body)
    except ValidationError as error:
        raise RequestValidationError([item | {"loc": ("body", *item["loc"])} for item in error.errors()]) from None


async def read_file_bytes(request: Request) -> bytes:
    """Return the `file` field of a form, or else the body."""
    if not is_multipart(request):
        return await request.body()
    async with request.form(max_files=1, max_fields=1) as form:
        if (file := form.get("file")) is None:
            raise InputError("the form has no field named `file`")
        return file.encode() if isinstance(file, str) else await file.read()


async def read_text(request: Request) -> str:
    return decode_text(await read_file_bytes(request), "the file" if is_multipart(request) else "the body")


@dataclass
class ReceivedFile:
    filename: str = ""
    size_bytes: int = 0
    fields: dict[str, str] = field(default_factory=dict)


async def receive_file(request: Request, media: MediaStore, name: str) -> ReceivedFile:
    """Stream the `file` field of a form, or else the body, to `name` in the media store, without a spooled copy."""
    await run_in_threadpool(media.require_space, get_content_length(request))
    with ExitStack() as stack:
        file = await run_in_threadpool(stack.enter_context, media.open_writer(name))
        sink = _FormSink(file, request.headers["content-type"]) if is_multipart(request) else _BodySink(file)
        async for batch in _iter_batches(request):
            await run_in_threadpool(media.require_space, len(batch))
            await run_in_threadpool(sink.write_batch, batch)
        sink.finish_upload()
        await run_in_threadpool(stack.close)
    return sink.received


async def _iter_batches(request: Request) -> AsyncIterator[bytes]:
    buffer = bytearray()
    async for chunk in request.stream():
        buffer += chunk
        if len(buffer) >= BATCH_BYTES:
            yield buffer.take_bytes()
    yield buffer.take_bytes()


class _BodySink:
    def __init__(self, file: IO[bytes]) -> None:
        self.file = file
        self.received = ReceivedFile()

    def write_batch(self, data: bytes) -> None:
        self.received.size_bytes += self.file.write(data)

    def finish_upload(self) -> None:
        if not self.received.size_bytes:
            raise InputError("the file is empty")


class _FormSink(_BodySink):
    def __init__(self, file: IO[bytes], content_type: str) -> None:
        super().__init__(file)
        self.header = bytearray()
        self.part_name = ""
        self.values: dict[str, bytes] = {}
        self.is_complete = False
        boundary = parse_options_header(content_type.encode("latin-1"))[1].get(b"boundary", b"")
        callbacks: Any = {
            "on_part_begin": lambda: setattr(self, "part_name", ""),
            "on_header_field": lambda data, start, end: self.header.extend(data[start:end]),
            "on_header_value": lambda data, start, end: self.header.extend(data[start:end]),
            "on_header_end": self._parse_header,
            "on_part_data": self._write_part_data,
            "on_end": lambda: setattr(self, "is_complete", True),
        }
        try:
            self.parser = MultipartParser(boundary, callbacks)
        except FormParserError:
            raise InputError("the form's boundary is malformed") from None

    def write_batch(self, data: bytes) -> None:
        try:
            self.parser.write(data)
        except FormParserError:
            raise InputError("the form is malformed") from None

    def finish_upload(self) -> None:
        if not self.is_complete:
            raise InputError("the upload is truncated: send it again")
        if self.values.pop("file", None) is None:
            raise InputError("the form has no field named `file`")
        self.received.fields = {name: decode_text(value, "a field") for name, value in self.values.items() if value}
        super().finish_upload()

    def _parse_header(self) -> None:
        header = self.header.take_bytes()
        if header.lower().startswith(name := b"content-disposition"):
            options = parse_options_header(header[len(name) :])[1]
            self.part_name = options.get(b"name", b"").decode(errors="replace")
            if self.part_name in self.values or len(self.values) >= MAX_FORM_PARTS:
                raise InputError("the form has too many parts: send one file in each request")
            self.values[self.part_name] = b""
            if self.part_name == "file":
                self.received.filename = options.get(b"filename", b"").decode(errors="replace")

    def _write_part_data(self, data: bytes, start: int, end: int) -> None:
        if self.part_name == "file":
            self.received.size_bytes += self.file.write(memoryview(data)[start:end])
            return
        self.values[self.part_name] = self.values.get(self.part_name, b"") + data[start:end]
        if len(self.values[self.part_name]) > (max_bytes := MAX_BYTES_BY_FIELD.get(self.part_name, MAX_FIELD_BYTES)):
            raise InputError(f"a form field exceeds {max_bytes} bytes: send the file in the field named `file`")
