"""The gateway's FastAPI application. It is stateless, so any number of instances can run."""

from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AbstractContextManager, ExitStack, asynccontextmanager
from pathlib import Path
from typing import Any

from fastapi import FastAPI, Security
from fastapi.responses import FileResponse
from fastapi.security import HTTPBearer
from fastapi.staticfiles import StaticFiles
from fastapi_offline import FastAPIOffline

from schemas.settings import GatewaySettings
from schemas.storage import Store
from service.api.credentials import SessionStore, load_tokens
from service.api.error_handlers import Problem, add_error_handlers
from service.api.event_broadcaster import EventBroadcaster
from service.api.metrics import RequestMetricsMiddleware, create_registry
from service.api.middleware.auth import AuthMiddleware
from service.api.middleware.empty_query import EmptyQueryMiddleware
from service.api.middleware.security_headers import SecurityHeadersMiddleware
from service.api.routes import (
    alerts,
    api_docs,
    camera_import,
    channels,
    definitions,
    evidence,
    graphs,
    incidents,
    marks,
    profiles,
    scores,
    sessions,
    status,
    streams,
)

CONSOLE_DIRECTORY = Path(__file__).parents[1] / "console"
ROUTE_MODULES = (
    camera_import,
    streams,
    scores,
    definitions,
    graphs,
    profiles,
    incidents,
    marks,
    evidence,
    channels,
    sessions,
    status,
)
ERROR_RESPONSES: dict[int | str, dict[str, Any]] = {
    "4XX": {"model": Problem, "description": "The request was rejected. `detail` gives the cause."},
    "5XX": {"model": Problem, "description": "Redis, a worker or disk space is unavailable. `detail` says which."},
}

type BackgroundTask = Callable[[], AbstractContextManager[object]]


def create_app(settings: GatewaySettings, store: Store, background_tasks: Sequence[BackgroundTask] = ()) -> FastAPI:
    """Create the application. Each background task's context is entered at startup and exited at shutdown."""
    broadcaster = EventBroadcaster(store.events)

    @asynccontextmanager
    async def run_background_tasks(_: FastAPI) -> AsyncIterator[None]:
        with ExitStack() as stack:
            for start_task in (broadcaster.run_reader, *background_tasks):
                stack.enter_context(start_task())
            yield

    app = FastAPIOffline(
        title="Watchword",
        summary="Real-time video anomaly detection, from what you say in plain words.",
        description="Live events are on the WebSocket `/alerts`, which takes `after`, `stream`, `label`, `min_score`.",
        version=status.VERSION,
        lifespan=run_background_tasks,
        docs_url=None,
        redoc_url=None,
        static_url=f"/{api_docs.STATIC_PATH}",
        servers=[{"url": "."}],  # Relative to openapi.json, so it includes a proxy's path prefix.
        redirect_slashes=False,
        generate_unique_id_function=lambda route: route.name,  # So a route's name is public: it is the operation id.
    )
    app.state.store = store
    app.state.settings = settings
    app.state.broadcaster = broadcaster
    app.state.sessions = SessionStore(store.redis, load_tokens(settings, store.settings.data_dir))
    app.state.registry = create_registry(store, broadcaster)
    _add_routes(app)
    add_error_handlers(app)
    app.add_middleware(EmptyQueryMiddleware)
    app.add_middleware(AuthMiddleware, settings=settings, sessions=app.state.sessions, link_signer=store.links)
    app.add_middleware(SecurityHeadersMiddleware)
    app.add_middleware(RequestMetricsMiddleware, registry=app.state.registry)
    return app


def _add_routes(app: FastAPI) -> None:
    # This only documents the token in OpenAPI. AuthMiddleware enforces it.
    bearer = Security(HTTPBearer(scheme_name="token", auto_error=False))
    for module in ROUTE_MODULES:
        app.include_router(module.router, dependencies=[bearer], responses=ERROR_RESPONSES)
    app.include_router(status.probe_router)
    app.include_router(alerts.router)
    app.include_router(api_docs.router)
    app.mount("/console", StaticFiles(directory=CONSOLE_DIRECTORY))

    @app.get("/", include_in_schema=False)
    async def get_console_page() -> FileResponse:
        return FileResponse(CONSOLE_DIRECTORY / "index.html")
