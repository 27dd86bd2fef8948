import socket

import pytest

from schemas.settings import StorageSettings
from schemas.storage import Store
from tests.support.gateway import Gateway
from tests.support.redis import RedisServer


@pytest.fixture(autouse=True)
def dns_records(monkeypatch):
    """Replace DNS with a table: a host name resolves only if a test adds it."""
    records, real_getaddrinfo = {"localhost": "127.0.0.1"}, socket.getaddrinfo

    def resolve_host(host, port, family=0, type=0, proto=0, flags=0):
        return real_getaddrinfo(records.get(host, host), port, family, type, proto, flags | socket.AI_NUMERICHOST)

    monkeypatch.setattr(socket, "getaddrinfo", resolve_host)
    return records


@pytest.fixture(autouse=True)
def long_snapshot_timeout(monkeypatch):
    """Ensure that a snapshot is stored before its alert is published, even under load."""
    monkeypatch.setattr("schemas.storage.incidents.SNAPSHOT_WAIT_S", 60)


@pytest.fixture(scope="session")
def shared_gateway(tmp_path_factory):
    """One gateway serves most tests, on a Redis that nothing else uses."""
    with RedisServer() as redis:
        store = Store(StorageSettings(data_dir=tmp_path_factory.mktemp("gateway"), redis_url=redis.url))
        with Gateway(store) as gateway:
            yield gateway


@pytest.fixture
def store(shared_gateway):
    store = shared_gateway.app.state.store
    store.redis.flushall()
    store.media.delete_path("")
    return store


@pytest.fixture
def gateway(shared_gateway, store):
    return shared_gateway


@pytest.fixture
def api(gateway):
    with gateway.create_client() as client:
        yield client


@pytest.fixture
def camera(api):
    return api.post("/streams", json={"url": "rtsp://127.0.0.1:9/door", "name": "Front door"}).json()["id"]
