"""FastAPI dependencies that the routes share."""

from typing import Annotated

from fastapi import Depends, HTTPException
from starlette.requests import HTTPConnection

from schemas.settings import GatewaySettings
from schemas.storage import Store
from schemas.streams import Stream


async def _get_store(connection: HTTPConnection) -> Store:
    return connection.app.state.store


async def _get_settings(connection: HTTPConnection) -> GatewaySettings:
    return connection.app.state.settings


StoreDependency = Annotated[Store, Depends(_get_store)]
SettingsDependency = Annotated[GatewaySettings, Depends(_get_settings)]


async def require_admin(connection: HTTPConnection) -> None:
    """Reject reads by the read-only token. AuthMiddleware already rejects its writes."""
    if connection.state.role != "admin":
        raise HTTPException(403, "this route requires the full token")


def require_found[T](value: T | None, resource_name: str) -> T:
    if value is None:
        raise HTTPException(404, f"there is no such {resource_name}")
    return value


def require_stream(stream_id: str, store: StoreDependency) -> Stream:
    return require_found(store.streams.get(stream_id), "stream")


StreamDependency = Annotated[Stream, Depends(require_stream)]
