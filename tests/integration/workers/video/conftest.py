import time
from collections import defaultdict
from queue import SimpleQueue
from threading import Thread

import pytest

from workers.types import SamplingConfig
from workers.video.pool.commands import CloseStream
from workers.video.pool.decoder_pool import DecoderPool
from workers.video.pool.messages import CameraSource
from workers.video.sources.camera_reader import CameraReader


class PoolConsumer:
    """Polls a pool, and records each stream's messages."""

    def __init__(self, pool):
        self.pool = pool
        self.messages = defaultdict(list)

    def wait_for_message(self, key, message_type, timeout_s=60):
        """Poll until stream `key` sends a `message_type`, and return the last one in that batch."""
        deadline, matches = time.monotonic() + timeout_s, []
        while not matches:
            assert time.monotonic() < deadline, f"no {message_type.__name__} from {key}: {self.messages[key][-3:]}"
            for source_key, message in self.pool.poll(0.2):
                self.messages[source_key].append(message)
                if source_key == key and isinstance(message, message_type):
                    matches.append(message)
        return matches[-1]

    def get_messages(self, key, message_type):
        return [message for message in self.messages[key] if isinstance(message, message_type)]


@pytest.fixture
def consumer():
    with DecoderPool(max_processes=1) as pool:
        yield PoolConsumer(pool)


@pytest.fixture
def start_reader():
    """Run a `CameraReader` in this process, so that tests can patch its timeouts."""
    messages, readers = SimpleQueue(), []

    def wait_for_message(message_type):
        while not isinstance(message := messages.get(timeout=30), message_type):
            pass
        return message

    def open_url(url):
        readers.append(CameraReader(CameraSource(url, time.time()), SamplingConfig(32), messages.put))
        for target in readers[-1].get_thread_targets():
            Thread(target=target, daemon=True).start()
        return wait_for_message

    yield open_url
    for reader in readers:
        reader.handle_command(CloseStream())
