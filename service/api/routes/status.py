"""Probes, status and metrics."""

from datetime import datetime
from importlib.metadata import version
from typing import Literal

from fastapi import APIRouter, Request, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from pydantic import Field

from schemas.base import Model
from schemas.settings import ReviewMode
from schemas.storage.worker_registry import WorkerStatus
from schemas.streams import get_utc_now
from service.api.credentials import Role
from service.api.dependencies import SettingsDependency, StoreDependency
from service.api.readiness import Readiness, check_readiness

router = APIRouter(tags=["service"])
probe_router = APIRouter(tags=["service"])

VERSION = version("watchword")


class Alive(Model):
    status: Literal["ok"] = "ok"


class ServiceStatus(Readiness):
    role: Role = Field(description="The role of the caller's token.")
    version: str
    review: ReviewMode
    now: datetime
    newest_event: str = Field(description="The latest event's id. Pass it as `after` to receive every later event.")
    workers: list[WorkerStatus]


@probe_router.get("/healthz", name="healthz")
async def get_liveness() -> Alive:
    """Return 200 while the gateway process is running."""
    return Alive()


@probe_router.get("/readyz", name="readyz", responses={503: {"model": Readiness}})
def get_readiness(store: StoreDependency, settings: SettingsDependency, response: Response) -> Readiness:
    """Return 200 while alerts can be raised, even if something is degraded, and 503 otherwise."""
    readiness = check_readiness(store, settings)
    response.status_code = 200 if readiness.ready else 503
    return readiness


@router.get("/status")
def get_status(request: Request, store: StoreDependency, settings: SettingsDependency) -> ServiceStatus:
    return ServiceStatus(
        **dict(check_readiness(store, settings)),
        role=request.state.role,
        version=VERSION,
        review=settings.review,
        now=get_utc_now(),
        newest_event=store.events.get_latest_id(),
        workers=store.workers.list_alive(),
    )


@router.get("/metrics", response_class=PlainTextResponse)
def get_metrics(request: Request) -> Response:
    """Return metrics in the Prometheus text format. The read-only token is sufficient."""
    return Response(generate_latest(request.app.state.registry), media_type=CONTENT_TYPE_PLAIN_0_0_4)
