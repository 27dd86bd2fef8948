import os

import pytest

from schemas.settings import StorageSettings
from schemas.storage import Store
from service.cli.main import THREAD_POOL_ENVIRONMENT
from tests.support.redis import RedisServer

os.environ.update(THREAD_POOL_ENVIRONMENT)  # Before any test imports torch.


def pytest_addoption(parser):
    parser.addoption("--faults", type=int, default=6, help="The number of faults that the chaos test injects.")
    parser.addoption("--chaos-seed", type=int, default=1, help="The random seed of the chaos test.")
    parser.addoption("--update-snapshots", action="store_true", help="Rewrite snapshots with the actual output.")


@pytest.fixture(autouse=True, scope="session")
def clean_environment(tmp_path_factory):
    """Isolate tests from the developer's WATCHWORD_* variables, data directory and cache."""
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("WATCHWORD_")]:
            patch.delenv(name)
        patch.setenv("WATCHWORD_DATA_DIR", str(tmp_path_factory.mktemp("data")))
        patch.setenv("WATCHWORD_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def redis_server():
    with RedisServer() as server:
        yield server


@pytest.fixture
def redis_url(redis_server):
    """The URL of an empty Redis."""
    with redis_server.create_client() as client:
        client.flushall()
    return redis_server.url


@pytest.fixture
def storage(redis_url, tmp_path):
    return StorageSettings(data_dir=tmp_path / "data", redis_url=redis_url)


@pytest.fixture
def store(storage):
    return Store(storage)


@pytest.fixture
def assert_matches_snapshot(request):
    """Compare text with a file in the test module's `snapshots` directory. `--update-snapshots` rewrites the file."""

    def compare_text(name, actual):
        path = request.path.parent / "snapshots" / name
        if request.config.getoption("--update-snapshots"):
            path.write_text(actual)
        assert actual == path.read_text()

    return compare_text
