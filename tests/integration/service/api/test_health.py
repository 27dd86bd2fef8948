import json
import subprocess
import sys

import pytest
from prometheus_client.parser import text_string_to_metric_families

from schemas.errors import InputError
from schemas.settings import StorageSettings
from schemas.storage import Store, get_private_socket_path, keys
from schemas.storage.worker_registry import WorkerStatus
from schemas.streams import StreamStatus
from tests.support.gateway import Gateway, create_incident
from tests.support.redis import RedisServer
from tests.support.waiting import wait_until


def test_readyz_reports_what_is_degraded(api, store, camera):
    response = api.get("/readyz")
    assert response.status_code == 503 and "No watch worker is running" in response.json()["degraded"][0]
    store.workers.send_heartbeat(WorkerStatus(id="w", role="watch", ready=True))
    store.workers.send_heartbeat(WorkerStatus(id="r", role="review", problems=["The VLM does not answer."]))
    store.streams.set_status(store.streams.get(camera), StreamStatus(state="offline"), None)
    response = api.get("/readyz")
    assert response.status_code == 200
    assert response.json()["degraded"] == [
        "No review worker is ready, so incidents stay suspected, with no review.",
        "The VLM does not answer.",
        "1 camera is offline.",
    ]
    store.workers.send_heartbeat(WorkerStatus(id="r", role="review", ready=True))
    api.patch(f"/streams/{camera}", json={"paused": True})
    assert api.get("/readyz").json() == {"ready": True, "degraded": []}


def test_metrics_cover_workers_streams_and_requests(api, store, camera):
    store.workers.send_heartbeat(
        WorkerStatus(id="w", role="watch", counters={"samples_total": 7}, gauges={"lag_seconds": 0.2})
    )
    store.incidents.save_update("opened", create_incident())
    api.get(f"/streams/{camera}")
    families = text_string_to_metric_families(api.get("/metrics").text)
    values = {(s.name, *sorted(s.labels.values())): s.value for family in families for s in family.samples}
    assert values["watchword_samples_total", "w", "watch"] == 7
    assert values["watchword_lag_seconds", "w", "watch"] == 0.2
    assert values["watchword_streams", "queued"] == values["watchword_incidents_opened_total",] == 1
    assert values["watchword_camera_up", camera] == 0
    assert values["watchword_request_seconds_count", "/streams/{stream_id}", "200"] >= 1


def test_a_gateway_survives_a_restart_of_redis(tmp_path):
    with RedisServer(durable=True) as redis:
        store = Store(StorageSettings(data_dir=tmp_path, redis_url=redis.url))
        with Gateway(store) as gateway, gateway.create_client() as api, gateway.subscribe_alerts() as socket:
            api.put("/definitions", json={"abnormal": ["fire"]})
            assert json.loads(socket.recv(60))["type"] == "definitions.changed"
            redis.kill()
            assert [api.get(path).status_code for path in ("/healthz", "/readyz", "/streams")] == [200, 503, 503]
            assert "Redis" in api.get("/readyz").json()["degraded"][0]
            redis.start()
            assert wait_until(lambda: api.get("/definitions").json().get("abnormal")) == ["fire"]
            store.incidents.save_update("opened", create_incident())
            assert json.loads(socket.recv(60))["type"] == "incident.opened"


def test_data_of_another_format_is_rejected(store):
    store.redis.set(keys.FORMAT, 99)
    with pytest.raises(InputError, match="format 99"):
        store.initialize_format()


def test_a_long_data_directory_path_still_gets_a_socket(tmp_path):
    first, second = (get_private_socket_path(tmp_path / ("x" * 120) / name) for name in "ab")
    assert len(str(first)) < 104 and first != second and first.parent.stat().st_mode & 0o077 == 0


def test_the_gateway_imports_no_model_or_decoder():
    code = "import sys, service.api.server; print(sorted({'torch', 'av', 'cv2', 'workers'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout == "[]\n"
