"""The real service, as real processes on loopback, with scripted models unless `real_models` is set.

with Service(tmp_path) as service:                      # `watchword serve`, ready when the block starts
    service.set_definitions(abnormal=["a red screen"], normal=["a grey screen"])
    with service.subscribe_alerts() as alerts:
        stream_id = service.upload_video(path)          # or service.add_camera(url)
        alerts.wait_for_event("incident.opened", stream_id)
    service.api.get("/incidents")                       # an httpx client with the token

`Cluster` has the same interface, but starts each process separately, with an external Redis.
"""

import json
import os
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path

import httpx
import psutil
from websockets.exceptions import WebSocketException
from websockets.sync.client import connect

from schemas.settings import StorageSettings
from schemas.storage import Store
from service.components import ComponentFactory
from tests.support.redis import RedisServer, find_free_port
from tests.support.scripted import SCRIPTED_COMMAND
from tests.support.waiting import wait_until

ROOT = Path(__file__).parents[2]
TOKEN, READ_TOKEN = "test-admin-token", "test-reader-token"
RED, GREY = "a red screen", "a grey screen"


class Service:
    """`arguments` go to `serve`. Each keyword becomes a WATCHWORD_* variable; None leaves it unset."""

    def __init__(self, directory, *arguments, real_models=False, launcher=(), **variables):
        self.directory = Path(directory)
        self.data_dir = self.directory / "data"
        self.port = find_free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.token = TOKEN
        self.api = httpx.Client(
            base_url=self.url, headers={"Authorization": f"Bearer {TOKEN}"}, timeout=120, trust_env=False
        )
        self.processes = []
        self._arguments = arguments
        self._command = [*launcher, *(ComponentFactory().get_command() if real_models else SCRIPTED_COMMAND)]
        (self.directory / "faults").mkdir(parents=True, exist_ok=True)
        self.variables = {
            "data_dir": self.data_dir,
            "cache_dir": self.directory / "cache",
            "port": self.port,
            "token": TOKEN,
            "read_token": READ_TOKEN,
            **({} if real_models else {"review_nice": 0, "capacity": 10}),
            **variables,
        }

    def __enter__(self):
        try:
            self.start()
        except BaseException:
            self.__exit__(*sys.exc_info())
            raise
        return self

    def __exit__(self, error_type, *_):
        self.stop()
        self.api.close()
        if error_type:
            print(self.log)

    def start(self):
        start_count = self.log.count("Watchword is ready")
        self.process = self.spawn_process("serve", *self._arguments)
        wait_until(
            lambda: self.log.count("Watchword is ready") > start_count or self.process.poll() is not None, 280, "serve"
        )
        assert self.process.poll() is None, self.log

    def stop(self):
        for process in self.processes:
            process.terminate()
            process.send_signal(signal.SIGCONT)
        for process in self.processes:
            try:
                process.wait(30)
            except subprocess.TimeoutExpired:
                process.kill()

    def spawn_process(self, *arguments, **variables):
        variables = self.variables | variables
        overrides = {f"WATCHWORD_{name.upper()}": str(value) for name, value in variables.items() if value is not None}
        environment = {name: value for name, value in os.environ.items() if not name.startswith("WATCHWORD_")}
        environment |= overrides | {"PYTHONPATH": str(ROOT), "TEST_FAULTS": str(self.directory / "faults")}
        with (self.directory / "log").open("ab") as log:
            process = subprocess.Popen(
                [*self._command, *arguments], env=environment, stdout=log, stderr=log, cwd=self.directory
            )
        self.processes.append(process)
        return process

    @property
    def log(self):
        return (self.directory / "log").read_text() if (self.directory / "log").exists() else ""

    @property
    def store(self):
        return Store(StorageSettings(data_dir=self.data_dir, redis_url=self.variables.get("redis_url")))

    def get_descendants(self):
        """Return the running processes that were spawned, and their descendants."""
        parents = [psutil.Process(process.pid) for process in self.processes if process.poll() is None]
        processes = list(parents)
        for parent in parents:
            with suppress(psutil.NoSuchProcess):
                processes += parent.children(recursive=True)
        return processes

    def find_processes(self, word):
        """Return the processes with `word` on their command line: "redis-server", "gateway", "watch" or "review"."""
        processes = []
        for process in self.get_descendants():
            with suppress(psutil.Error):
                words = [Path(part).name for part in " ".join(process.cmdline()).split()]
                processes += [process] if word in words and "serve" not in words else []
        return processes

    def find_process(self, word):
        return next(iter(self.find_processes(word)), None)

    def set_fault(self, model, fault):
        """See tests/support/scripted.py. A `fault` of None clears it."""
        (self.directory / "faults" / "next").write_text(fault or "")
        (self.directory / "faults" / "next").replace(self.directory / "faults" / model)

    def get(self, path, **params):
        return self.api.get(path, params=params).raise_for_status().json()

    def set_definitions(self, abnormal=(RED,), normal=(GREY,), stream=None):
        path = f"/streams/{stream}/definitions" if stream else "/definitions"
        return self.api.put(path, json={"abnormal": list(abnormal), "normal": list(normal)}).raise_for_status().json()

    def add_camera(self, url, **fields):
        return self.api.post("/streams", json={"url": url, **fields}).raise_for_status().json()["id"]

    def upload_video(self, path):
        with Path(path).open("rb") as file:
            return self.api.post("/streams", files={"file": file}).raise_for_status().json()["id"]

    def get_scores(self, stream, **params):
        return self.get(f"/streams/{stream}/scores", **params)["scores"]

    def get_incidents(self, stream=None):
        """Return the incidents of all pages, sorted by start time."""
        incidents = []
        params = {"stream": stream} if stream else {}
        while True:
            page = self.get("/incidents", **params)
            incidents += page["incidents"]
            if not page["next"]:
                return sorted(incidents, key=lambda incident: incident["start_s"])
            params["cursor"] = page["next"]

    def get_degraded_text(self):
        return " ".join(self.api.get("/readyz").json()["degraded"])

    def wait_for_state(self, stream, *states, timeout_s=90):
        def get_stream_in_state():
            reply = self.get(f"/streams/{stream}")
            return reply if reply["state"] in states else None

        return wait_until(
            get_stream_in_state, timeout_s, f"the state {' or '.join(states)}", ignored_errors=httpx.HTTPError
        )

    def subscribe_alerts(self, after=None):
        return AlertSubscriber(self, after or self.store.events.get_latest_id())


class Cluster(Service):
    """A gateway, `watch` and `review` workers, and a durable Redis. No supervisor restarts a process that exits."""

    def __init__(self, directory, watch=1, review=1, **variables):
        self.redis = RedisServer(durable=True)
        super().__init__(directory, redis_url=self.redis.url, **variables)
        self._worker_counts = {"watch": watch, "review": review}

    def start(self):
        self.redis.start()
        self.gateways = [self.spawn_process("gateway")]
        self.watchers = [self.spawn_process("worker", "watch") for _ in range(self._worker_counts["watch"])]
        self.reviewers = [self.spawn_process("worker", "review") for _ in range(self._worker_counts["review"])]
        registry = self.store.workers
        expected_count = sum(self._worker_counts.values())
        wait_until(lambda: sum(worker.ready for worker in registry.list_alive()) == expected_count, 120, "the workers")
        wait_until(lambda: self.api.get("/healthz"), 120, "the gateway", ignored_errors=httpx.HTTPError)

    def stop(self):
        super().stop()
        self.redis.__exit__()

    def get_owned_streams(self, process):
        return {
            stream for stream, worker in self.store.leases.get_live_owners().items() if f"-{process.pid}-" in worker
        }


class AlertSubscriber:
    """A subscriber to /alerts that reconnects with `after`. `events` lists every event received."""

    def __init__(self, service, after):
        self.events = []
        self._service = service
        self._after = after
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._receive_events, daemon=True)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._stop.set()
        self._thread.join()

    def find_events(self, type, stream_id=None, **incident):
        return [
            event
            for event in list(self.events)
            if event["type"] == type
            and stream_id in (None, event.get("stream_id"))
            and all(event["incident"][name] == value for name, value in incident.items())
        ]

    def wait_for_event(self, type, stream_id=None, count=1, timeout_s=90, **incident):
        """Wait for the `count`th matching event, and return it."""
        return wait_until(
            lambda: self.find_events(type, stream_id, **incident)[count - 1 :], timeout_s, f"{type} {incident}"
        )[0]

    def _receive_events(self):
        while not self._stop.is_set():
            url = f"ws://127.0.0.1:{self._service.port}/alerts?after={self._after}"
            headers = {"Authorization": f"Bearer {self._service.token}"}
            with (
                suppress(OSError, WebSocketException),
                connect(url, additional_headers=headers, proxy=None) as socket,
            ):
                while not self._stop.is_set():
                    with suppress(TimeoutError):
                        self.events.append(json.loads(socket.recv(0.1)))
                        self._after = self.events[-1]["id"]
            self._stop.wait(0.2)
