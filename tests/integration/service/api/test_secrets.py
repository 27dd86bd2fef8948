import logging
import re

from schemas.storage import keys
from schemas.streams import StreamStatus
from schemas.tasks import ProbeResult
from tests.support.gateway import create_incident, run_scripted_worker

CANARY = "Xyzzy42"
CAMERAS = [
    {"url": "rtsp://127.0.0.1:9/a", "username": "admin", "password": f"{CANARY}@#+!"},
    {"url": f"rtsp://admin:{CANARY}@127.0.0.1:9/b"},
    {"url": f"rtsp://127.0.0.1:9/user=admin_password={CANARY}_channel=1.sdp"},
    {"url": f"rtsp://127.0.0.1:9/c?k={CANARY}"},
    {"url": f"rtsps://127.0.0.1:9/{CANARY}"},
]
INVALID_CAMERAS = [
    {"url": f"http://admin:{CANARY}@127.0.0.1:9/"},
    {"url": f"rtsp://admin:{CANARY}/x@127.0.0.1:9/"},
    {"password": CANARY},
    {"url": "rtsp://127.0.0.1:9/", "password": [CANARY]},
    {"url": "rtsp://127.0.0.1:9/", "password": CANARY * 100},
    {"url": "rtsp://127.0.0.1:9/", "secret": CANARY},
]


def test_a_camera_password_appears_in_no_output(gateway, api, store, caplog):
    caplog.set_level(logging.DEBUG)
    responses, task_requests = [], []
    api.event_hooks = {"response": [lambda response: responses.append(f"{response.headers.raw} {response.read()}")]}
    with run_scripted_worker(
        store, lambda request: task_requests.append(request.model_dump_json()) or ProbeResult(ok=False)
    ):
        for body in CAMERAS:
            assert api.post("/streams", json=body).status_code == 201
            assert api.post("/streams/test", json=body).status_code == 200
        streams = store.streams.list_all()
        for body in INVALID_CAMERAS:
            assert api.post("/streams", json=body).status_code == 422
            assert api.post("/streams/test", json=body).status_code == 422
            assert api.post("/streams/import", json=[body]).status_code == (201 if "secret" in body else 422)
            api.patch(f"/streams/{streams[0].id}", json=body)
        api.post("/streams", content=f'{{"password": "{CANARY}"')
        api.post("/streams/import", content=f"rtsp://127.0.0.1:9/d,admin,{CANARY}")
    for stream in streams:
        store.streams.set_status(stream, StreamStatus(state="offline"), None)
        store.incidents.save_update("opened", create_incident(stream.id, stream_id=stream.id))
        for path, methods in gateway.app.openapi()["paths"].items():
            if "get" in methods and "graphs" not in path:
                assert api.get(re.sub(r"\{.*?\}", stream.id, path)).status_code < 500
    events = [event.model_dump_json() for event in store.events.read()]

    assert len(task_requests) == len(CAMERAS) and len(events) == 2 * len(CAMERAS)
    assert all(CANARY in store.streams.get_source_url(stream.id) for stream in streams[1:])
    for output in (*responses, *task_requests, *events, caplog.text, str(store.redis.hgetall(keys.STREAMS))):
        assert CANARY.lower() not in output.lower()
