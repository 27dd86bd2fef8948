"""The media store on a real S3-compatible server, on loopback."""

import os
import random
import shutil
import subprocess
import time

import httpx
import pytest

from schemas.settings import StorageSettings
from schemas.storage import Store
from schemas.storage.streams import get_upload_file_name
from service.retention import DAY_S, sweep_storage
from tests.support.gateway import Gateway, create_incident
from tests.support.redis import find_free_port
from tests.support.waiting import wait_until

KEY = "watchword"
SECRET = "only-for-tests"


@pytest.fixture
def minio(tmp_path, monkeypatch):
    s3fs = pytest.importorskip("s3fs", reason="it needs the extra watchword[s3]")
    if not shutil.which("minio"):
        pytest.skip("it needs minio on the PATH: conda-forge's minio-server")
    address = f"127.0.0.1:{find_free_port()}"
    variables = {"ACCESS_KEY_ID": KEY, "SECRET_ACCESS_KEY": SECRET, "ENDPOINT_URL": f"http://{address}"}
    for name, value in (variables | {"EC2_METADATA_DISABLED": "true", "MAX_ATTEMPTS": "1"}).items():
        monkeypatch.setenv(f"AWS_{name}", value)
    environment = {"MINIO_ROOT_USER": KEY, "MINIO_ROOT_PASSWORD": SECRET, "MINIO_UPDATE": "off", "MINIO_BROWSER": "off"}
    environment |= {"HOME": str(tmp_path), "PATH": os.environ["PATH"]}
    command = ["minio", "server", "--quiet", "--address", address, tmp_path / "minio"]
    with subprocess.Popen(command, env=environment) as server:
        try:
            health_url = f"http://{address}/minio/health/cluster"
            wait_until(lambda: httpx.get(health_url, trust_env=False).is_success, ignored_errors=httpx.HTTPError)
            s3fs.S3FileSystem(skip_instance_cache=True).mkdir("cameras")
            yield server
        finally:
            server.kill()


def test_hosts_share_media_through_a_bucket(minio, redis_url, tmp_path):
    shared = {"redis_url": redis_url, "media_url": "s3://cameras/site", "encryption_key": "0123456789abcdef" * 4}
    gateway_store, worker_store = (
        Store(StorageSettings(data_dir=tmp_path / host, **shared)) for host in ("gateway", "worker")
    )
    video = random.Random(0).randbytes(20_000_000)
    with Gateway(gateway_store) as gateway, gateway.create_client() as api:
        stream = api.post("/streams", files={"file": video}).json()["id"]
        with worker_store.media.open_local_copy(get_upload_file_name(stream)) as path:
            assert path.read_bytes() == video
        worker_store.incidents.save_update("closed", create_incident(stream_id=stream, end_s=5), b"jpeg")
        worker_store.incidents.attach_evidence("one", "clip", b"0123456789")
        worker_store.history.write_observations("camera", 0, b"vectors")
        assert api.get("/incidents/one/snapshot").content == b"jpeg"
        assert api.get("/incidents/one/clip", headers={"Range": "bytes=2-4"}).content == b"234"
        assert api.get(f"/streams/{stream}/scores").json()["scores"] == []
        assert list(gateway_store.history.read_observation_files("camera")) == [b"vectors"]

        sweep_storage(gateway_store, time.time() + 31 * DAY_S)
        assert gateway_store.media.fs.find("cameras") == [f"cameras/site/uploads/{stream}"]
        assert api.delete(f"/streams/{stream}").status_code == 204
        assert not gateway_store.media.fs.find("cameras")
        assert not [
            path for host in (gateway_store, worker_store) for path in host.media.directory.rglob("*") if path.is_file()
        ]

        minio.kill()
        assert worker_store.incidents.save_update("opened", create_incident("two"), b"jpeg")
        response = api.post("/streams", files={"file": b"video"})
        assert response.status_code == 503 and "media store" in response.text
        assert "media store" in api.get("/readyz").text
