"""Converts exceptions to `{detail}` responses. They never echo the request, which may contain a password."""

import json
import logging
from collections.abc import Sequence
from functools import partial
from typing import Any

from fastapi import FastAPI, Request, Response, WebSocket
from fastapi.exceptions import RequestValidationError, WebSocketRequestValidationError
from redis import RedisError
from starlette.requests import ClientDisconnect

from schemas.base import Model
from schemas.errors import InputError
from schemas.storage import Store
from schemas.storage.errors import ConflictError, DiskFullError, StaleVersionError, UnavailableError
from service.api.outages import describe_redis_error

log = logging.getLogger(__name__)

STATUS_BY_ERROR_TYPE: dict[type[Exception], int] = {
    InputError: 422,
    ConflictError: 409,
    StaleVersionError: 412,
    UnavailableError: 503,
    DiskFullError: 507,
}
HEADERS_BY_STATUS = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "60"}, 503: {"Retry-After": "5"}}


class Invalid(Model):
    loc: list[str | int]
    msg: str
    type: str


class Problem(Model):
    detail: str | list[Invalid]


def build_error_response(status: int, detail: str | Sequence[dict[str, Any]]) -> Response:
    return Response(json.dumps({"detail": detail}), status, HEADERS_BY_STATUS.get(status), "application/json")


def build_redis_error_response(store: Store, error: RedisError) -> Response:
    return build_error_response(503, f"{describe_redis_error(store, error)}, so nothing can be stored")


def _build_validation_response(errors: Sequence[dict[str, Any]]) -> Response:
    return build_error_response(422, [{key: error[key] for key in Invalid.model_fields} for error in errors])


def add_error_handlers(app: FastAPI) -> None:
    async def handle_expected_error(_: Request, error: Exception, status: int) -> Response:
        return build_error_response(status, str(error))

    for error_type, status in STATUS_BY_ERROR_TYPE.items():
        app.add_exception_handler(error_type, partial(handle_expected_error, status=status))

    @app.exception_handler(RequestValidationError)
    async def handle_invalid_request(_: Request, error: RequestValidationError) -> Response:
        if isinstance(error.body, bytes):  # FastAPI leaves a body of any other content type unparsed.
            return build_error_response(422, "send the body as JSON, with the header `Content-Type: application/json`")
        return _build_validation_response(error.errors())

    @app.exception_handler(WebSocketRequestValidationError)
    async def handle_invalid_websocket_query(socket: WebSocket, error: WebSocketRequestValidationError) -> None:
        await socket.send_denial_response(_build_validation_response(error.errors()))

    @app.exception_handler(RedisError)
    def handle_redis_error(request: Request, error: RedisError) -> Response:
        log.warning("A request failed on Redis (%s).", type(error).__name__)  # The message can quote the command.
        return build_redis_error_response(request.app.state.store, error)

    @app.exception_handler(ClientDisconnect)
    async def handle_client_disconnect(_: Request, error: ClientDisconnect) -> Response:
        return build_error_response(400, "the client disconnected before the end of the request body")

    @app.exception_handler(Exception)
    async def handle_unexpected_error(_: Request, error: Exception) -> Response:
        return build_error_response(500, f"the gateway failed with {type(error).__name__}: see its log")
