"""Fills a small tmpfs. It is mounted in a private namespace, which is destroyed when the process exits."""

import itertools
import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from schemas.settings import StorageSettings
from schemas.storage import Store
from tests.support.gateway import Gateway, create_incident
from tests.support.redis import RedisServer

IN_TMPFS = ["unshare", "--map-root-user", "--mount", "sh", "-c", 'mount -t tmpfs -o size=16m tmpfs "$0" && exec "$@"']


def fill_disk(directory):
    tempfile.tempdir = directory  # Redis's append-only file is on the small disk too.
    with RedisServer(durable=True) as redis:
        store = Store(StorageSettings(data_dir=directory, redis_url=redis.url))
        with Gateway(store) as gateway, gateway.create_client() as api, gateway.subscribe_alerts() as socket:
            head = b'--b\r\nContent-Disposition: form-data; name="file"\r\n\r\n'
            form = {"Content-Type": "multipart/form-data; boundary=b"}
            chunked_status = api.post("/streams", content=iter([head, *[bytes(2**20)] * 20]), headers=form).status_code
            uploads = [api.post("/streams", files={"file": bytes(2_500_000)}).status_code for _ in range(6)]
            for number in range(60):
                store.incidents.save_update("opened", create_incident(str(number)), bytes(100_000))
            events = (json.loads(socket.recv(60)) for _ in itertools.count())
            opened = (event["incident"]["has_snapshot"] for event in events if event["type"] == "incident.opened")
            alerts = list(itertools.islice(opened, 60))
            degraded = api.get("/readyz").json()["degraded"]
            free_bytes = shutil.disk_usage(directory).free
            api.delete(f"/streams/{store.streams.list_all()[0].id}")
            retry_status = api.post("/streams", files={"file": bytes(100_000)}).status_code
    return {
        "chunked_status": chunked_status,
        "uploads": uploads,
        "alerts": alerts,
        "degraded": degraded,
        "free_bytes": free_bytes,
        "retry_status": retry_status,
    }


def test_a_filling_disk_stops_uploads_and_evidence_but_not_alerts(tmp_path_factory):
    directory = str(tmp_path_factory.mktemp("disk"))
    if not shutil.which("unshare") or subprocess.run([*IN_TMPFS, directory, "true"], capture_output=True).returncode:
        pytest.skip("a tmpfs cannot be mounted here: it needs Linux with user namespaces")
    command = [*IN_TMPFS, directory, sys.executable, "-m", "tests.integration.service.api.test_full_disk", directory]
    result = json.loads(
        subprocess.run(command, cwd=Path(__file__).parents[4], stdout=subprocess.PIPE, check=True).stdout
    )
    assert result["chunked_status"] == 507 and result["uploads"][:4] == [201] * 4 and result["uploads"][-1] == 507
    assert len(result["alerts"]) == 60 and not result["alerts"][-1]
    assert any("disk is nearly full" in message for message in result["degraded"])
    assert result["free_bytes"] > 3.5 * 2**20 and result["retry_status"] == 201


if __name__ == "__main__":
    print(json.dumps(fill_disk(sys.argv[1])))
