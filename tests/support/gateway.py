"""A real gateway in a thread, and a scripted worker that processes its tasks."""

import socket
import threading
from contextlib import contextmanager
from typing import get_args

import httpx
import uvicorn
from websockets.sync.client import connect

from schemas.incidents import Incident
from schemas.settings import GatewaySettings
from schemas.storage.worker_registry import WorkerStatus
from schemas.task_runner import run_next_task
from schemas.tasks import TaskQueueName
from service.api.app import create_app
from service.api.server import UVICORN_OPTIONS
from tests.support.waiting import wait_until

TOKEN = "full-token-for-tests"
READ_TOKEN = "read-token-for-tests"


def build_bearer_header(token):
    return {"Authorization": f"Bearer {token}"}


class Gateway:
    """Runs the application without the notification dispatcher or retention."""

    def __init__(self, store, **settings):
        self.app = create_app(GatewaySettings(token=TOKEN, read_token=READ_TOKEN, **settings), store)
        self._socket = socket.create_server(("127.0.0.1", 0))
        self.port = self._socket.getsockname()[1]
        self.url = f"http://127.0.0.1:{self.port}"
        config = uvicorn.Config(self.app, **UVICORN_OPTIONS)
        self._server = uvicorn.Server(config)
        self._thread = threading.Thread(target=self._server.run, args=([self._socket],), daemon=True)

    def create_client(self, token=TOKEN):
        headers = build_bearer_header(token) if token else {}
        return httpx.Client(base_url=self.url, headers=headers, timeout=60, trust_env=False, verify=False)

    def subscribe_alerts(self, query="", headers=None, **options):
        headers = build_bearer_header(TOKEN) if headers is None else headers
        return connect(f"ws://127.0.0.1:{self.port}/alerts?{query}", additional_headers=headers, proxy=None, **options)

    def __enter__(self):
        self._thread.start()
        wait_until(lambda: self._server.started, description="the gateway to start")
        return self

    def __exit__(self, *_):
        self._server.should_exit = True
        self._thread.join()


@contextmanager
def run_scripted_worker(store, handle_task):
    """Act as both a watch and a review worker. `handle_task(request)` returns each task's result."""
    stop = threading.Event()

    def send_heartbeats():
        for role in ("watch", "review"):
            store.workers.send_heartbeat(WorkerStatus(id=role, role=role, ready=True))

    def process_tasks(queue):
        while not stop.is_set():
            send_heartbeats()
            run_next_task(store.tasks, queue, lambda request, progress: handle_task(request), block_s=0.1)

    send_heartbeats()
    threads = [threading.Thread(target=process_tasks, args=(queue,), daemon=True) for queue in get_args(TaskQueueName)]
    for thread in threads:
        thread.start()
    try:
        yield
    finally:
        stop.set()
        for thread in threads:
            thread.join()


def create_incident(id="one", **fields):
    defaults = {"stream_id": "door", "label": "fall", "score": 0.8, "explanation": "a person lying on the floor"}
    return Incident(id=id, **{"start_s": 1, "alert_s": 2, "peak_s": 3, "definitions_version": 1} | defaults | fields)
