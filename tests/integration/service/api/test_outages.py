"""The cause that the gateway reports when Redis fails."""

import pytest
from redis import ResponseError

from schemas.settings import StorageSettings
from schemas.storage import Store
from service.api import outages
from tests.support.gateway import Gateway
from tests.support.redis import RedisServer


def test_readyz_and_errors_name_a_full_disk_only_if_it_is_full(tmp_path, monkeypatch):
    with RedisServer() as redis:
        store = Store(StorageSettings(data_dir=tmp_path, redis_url=redis.url))
        with Gateway(store) as gateway, gateway.create_client() as api:
            redis.kill()
            for expected_cause in ("Redis cannot be reached", "The disk is full"):
                assert api.get("/readyz").json()["degraded"][0].startswith(expected_cause)
                assert api.get("/status").json()["detail"].startswith(expected_cause)
                monkeypatch.setattr(outages, "is_disk_full", lambda directory: True)


@pytest.mark.parametrize(
    ("reply", "expected_cause"),
    [
        ("MISCONF Errors writing to the AOF file: No space left on device", outages.FULL_DISK_CAUSE),
        ("NOREPLICAS Not enough good replicas to write.", "Redis rejects writes"),
    ],
)
def test_error_reply_of_an_external_redis_is_not_reported_as_unreachable(store, reply, expected_cause):
    assert outages.describe_redis_error(store, ResponseError(reply)) == expected_cause
