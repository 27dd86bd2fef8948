"""The complete service on one machine: checks its preconditions, then starts and supervises its processes."""

import logging
import os
import socket
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import filelock
from redis import RedisError

from schemas.background import install_stop_handlers
from schemas.errors import InputError
from schemas.settings import GatewaySettings, StorageSettings
from schemas.storage import Store
from schemas.streams import StreamConfig
from service.api.credentials import load_tokens
from service.supervisor import redis_server
from service.supervisor.process_supervisor import ChildProcess, StartupError, Supervisor
from service.supervisor.watch_processes import create_watch_processes
from workers.runtime.heartbeat import get_worker_id_prefix
from workers.video.sources.demo import DEMO_DEFINITIONS, DEMO_NAME, DEMO_URL

log = logging.getLogger(__name__)

POLL_INTERVAL_S = 0.1
EXTERNAL_REDIS_TIMEOUT_S = 10.0
"""The private Redis has no timeout, since it may take long to load its append-only file."""
LOOPBACK_FOR_WILDCARD = {"0.0.0.0": "127.0.0.1", "::": "::1"}


def run_local_deployment(
    watchword_command: list[str], gateway: GatewaySettings, store: Store, watch_worker_count: int, demo: bool
) -> None:
    """Run Redis, the gateway and the workers until a stop signal. Raise `StartupError` or `ShutdownError`."""
    data_dir = store.settings.data_dir
    stop = install_stop_handlers()
    with (
        _lock_data_directory(store.settings),
        TemporaryDirectory(prefix="watchword-") as socket_directory,
        Supervisor(partial(_deregister_worker, store)) as supervisor,
    ):
        host, port = LOOPBACK_FOR_WILDCARD.get(gateway.host, gateway.host), _resolve_port(gateway)
        os.environ["WATCHWORD_PORT"] = str(port)
        token = load_tokens(gateway, data_dir).admin
        socket_path = Path(socket_directory) / "inference.sock"
        inference, workers = create_watch_processes(watchword_command, watch_worker_count, socket_path)
        workers.append(ChildProcess("review worker", [*watchword_command, "worker", "review"]))

        def try_finish_startup() -> bool:
            if ready := _has_workers(store, workers) and _is_listening(host, port):
                _sync_demo_camera(store, demo)
            return ready

        _start_redis(supervisor, store, stop)
        supervisor.add_layer(*inference)
        supervisor.add_layer(ChildProcess("gateway", [*watchword_command, "gateway"]), *workers)
        log.info("Starting, with data in %s. The first start downloads the models.", data_dir)
        if _supervise_until(try_finish_startup, supervisor, stop):
            supervisor.starting = False
            _print_ready_message(host, port, None if gateway.token else token, data_dir)
        _supervise_until(lambda: False, supervisor, stop)
        log.info("Stopping.")


def _supervise_until(condition: Callable[[], bool], supervisor: Supervisor, stop: threading.Event) -> bool:
    """Poll the children until `condition` is true. Return False if `stop` is set first."""
    while not stop.is_set():
        supervisor.poll_and_restart()
        with suppress(RedisError):
            if condition():
                return True
        time.sleep(POLL_INTERVAL_S)
    return False


@contextmanager
def _lock_data_directory(storage: StorageSettings) -> Iterator[None]:
    """Create the directory, and lock it if Redis is private: two servers would corrupt one append-only file."""
    lock = filelock.FileLock(storage.data_dir / "serve.lock", timeout=0)
    try:
        storage.data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not storage.redis_url:
            lock.acquire()
    except filelock.Timeout:
        raise InputError(f"Watchword is running on {storage.data_dir} already: stop it, or use --data-dir") from None
    except OSError as error:
        raise InputError(f"the data directory {storage.data_dir} cannot be used: {error.strerror}") from None
    try:
        yield
    finally:
        lock.release()


def _resolve_port(gateway: GatewaySettings) -> int:
    """Check that the gateway's address can be bound, and return its port. Port 0 resolves to a free one."""
    family = socket.AF_INET6 if ":" in gateway.host else socket.AF_INET
    try:
        with socket.create_server((gateway.host, gateway.port), family=family) as server:
            return int(server.getsockname()[1])
    except OSError as error:
        cause = (error.strerror or "").partition(" (while")[0].lower()
        raise InputError(f"cannot listen on {gateway.host}, port {gateway.port}: {cause}") from None


def _start_redis(supervisor: Supervisor, store: Store, stop: threading.Event) -> None:
    data_dir, deadline = store.settings.data_dir, time.monotonic() + EXTERNAL_REDIS_TIMEOUT_S

    def try_initialize_store() -> bool:
        try:
            store.initialize_format()
        except RedisError as error:
            if store.settings.redis_url and time.monotonic() > deadline:
                raise InputError(f"the Redis at --redis-url cannot be used: {error}") from None
            return False
        return True

    if not store.settings.redis_url:
        supervisor.add_layer(ChildProcess("private Redis", redis_server.prepare_command(data_dir)))
    try:
        _supervise_until(try_initialize_store, supervisor, stop)
    except StartupError:
        print(redis_server.get_log_path(data_dir).read_text(errors="replace"), file=sys.stderr)
        raise


def _has_workers(store: Store, children: list[ChildProcess]) -> bool:
    """Check that watch is ready and review is registered. Tasks need the review worker, but alerts need no VLM."""
    prefixes = tuple(get_worker_id_prefix(child.pid) for child in children)
    workers = [worker for worker in store.workers.list_alive() if worker.id.startswith(prefixes)]
    return len(workers) == len(children) and all(worker.ready for worker in workers if worker.role == "watch")


def _deregister_worker(store: Store, pid: int) -> None:
    """Release a dead worker's streams without waiting for its heartbeat to expire."""
    with suppress(RedisError):
        for worker in store.workers.list_alive():
            if worker.id.startswith(get_worker_id_prefix(pid)):
                store.workers.deregister_worker(worker.id)


def _is_listening(host: str, port: int) -> bool:
    with suppress(OSError), socket.create_connection((host, port), timeout=1):
        return True
    return False


def _sync_demo_camera(store: Store, enabled: bool) -> None:
    """Add the demo camera if `enabled`, and remove it otherwise. Its incidents are kept."""
    existing = [stream for stream in store.streams.list_all() if stream.url == DEMO_URL]
    if not enabled:
        for stream in existing:
            store.remove_stream(stream.id)
    elif not existing:
        config = StreamConfig(kind="camera", name=DEMO_NAME, url=DEMO_URL)
        store.definitions.put(DEMO_DEFINITIONS, config.id)
        store.streams.add(config, DEMO_URL)


def _print_ready_message(host: str, port: int, generated_token: str | None, data_dir: Path) -> None:
    url = f"http://{f'[{host}]' if ':' in host else host}:{port}/"
    if generated_token is None:
        instruction = f"{url} and sign in with WATCHWORD_TOKEN."
    elif sys.stdout.isatty():
        instruction = f"{url}#token={generated_token}"
    else:  # Redirected output is usually logged, where other users can read it.
        instruction = f"{url} and sign in with the token in {data_dir / 'token'}"
    print(f"\nWatchword is ready. Open {instruction}\n", flush=True)
