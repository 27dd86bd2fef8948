"""An update loses no concurrent edit, credential or waiting alert."""

import pytest

from schemas.storage.key_registration import LOST_URL
from service.notifications.credentials import get_credentials
from tests.integration.service.notifications.conftest import create_channel
from tests.support.waiting import wait_until

URL = "https://127.0.0.1:1/hook"
STORED_CREDENTIALS = [
    {"url": URL, "username": "me", "password": "p@ss"},
    {"url": "https://me:p%40ss@127.0.0.1:1/hook"},
]


@pytest.mark.parametrize("first_change", [{"labels": ["fall"]}, {"password": "new"}])
def test_a_write_with_a_stale_etag_is_rejected(api, first_change):
    path = f"/channels/{create_channel(api, URL)['id']}"
    stale = {"if-match": api.get(path).headers["etag"]}
    first = api.patch(path, json=first_change, headers=stale).raise_for_status()
    assert api.patch(path, json={"labels": []}, headers=stale).status_code == 412
    assert api.delete(path, headers=stale).status_code == 412
    assert api.get(path).json() == first.json()
    assert api.delete(path, headers={"if-match": first.headers["etag"]}).status_code == 204


def test_a_delivery_does_not_change_the_etag(api, site, receiver):
    created = api.post("/channels", json={"kind": "webhook", "url": receiver.url})
    path = f"/channels/{created.json()['id']}"
    site.open_incident()
    wait_until(lambda: api.get(path).json()["status"]["delivered"])
    assert api.get(path).headers["etag"] == created.headers["etag"]


@pytest.mark.parametrize("stored", STORED_CREDENTIALS)
@pytest.mark.parametrize(
    "change",
    [
        {"url": "https://127.0.0.2:1/hook"},
        {"url": "https://127.0.0.1:2/hook"},
        {"url": "http://127.0.0.1:1/hook"},
        {"url": "https://127.0.0.1:2/hook", "username": "me"},
    ],
)
def test_a_new_origin_requires_the_credentials_again(api, store, stored, change):
    channel_id = create_channel(api, **stored)["id"]
    before = store.channels.get(channel_id)
    response = api.patch(f"/channels/{channel_id}", json=change)
    assert (response.status_code, "username and password again" in response.text) == (422, True)
    assert store.channels.get(channel_id) == before


@pytest.mark.parametrize("stored", STORED_CREDENTIALS)
@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({"url": URL + "/other"}, ("me", "p@ss")),
        ({"url": "https://127.0.0.1:2", "username": "you", "password": "new"}, ("you", "new")),
        ({"url": "https://you:new@127.0.0.1:2"}, ("you", "new")),
        ({"url": "https://127.0.0.1:2", "username": "", "password": None}, ("", "")),
    ],
)
def test_credentials_are_kept_replaced_or_removed_as_requested(api, store, stored, change, expected):
    channel_id = create_channel(api, **stored)["id"]
    assert api.patch(f"/channels/{channel_id}", json=change).json()["has_credentials"] == any(expected)
    assert get_credentials(store.channels.get(channel_id)) == expected


def test_waiting_alerts_are_kept_while_a_channel_is_disabled(api, site, receiver):
    receiver.choose_status = lambda body: 503
    path = f"/channels/{create_channel(api, receiver.url)['id']}"
    expected = [site.open_incident().id for _ in range(2)]
    wait_until(lambda: api.get(path).json()["status"]["waiting"] == 2)
    assert api.patch(path, json={"enabled": False}).json()["status"]["waiting"] == 2
    receiver.choose_status = lambda body: 200
    api.patch(path, json={"enabled": True})
    assert [alert["incident"]["id"] for alert in receiver.wait_for_accepted(2)] == expected


def test_discarded_alerts_are_counted(api, site, receiver):
    receiver.choose_status = lambda body: 503
    path = f"/channels/{create_channel(api, receiver.url)['id']}"
    site.open_incident()
    wait_until(lambda: api.get(path).json()["status"]["waiting"])
    assert api.delete(f"{path}/waiting").status_code == 204
    status = api.get(path).json()["status"]
    assert (status["waiting"], status["dropped"], status["dropped_unacknowledged"]) == (0, 1, 0)


def test_links_keep_the_address_at_which_the_channel_was_added(api, site, receiver):
    created = api.post("http://localhost:8123/channels", json={"kind": "webhook", "url": receiver.url}).json()
    api.patch(f"/channels/{created['id']}", json={"name": "Desk"})
    incident = site.open_incident()
    assert receiver.wait_for_accepted(1)[0]["links"]["console"] == f"http://localhost:8123/#/incidents/{incident.id}"


def test_a_channel_without_a_base_url_gets_one_at_its_next_update(api, site):
    channel = site.add_channel(URL, name="Desk")
    assert api.patch(f"/channels/{channel.id}", json={}).json()["base_url"] == "http://127.0.0.1"


def test_the_public_url_overrides_the_base_url(site, receiver, dispatcher):
    site.add_channel(receiver.url, base_url="http://localhost:8123")
    site.open_incident()
    assert receiver.wait_for_accepted(1)[0]["links"]["console"].startswith("https://watchword.example/#/")


def test_a_url_that_was_lost_with_the_encryption_key_is_asked_for_again(api, site, receiver):
    path = f"/channels/{site.add_channel(LOST_URL).id}"
    site.open_incident()
    assert "lost with the encryption key" in wait_until(lambda: api.get(path).json()["status"]["error"])
    api.patch(path, json={"url": receiver.url}).raise_for_status()
    assert receiver.wait_for_accepted(1)[0]["type"] == "incident.opened"
