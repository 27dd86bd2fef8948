"""Runs `watchword serve` in a temporary directory, and controls it through its public API."""

import os
import secrets
import socket
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import httpx
from websockets import ConnectionClosed
from websockets.sync.client import connect

from schemas.errors import InputError
from schemas.events import Event
from schemas.settings import DetectionSettings, ModelSettings, WorkerSettings
from schemas.storage.worker_registry import WorkerStatus
from schemas.streams import AddedStream, Stream
from service.supervisor.process_supervisor import SHUTDOWN_TIMEOUT_S, ChildProcess

READY_TIMEOUT_S = 1800
"""Long enough for the first download of the models."""
# Other settings, such as the URL of a production Redis, must not reach a service that is filled with test cameras.
INHERITED_FIELDS = [*cls.model_fields for cls in (ModelSettings, DetectionSettings, WorkerSettings)]


class ServiceProcess:
    def __init__(self, command: Sequence[str], data_dir: Path, options: Mapping[str, object]) -> None:
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self._port = probe.getsockname()[1]
        token = secrets.token_urlsafe()
        options = {**options, "data_dir": data_dir, "host": "127.0.0.1", "port": self._port, "token": token}
        inherited = {f"WATCHWORD_{name.upper()}" for name in INHERITED_FIELDS}
        environment = {key: value for key, value in os.environ.items() if key in inherited or "WATCHWORD_" not in key}
        environment |= {f"WATCHWORD_{key.upper()}": str(value) for key, value in options.items() if value is not None}
        self.data_dir = data_dir
        self.messages: list[tuple[float, Event]] = []
        """Each event from the WebSocket, with the `time.time()` of its arrival."""
        self._log_path = data_dir / "serve.log"
        redirect_to_log = ["/bin/sh", "-c", 'exec "$@" >"$0" 2>&1', str(self._log_path)]
        self._child = ChildProcess("service", [*redirect_to_log, *command, "serve"], environment)
        self._headers = {"Authorization": f"Bearer {token}"}
        self._client = httpx.Client(
            base_url=f"http://127.0.0.1:{self._port}", headers=self._headers, timeout=120, trust_env=False
        )

    def call_api(self, method: str, path: str, **kwargs: Any) -> Any:
        try:
            response = self._client.request(method, path, **kwargs)
        except httpx.TransportError:
            raise self._create_error("stopped responding") from None
        if response.is_error:
            raise InputError(f"the service rejected {method} {path}: {response.text[:300]}")
        return response.json() if response.content else None

    def add_stream(self, url: str) -> Stream:
        return AddedStream.model_validate(self.call_api("POST", "/streams", json={"url": url}))

    def list_streams(self) -> list[Stream]:
        return [Stream.model_validate(stream) for stream in self.call_api("GET", "/streams")["streams"]]

    def list_workers(self) -> list[WorkerStatus]:
        return [WorkerStatus.model_validate(worker) for worker in self.call_api("GET", "/status")["workers"]]

    def wait_until(self, condition: Callable[[], object], timeout_s: float, interval_s: float = 0.5) -> bool:
        deadline = time.monotonic() + timeout_s
        while not condition():
            if self._child.poll_and_restart() is not None:
                raise self._create_error("exited")
            if time.monotonic() > deadline:
                return False
            time.sleep(interval_s)
        return True

    def start(self) -> None:
        self._child.poll_and_restart()
        if not self.wait_until(self._is_ready, READY_TIMEOUT_S, interval_s=0.2):
            raise self._create_error("did not become ready")
        threading.Thread(target=self._receive_messages, name="alerts", daemon=True).start()

    def stop(self) -> None:
        self._client.close()
        self._child.request_shutdown()
        self._child.wait_and_kill(time.monotonic() + 3 * SHUTDOWN_TIMEOUT_S)

    def _is_ready(self) -> bool:
        with suppress(httpx.TransportError):
            return self._client.get("/readyz").is_success
        return False

    def _receive_messages(self) -> None:
        url = f"ws://127.0.0.1:{self._port}/alerts"
        with suppress(ConnectionClosed), connect(url, additional_headers=self._headers, proxy=None) as websocket:
            for message in websocket:
                self.messages.append((time.time(), Event.model_validate_json(message)))

    def _create_error(self, failure: str) -> InputError:
        lines = self._log_path.read_text(errors="replace").strip().splitlines()
        return InputError(f"the service {failure}. Its log ends with: {' | '.join(lines[-3:])}")


@contextmanager
def run_service(watchword_command: Sequence[str], options: Mapping[str, object]) -> Iterator[ServiceProcess]:
    with tempfile.TemporaryDirectory(prefix="watchword-bench-") as directory:
        service = ServiceProcess(watchword_command, Path(directory), options)
        try:
            service.start()
            yield service
        finally:
            service.stop()
