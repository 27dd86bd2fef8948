import base64
from datetime import UTC, datetime
from functools import partial

import pytest
from fastapi.testclient import TestClient

from schemas.channels import StoredChannel
from schemas.incidents import Incident
from schemas.settings import GatewaySettings
from schemas.streams import StreamConfig, StreamStatus, generate_id
from service.api.app import create_app
from service.notifications import NotificationDispatcher, channel_worker
from tests.support.gateway import READ_TOKEN, TOKEN
from tests.support.receivers import HttpReceiver, Mosquitto


class Site:
    """One camera, with helpers that store its incidents, its status and notification channels."""

    SECRET = "whsec_" + base64.b64encode(b"k" * 32).decode()
    JPEG = b"\xff\xd8 an image \xff\xd9"

    def __init__(self, store):
        self.store = store
        self.camera = StreamConfig(kind="camera", name="Front door")
        store.streams.add(self.camera, "rtsp://127.0.0.1/door")

    def add_channel(self, url, kind="webhook", **options):
        channel = StoredChannel(
            id=generate_id(),
            kind=kind,
            url=url,
            secret=self.SECRET,
            target="",
            created_at=self.store.channels.get_server_time(),
            **options,
        )
        self.store.channels.add(channel)
        return channel

    def open_incident(self, **fields):
        times = {"start_s": 1, "alert_s": 2, "peak_s": 2, "started_at": datetime.now(UTC)}
        defaults = {"stream_id": self.camera.id, "label": "fall", "score": 0.7, "explanation": "A person is down."}
        incident = Incident(**{"id": generate_id(), "definitions_version": 1, **times, **defaults, **fields})
        self.store.incidents.save_update("opened", incident, self.JPEG)
        return incident

    def update_incident(self, incident, **fields):
        incident = incident.model_copy(update=fields)
        self.store.incidents.save_update("closed" if "end_s" in fields else "updated", incident)
        return incident

    def set_camera_status(self, **status):
        self.store.streams.set_status(self.camera, StreamStatus(**status), None)

    def get_status(self, channel):
        return self.store.channels.get_queue(channel.id).get_status()


@pytest.fixture(autouse=True)
def short_intervals(monkeypatch):
    monkeypatch.setattr(channel_worker, "MIN_BACKOFF_S", 0.01)
    monkeypatch.setattr(channel_worker, "MAX_BACKOFF_S", 0.1)
    monkeypatch.setattr(channel_worker, "IDLE_INTERVAL_S", 0.05)
    monkeypatch.setattr("service.notifications.dispatcher.POLL_INTERVAL_S", 0.02)


@pytest.fixture
def site(store):
    return Site(store)


@pytest.fixture
def dispatcher(store):
    with NotificationDispatcher(store, "https://watchword.example/") as running:
        yield running


@pytest.fixture
def receiver():
    with HttpReceiver() as running:
        yield running


@pytest.fixture
def broker(tmp_path):
    with Mosquitto(tmp_path) as running:
        yield running


@pytest.fixture
def api(store):
    store.initialize_format()
    app = create_app(
        GatewaySettings(token=TOKEN, read_token=READ_TOKEN), store, [partial(NotificationDispatcher, store)]
    )
    with TestClient(app, "http://127.0.0.1", headers={"authorization": f"Bearer {TOKEN}"}) as client:
        yield client


def create_channel(api, url, kind="webhook", **options):
    response = api.post("/channels", json={"kind": kind, "url": url, **options})
    assert response.status_code == 201, response.text
    return response.json()
