"""ETag and If-Match on streams and incidents, and changes of a camera's address."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from schemas.storage.key_registration import LOST_URL
from schemas.streams import StreamStatus
from tests.support.gateway import create_incident

MASK = [[0, 0], [0.5, 0], [0, 0.5]]


def read_precondition(api, path):
    return {"If-Match": api.get(path).headers["ETag"]}


def test_a_stale_stream_write_is_rejected(api, camera):
    path = f"/streams/{camera}"
    stale = read_precondition(api, path)
    saved = api.patch(path, json={"rules": {"masks": [MASK]}}, headers=stale)
    assert saved.headers["ETag"] == api.get(path).headers["ETag"] != stale["If-Match"]
    assert api.patch(path, json={"name": "Gate", "rules": {"masks": []}}, headers=stale).status_code == 412
    assert api.delete(path, headers=stale).status_code == 412
    assert api.get(path).json() == saved.json()
    assert api.patch(path, json={"name": "Gate"}).json()["rules"]["masks"] == [MASK]


@pytest.mark.parametrize("template", ["{}", "W/{}", '"other", {}', "*"])
def test_a_current_etag_matches_in_every_notation_despite_status_updates(api, store, camera, template):
    etag = api.get(f"/streams/{camera}").headers["ETag"]
    store.streams.set_status(store.streams.get(camera), StreamStatus(state="offline"), None)
    assert api.patch(
        f"/streams/{camera}", json={"name": "Gate"}, headers={"If-Match": template.format(etag)}
    ).is_success


def test_one_of_several_concurrent_writes_with_the_same_etag_succeeds(api, camera):
    headers = read_precondition(api, f"/streams/{camera}")

    def rename_camera(index):
        return api.patch(f"/streams/{camera}", json={"name": f"Gate {index}"}, headers=headers).status_code

    with ThreadPoolExecutor(6) as executor:
        assert sorted(executor.map(rename_camera, range(6))) == [200, *[412] * 5]


def test_stale_incident_annotations_are_rejected_but_detection_updates_do_not_conflict(api, store):
    store.incidents.save_update("opened", create_incident())
    headers = read_precondition(api, "/incidents/one")
    store.incidents.save_update("closed", create_incident(end_s=9))
    assert api.post("/incidents/one/feedback", json={"correct": True}, headers=headers).status_code == 200
    assert api.post("/incidents/one/feedback", json={"correct": False}, headers=headers).status_code == 412
    assert api.patch("/incidents/one", json={"keep": True}, headers=headers).status_code == 412
    incident = api.get("/incidents/one").json()
    assert (incident["feedback"]["correct"], incident["keep"]) == (True, False)


@pytest.mark.parametrize("url", ["rtsp://127.0.0.1:10/a", "rtsp://127.0.0.2:9/a", "rtsps://127.0.0.1:9/a"])
@pytest.mark.parametrize("credentials", [{}, {"username": "admin"}, {"password": "other"}])
def test_a_new_address_requires_both_credentials_again(api, store, camera, url, credentials):
    api.patch(f"/streams/{camera}", json={"username": "admin", "password": "secret"})
    response = api.patch(f"/streams/{camera}", json={"url": url, **credentials})
    assert response.status_code == 422 and "password again" in response.json()["detail"]
    assert store.streams.get_source_url(camera) == "rtsp://admin:secret@127.0.0.1:9/door"


def test_a_new_address_is_accepted_with_new_credentials_or_if_there_were_none(api, store, camera):
    for change, source in [
        ({"url": "rtsp://127.0.0.1:10/a"}, "rtsp://127.0.0.1:10/a"),
        ({"url": "rtsp://127.0.0.1:11/a", "username": "u", "password": "p"}, "rtsp://u:p@127.0.0.1:11/a"),
        ({"url": "rtsp://v:q@127.0.0.1:12/a"}, "rtsp://v:q@127.0.0.1:12/a"),
    ]:
        api.patch(f"/streams/{camera}", json=change).raise_for_status()
        assert store.streams.get_source_url(camera) == source


@pytest.mark.parametrize(
    ("url", "status", "expected"),
    [
        ("rtsp://viewer@127.0.0.1:9/a", 200, "rtsp://viewer:secret@127.0.0.1:9/a"),
        ("rtsp://viewer:@127.0.0.1:9/a", 200, "rtsp://viewer:@127.0.0.1:9/a"),
        ("rtsp://admin@127.0.0.1:10/a", 422, "rtsp://admin:secret@127.0.0.1:9/door"),
    ],
)
def test_a_url_with_only_a_username_does_not_erase_the_password(api, store, camera, url, status, expected):
    api.patch(f"/streams/{camera}", json={"username": "admin", "password": "secret"})
    assert api.patch(f"/streams/{camera}", json={"url": url}).status_code == status
    assert store.streams.get_source_url(camera) == expected


def test_a_path_that_was_discarded_with_a_lost_key_must_be_given_again(api, store, camera):
    store.streams.update(camera, lambda config: config, f"rtsp://127.0.0.1:9/{LOST_URL}")
    credentials = {"username": "admin", "password": "secret"}
    response = api.patch(f"/streams/{camera}", json=credentials)
    assert response.status_code == 422 and "complete URL" in response.json()["detail"]
    api.patch(f"/streams/{camera}", json={"url": "rtsp://127.0.0.1:9/door", **credentials}).raise_for_status()
    assert store.streams.get_source_url(camera) == "rtsp://admin:secret@127.0.0.1:9/door"
