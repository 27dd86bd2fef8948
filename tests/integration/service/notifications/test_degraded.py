"""Delivery problems appear in `degraded`, for as long as they last."""

from schemas.limits import MAX_QUEUED_NOTIFICATIONS
from schemas.storage import keys
from tests.integration.service.notifications.conftest import create_channel
from tests.support.waiting import wait_until


def get_channel_problems(api):
    return [problem for problem in api.get("/readyz").json()["degraded"] if "channel" in problem]


def test_a_failing_channel_is_listed_until_it_recovers_unless_it_is_disabled(api, site, receiver):
    receiver.choose_status = lambda body: 503
    path = f"/channels/{create_channel(api, receiver.url)['id']}"
    assert get_channel_problems(api) == []
    site.open_incident()
    assert wait_until(lambda: get_channel_problems(api)) == ["1 notification channel is failing, with 1 alert waiting."]
    api.patch(path, json={"enabled": False})
    assert get_channel_problems(api) == []
    receiver.choose_status = lambda body: 200
    api.patch(path, json={"enabled": True})
    wait_until(lambda: get_channel_problems(api) == [])


def test_a_dropped_alert_is_listed_until_it_is_acknowledged(api, site, receiver):
    receiver.choose_status = lambda body: 422 if b"poison" in body else 200
    path = f"/channels/{create_channel(api, receiver.url)['id']}"
    site.open_incident(label="poison")
    site.open_incident()
    wait_until(lambda: api.get(path).json()["status"]["delivered"])
    assert get_channel_problems(api) == ["Notification channels have dropped 1 alert."]
    assert api.post(f"{path}/acknowledge").status_code == 204
    assert get_channel_problems(api) == []
    assert api.get(path).json()["status"]["dropped"] == 1


def test_an_alert_lost_to_overflow_is_listed(api, site, receiver):
    receiver.choose_status = lambda body: 503
    queue_key = keys.NOTIFICATIONS_PREFIX + create_channel(api, receiver.url)["id"]
    site.open_incident()
    entry = wait_until(lambda: site.store.redis.lindex(queue_key, 0))
    site.store.redis.rpush(queue_key, *[entry] * (MAX_QUEUED_NOTIFICATIONS - 1))
    site.open_incident()
    wait_until(lambda: "Notification channels have dropped 1 alert." in get_channel_problems(api))


def test_a_failed_test_is_listed_until_a_test_succeeds_or_the_url_changes(api, receiver):
    path = f"/channels/{create_channel(api, receiver.url)['id']}"
    for status, expected in [(500, ["1 notification channel is failing."]), (200, [])]:
        receiver.choose_status = lambda body, status=status: status
        api.post(f"{path}/test")
        assert get_channel_problems(api) == expected
    receiver.choose_status = lambda body: 500
    api.post(f"{path}/test")
    api.patch(path, json={"name": "Desk"})
    assert get_channel_problems(api) == ["1 notification channel is failing."]
    api.patch(path, json={"url": receiver.url + "2"})
    assert get_channel_problems(api) == []
