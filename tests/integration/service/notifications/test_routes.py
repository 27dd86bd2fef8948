import json

import pytest
from standardwebhooks import Webhook

from schemas.limits import MAX_CHANNELS
from tests.integration.service.notifications.conftest import create_channel
from tests.support.gateway import READ_TOKEN
from tests.support.waiting import wait_until


def test_a_new_webhook_is_tested_then_sent_an_alert_whose_link_needs_no_token(api, site, receiver):
    channel = create_channel(api, receiver.url)
    assert api.post(f"/channels/{channel['id']}/test").json() == {"ok": True, "error": None}
    site.open_incident()
    receiver.wait_for_accepted(2)
    test, alert = (Webhook(channel["secret"]).verify(request.body, request.headers) for request in receiver.requests)
    assert (test["type"], alert["type"]) == ("test", "incident.opened")
    link = alert["links"]["snapshot"]
    assert link.startswith("http://127.0.0.1/incidents/")
    assert api.get(link, headers={"authorization": ""}).content == site.JPEG
    assert api.get(link.partition("?")[0], headers={"authorization": ""}).status_code == 401
    wait_until(lambda: api.get(f"/channels/{channel['id']}").json()["status"]["delivered"] == 1)


@pytest.mark.parametrize(
    ("kind", "scheme"), [("webhook", "http"), ("heartbeat", "http"), ("mqtt", "mqtt"), ("apprise", "json")]
)
def test_no_response_reveals_a_stored_secret(api, receiver, kind, scheme):
    receiver.stop()
    url = f"{scheme}://hunter2:hunter2@127.0.0.1:{receiver.port}/hunter2?key=hunter2"
    created = create_channel(api, url, kind, username="hunter2", password="hunter2")
    path = f"/channels/{created['id']}"
    responses = [
        api.get("/channels"),
        api.get(path),
        api.patch(path, json={"min_score": 0.5}),
        api.post(f"{path}/test"),
    ]
    assert [response.status_code for response in responses] == [200] * 4
    assert responses[-1].json()["ok"] is False
    responses.append(api.post("/channels", json={"kind": kind, "url": url, "secret": "hunter2"}))
    assert responses[-1].status_code == 422
    assert "hunter2" not in json.dumps(created)
    assert not any(
        secret in response.text for response in responses for secret in ("hunter2", created["secret"] or "hunter2")
    )
    receiver.start()


def test_an_update_keeps_the_omitted_fields(api, store, receiver):
    channel = create_channel(api, receiver.url, name="Desk", labels=["fall"], password="secret")
    changed = api.patch(f"/channels/{channel['id']}", json={"min_score": 0.8, "url": receiver.url + "2"}).json()
    assert (changed["name"], changed["labels"], changed["min_score"]) == ("Desk", ["fall"], 0.8)
    stored = store.channels.get(channel["id"])
    assert (stored.url, stored.password, stored.secret) == (receiver.url + "2", "secret", channel["secret"])


def test_a_disabled_channel_queues_no_notifications(api, site, receiver):
    path = f"/channels/{create_channel(api, receiver.url, enabled=False)['id']}"
    control = create_channel(api, receiver.url + "/control")
    site.open_incident()
    receiver.wait_for_accepted(1)
    api.delete(f"/channels/{control['id']}")
    api.patch(path, json={"enabled": True})
    later = site.open_incident()
    assert receiver.wait_for_accepted(2)[1]["incident"]["id"] == later.id


def test_deleting_a_channel_deletes_all_its_keys(api, site, receiver):
    receiver.choose_status = lambda body: 500
    channel = create_channel(api, receiver.url, repeat_s=60)
    path = f"/channels/{channel['id']}"
    site.open_incident()
    wait_until(lambda: api.get(path).json()["status"]["error"])
    assert api.delete(path).status_code == 204
    assert [api.get(path).status_code, api.delete(path).status_code, api.post(f"{path}/test").status_code] == [404] * 3
    assert site.store.redis.keys(f"*{channel['id']}*") == []


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"kind": "mqtt", "url": "http://127.0.0.1"}, "must look like mqtt://host"),
        ({"kind": "mqtt", "url": "mqtt://127.0.0.1:1", "topic": "a/#"}, "topic"),
        ({"kind": "apprise", "url": "nothing://127.0.0.1"}, "apprise cannot use"),
        ({"kind": "mqtt", "url": "mqtts://127.0.0.1:1", "ca_certificate": "/etc/ca.pem"}, "must be PEM text"),
        ({"kind": "mqtt", "url": "mqtts://127.0.0.1:1", "ca_certificate": "BEGIN PRIVATE KEY"}, "a private key"),
        ({"kind": "apprise", "url": "jsons://127.0.0.1:1", "ca_certificate": "a"}, "cannot use ca_certificate"),
        ({"kind": "webhook", "url": "http://127.0.0.1:1", "base_url": "javascript:a"}, "base_url"),
        ({"kind": "webhook", "url": "http://127.0.0.1:1", "secret": "short"}, "signing secret"),
    ],
)
def test_an_invalid_channel_is_rejected_with_its_cause(api, fields, cause):
    response = api.post("/channels", json=fields)
    assert response.status_code == 422
    assert cause in response.text
    assert api.get("/channels").json() == {"channels": []}


def test_the_limit_on_channels_is_named(api, site):
    for _ in range(MAX_CHANNELS):
        site.add_channel("http://127.0.0.1:1", enabled=False)
    response = api.post("/channels", json={"kind": "webhook", "url": "http://127.0.0.1:1"})
    assert (response.status_code, f"{MAX_CHANNELS} channels" in response.text) == (409, True)


def test_the_read_only_token_sees_no_channel(api):
    assert api.get("/channels", headers={"authorization": f"Bearer {READ_TOKEN}"}).status_code == 403
