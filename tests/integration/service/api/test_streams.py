import random
import socket
import stat

import pytest

from schemas.incidents import Score
from schemas.storage import LeaseLostError
from schemas.storage.streams import get_upload_file_name
from schemas.storage.worker_registry import WorkerStatus
from schemas.streams import StreamStatus
from schemas.tasks import ProbeResult
from tests.support.gateway import TOKEN, create_incident, run_scripted_worker
from tests.support.waiting import wait_until


def claim_lease(store, stream_id):
    store.workers.send_heartbeat(WorkerStatus(id="worker", role="watch", ready=True))
    return store.leases.claim_streams("worker", [stream_id])[0]


def list_media_files(store):
    return [path for path in store.media.directory.rglob("*") if path.is_file()]


def test_an_upload_is_stored_complete_and_private(api, store):
    video = random.Random(0).randbytes(3_000_000) + b"\r\n--"
    response = api.post("/streams", files={"file": ("../../Café.mp4", video)})
    stream = response.json()
    assert (response.status_code, stream["name"], stream["state"]) == (201, "Café.mp4", "queued")
    assert store.media.get(get_upload_file_name(stream["id"])) == video and stream["size_bytes"] == len(video)
    assert [stat.S_IMODE(path.stat().st_mode) for path in list_media_files(store)] == [0o600]
    assert stat.S_IMODE(store.media.directory.stat().st_mode) == 0o700
    assert api.post("/streams", files={"file": b"x"}, data={"name": "Yard"}).json()["name"] == "Yard"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"files": {"file": b""}}, "empty"),
        ({"files": {"video": b"x"}}, "named `file`"),
        ({"files": {"video": b"x" * 10_000}}, "named `file`"),
        ({"files": [("file", b"x"), ("file", b"y")]}, "one file"),
        ({"files": {"file": b"x"}, "data": {"name": "x" * 201}}, "200 characters"),
        ({"content": b"nonsense", "headers": {"Content-Type": "multipart/form-data"}}, "form|truncated"),
        (
            {
                "content": b'--b\r\nContent-Disposition: form-data; name="file"\r\n\r\nhalf a vid',
                "headers": {"Content-Type": "multipart/form-data; boundary=b"},
            },
            "truncated",
        ),
    ],
)
def test_an_invalid_upload_names_the_cause_and_leaves_nothing(api, store, arguments, cause):
    response = api.post("/streams", **arguments)
    assert response.status_code == 422 and any(part in response.text for part in cause.split("|"))
    assert not list_media_files(store) and not store.streams.list_all()


def test_an_upload_is_streamed_to_disk_and_deleted_if_abandoned(gateway, store):
    with socket.create_connection(("127.0.0.1", gateway.port)) as connection:
        connection.sendall(
            f"POST /streams HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {TOKEN}\r\nContent-Length: 9000000\r\n"
            "Content-Type: multipart/form-data; boundary=b\r\n\r\n"
            '--b\r\nContent-Disposition: form-data; name="file"\r\n\r\n'.encode()
            + bytes(3_000_000)
        )
        wait_until(lambda: sum(path.stat().st_size for path in list_media_files(store)) > 1_000_000)
    wait_until(lambda: not list_media_files(store))
    assert not store.streams.list_all()


def test_patch_changes_only_the_given_fields(api, camera):
    schedule = {"timezone": "Europe/Oslo", "periods": [{"start": "22:00", "end": "06:00"}]}
    api.patch(f"/streams/{camera}", json={"rules": {"schedule": schedule, "sensitivity": 0.9}})
    api.patch(
        f"/streams/{camera}", json={"paused": True, "rules": {"sensitivity": None}, "url": "rtsp://127.0.0.1:9/…"}
    )
    stream = api.get(f"/streams/{camera}").json()
    assert (stream["name"], stream["paused"], stream["source_version"]) == ("Front door", True, 1)
    assert (stream["rules"]["schedule"]["timezone"], stream["rules"]["sensitivity"]) == ("Europe/Oslo", None)


@pytest.mark.parametrize("zone", ["Mars/Base", "../x", "Europe", "", "a\0", "x" * 300])
def test_an_unknown_time_zone_is_rejected(api, camera, zone):
    schedule = {"timezone": zone, "periods": [{"start": "22:00", "end": "06:00"}]}
    assert api.patch(f"/streams/{camera}", json={"rules": {"schedule": schedule}}).status_code == 422


def test_credentials_are_kept_for_a_new_path_but_not_for_a_new_host(api, store, camera):
    for change, source in [
        ({"username": "admin", "password": "a@b"}, "rtsp://admin:a%40b@127.0.0.1:9/door"),
        ({"password": "c"}, "rtsp://admin:c@127.0.0.1:9/door"),
        ({"url": "rtsp://127.0.0.1:9/yard"}, "rtsp://admin:c@127.0.0.1:9/yard"),
        ({"url": "rtsp://127.0.0.2:9/yard", "username": "", "password": ""}, "rtsp://127.0.0.2:9/yard"),
    ]:
        stream = api.patch(f"/streams/{camera}", json=change).json()
        assert store.streams.get_source_url(camera) == source
    assert stream["source_version"] == 5


def test_a_camera_whose_worker_exited_is_not_shown_as_running(api, store, camera):
    store.streams.set_status(store.streams.get(camera), StreamStatus(state="running"), claim_lease(store, camera).token)
    assert api.get(f"/streams/{camera}").json()["state"] == "running"
    store.workers.deregister_worker("worker")
    assert api.get("/streams").json()["streams"][0]["state"] == "queued"


def test_retries_announce_an_outage_once(store, camera):
    stream = store.streams.get(camera)
    for state in ("connecting", "running", "offline", "connecting", "offline", "connecting", "running", "running"):
        store.streams.set_status(stream, StreamStatus(state=state), None)
    store.streams.set_status(stream, StreamStatus(state="running", health="covered"), None)
    assert [e.type for e in store.events.read()] == [
        "stream.online",
        "stream.offline",
        "stream.online",
        "stream.health",
    ]


def test_deleting_a_stream_closes_its_incidents_and_fences_its_worker(api, store, camera):
    lease = claim_lease(store, camera)
    store.incidents.save_update("opened", create_incident(stream_id=camera), token=lease.token)
    store.history.append_scores([(lease, Score(t=9, score=0.9, classes={"fall": 0.9}))])
    assert api.delete(f"/streams/{camera}").status_code == 204
    assert api.get(f"/streams/{camera}").status_code == 404 and store.streams.get_source_url(camera) is None
    assert api.get("/incidents/one").json()["end_s"] == 9
    with pytest.raises(LeaseLostError):
        store.incidents.save_update("opened", create_incident("two", stream_id=camera), b"jpeg", lease.token)
    assert not list_media_files(store)


def test_scores_show_unwatched_time_as_a_gap(api, store, camera):
    lease = claim_lease(store, camera)
    store.history.append_scores([(lease, Score(t=t, score=0.1, classes={"fall": 0.1})) for t in (1, 2, 30, 31)])
    store.incidents.save_update("opened", create_incident(stream_id=camera))
    response = api.get(f"/streams/{camera}/scores", params={"from_s": 2, "to_s": 30}).json()
    assert ([score["t"] for score in response["scores"]], response["gaps"], response["truncated"]) == (
        [2, 30],
        [[2, 30]],
        False,
    )
    assert api.get(f"/streams/{camera}/scores", params={"limit": 3}).json()["truncated"]
    (tile,) = api.get("/wall", params={"last_s": 5}).json()["streams"]
    assert ([score["t"] for score in tile["scores"]], tile["open_labels"]) == ([30, 31], ["fall"])


def test_a_connection_test_is_answered_by_a_worker(api, store):
    camera = {"url": "rtsp://127.0.0.1:9/a", "username": "u", "password": "p"}
    assert api.post("/streams/test", json=camera).status_code == 503

    def probe_camera(request):
        return ProbeResult(
            ok=store.streams.get_source_url(request.source_id) == "rtsp://u:p@127.0.0.1:9/a", jpeg=b"\xff\xd8\xff"
        )

    with run_scripted_worker(store, probe_camera):
        response = api.post("/streams/test", json=camera).json()
    assert (response["ok"], response["jpeg"]) == (True, "_9j_")
    assert not store.streams.list_all()


def test_the_limit_on_streams_is_named(api, store, camera, monkeypatch):
    monkeypatch.setattr("schemas.storage.streams.MAX_STREAMS", 1)
    response = api.post("/streams", files={"file": b"x"})
    assert response.status_code == 409 and "limit of 1 streams" in response.text and not list_media_files(store)
