from queue import SimpleQueue

import pytest

from tests.unit.workers.runtime.support import FakeClock
from workers.runtime.heartbeat import Heartbeat


@pytest.fixture
def clock():
    return FakeClock()


@pytest.fixture
def heartbeat(clock):
    """A heartbeat that collects counters and problems, and is never sent."""
    return Heartbeat(None, "watch", clock)


@pytest.fixture
def inbox():
    return SimpleQueue()
