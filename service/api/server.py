"""Runs one gateway process."""

import itertools
import logging
import sys
from functools import partial
from typing import Any

import uvicorn

from schemas.background import retry_until_available
from schemas.settings import GatewaySettings, StorageSettings
from schemas.storage import Store
from service.api.app import create_app
from service.api.credentials import load_tokens
from service.api.websocket_protocol import WriteTimeoutProtocol
from service.notifications import NotificationDispatcher
from service.retention import run_retention
from service.storage_setup import initialize_storage

log = logging.getLogger(__name__)

UVICORN_OPTIONS: dict[str, Any] = {
    "log_config": None,
    "log_level": "warning",
    "access_log": False,  # It would record signed links.
    "server_header": False,
    "ws": WriteTimeoutProtocol,
    "ws_max_size": 4096,
    "ws_per_message_deflate": False,  # Each subscriber would need its own compressor.
    "timeout_graceful_shutdown": 2,
}


def run_gateway(settings: GatewaySettings, storage: StorageSettings) -> None:
    store = Store(storage)
    token = load_tokens(settings, storage.data_dir).admin
    attempts = itertools.count()

    def log_outage() -> None:
        if next(attempts) % 40 == 4:  # After 2 s, then every 20 s: Redis often starts just after the gateway.
            log.warning("Waiting for Redis (%s).", type(sys.exception()).__name__)

    retry_until_available(partial(initialize_storage, store, settings.timezone), log_outage)
    retry_until_available(partial(store.links.bind_to_token, store.cipher.compute_fingerprint(token)), log_outage)
    run_dispatcher = partial(NotificationDispatcher, store, settings.public_url)
    uvicorn.run(
        create_app(settings, store, [partial(run_retention, store), run_dispatcher]),
        host=settings.host,
        port=settings.port,
        **UVICORN_OPTIONS,
    )
