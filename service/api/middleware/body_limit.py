"""Size limits on request bodies."""

from fastapi import HTTPException
from pydantic import ByteSize
from starlette.requests import HTTPConnection
from starlette.types import Message, Receive

from schemas.limits import MAX_BODY_BYTES, MAX_EXAMPLE_BYTES, MAX_PROFILE_BYTES, MAX_UPLOAD_BYTES

FORM_OVERHEAD_BYTES = 2**16
MAX_BYTES_BY_PATH = {"/definitions/examples": MAX_EXAMPLE_BYTES, "/profile": MAX_PROFILE_BYTES}
STREAM_HINT = "send a camera as JSON, or a video as the `file` of a multipart form, as `curl -F file=@clip.mp4` does"


def is_multipart(connection: HTTPConnection) -> bool:
    return connection.headers.get("content-type", "").lower().startswith("multipart/form-data")


def get_content_length(connection: HTTPConnection) -> int:
    """Return Content-Length, which the server has already validated, or 0 for a chunked body."""
    return int(connection.headers.get("content-length", 0))


def limit_body(connection: HTTPConnection, receive: Receive) -> Receive:
    """Reject an excessive Content-Length at once, and wrap `receive` to reject any body that exceeds the limit."""
    path, is_form = connection.scope["path"], is_multipart(connection)
    max_bytes = MAX_UPLOAD_BYTES if path == "/streams" and is_form else MAX_BYTES_BY_PATH.get(path, MAX_BODY_BYTES)
    received_bytes = 0

    def validate_size(size_bytes: int) -> None:
        if size_bytes > max_bytes + (FORM_OVERHEAD_BYTES if is_form else 0):
            hint = f": {STREAM_HINT}" if path == "/streams" and not is_form else ""
            limit_text = ByteSize(max_bytes).human_readable(separator=" ")
            raise HTTPException(413, f"the request is over the limit of {limit_text}{hint}")

    async def receive_and_count() -> Message:
        nonlocal received_bytes
        message = await receive()
        received_bytes += len(message.get("body", b""))
        validate_size(received_bytes)
        return message

    validate_size(get_content_length(connection))
    return receive_and_count
