"""A real Redis for tests."""

import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import redis

from tests.support.waiting import wait_until


def find_free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class RedisServer:
    """Listens on a Unix socket. A `durable` one keeps its data across `kill()` and `start()`."""

    def __init__(self, durable=False):
        # pytest's temporary paths are too long for a Unix socket.
        self._directory = Path(tempfile.mkdtemp(prefix="watchword-test-"))
        self._durable = durable
        self.url = f"unix://{self._directory}/redis.sock"
        self.process = None

    def create_client(self):
        return redis.Redis.from_url(self.url)

    def start(self):
        executable = shutil.which("redis-server") or shutil.which("valkey-server")
        assert executable, "the tests need redis-server or valkey-server: ./run test installs one"
        command = [executable, "--port", "0", "--unixsocket", f"{self._directory}/redis.sock", "--save", ""]
        if self._durable:
            command += ["--appendonly", "yes", "--appendfsync", "always"]
        self.process = subprocess.Popen(command, cwd=self._directory, stdout=subprocess.DEVNULL)
        with self.create_client() as client:
            wait_until(client.ping, ignored_errors=redis.ConnectionError)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()
        shutil.rmtree(self._directory)
