import logging
import threading
from urllib.parse import parse_qs, urlsplit

from standardwebhooks import Webhook

from schemas.events import Feedback
from schemas.settings import StorageSettings
from schemas.storage import Store, keys
from schemas.storage.worker_registry import WorkerRegistry, WorkerStatus
from service.notifications import NotificationDispatcher
from tests.integration.service.notifications.conftest import Site
from tests.support.receivers import HttpReceiver
from tests.support.redis import RedisServer
from tests.support.waiting import wait_until


def get_incident_ids(notifications):
    return [notification["incident"]["id"] for notification in notifications]


def test_a_webhook_is_signed_and_links_to_the_snapshot(site, receiver, dispatcher):
    site.add_channel(receiver.url)
    incident = site.open_incident(label='<b>"chute"</b> 転倒')
    receiver.wait_for_accepted(1)
    (request,) = receiver.requests
    notification = Webhook(site.SECRET).verify(request.body, request.headers)
    assert (notification["type"], notification["incident"]["label"]) == ("incident.opened", incident.label)
    link = urlsplit(notification["links"]["snapshot"])
    assert (link.netloc, link.path) == ("watchword.example", f"/incidents/{incident.id}/snapshot")
    assert site.store.links.is_valid(incident.id, "snapshot", parse_qs(link.query)["signature"][0])


def test_queued_notifications_are_delivered_in_order_after_an_outage(site, receiver, dispatcher, caplog):
    caplog.set_level(logging.INFO)
    channel = site.add_channel(receiver.url + "?token=hunter2")
    receiver.stop()
    missed = [site.open_incident().id for _ in range(5)]
    wait_until(lambda: site.get_status(channel).waiting == 5 and site.get_status(channel).error)
    assert site.get_status(channel).error == "the connection was refused"
    site.store.redis.xtrim(keys.EVENTS, 0, approximate=False)
    receiver.start()
    assert get_incident_ids(receiver.wait_for_accepted(5)) == missed
    wait_until(lambda: site.get_status(channel).delivered == 5)
    assert site.get_status(channel).error is None
    assert "is failing" in caplog.text
    assert "hunter2" not in caplog.text


def test_a_retry_carries_the_same_id(site, receiver, dispatcher):
    receiver.choose_status = lambda body: [500, 401, 429, 302, 200][len(receiver.requests)]
    site.add_channel(receiver.url)
    site.open_incident()
    receiver.wait_for_accepted(1)
    assert [request.path for request in receiver.requests] == ["/hook"] * 5
    assert len({request.headers["webhook-id"] for request in receiver.requests}) == 1


def test_a_notification_that_is_always_rejected_does_not_block_the_next(site, receiver, dispatcher):
    receiver.choose_status = lambda body: 422 if b"poison" in body else 200
    channel = site.add_channel(receiver.url)
    site.open_incident(label="poison")
    expected = site.open_incident()
    assert get_incident_ids(receiver.wait_for_accepted(1)) == [expected.id]
    assert site.get_status(channel).dropped == 1


def test_receivers_that_hang_delay_no_other(site, receiver, dispatcher):
    released = threading.Event()
    with HttpReceiver() as blocked:
        blocked.choose_status = lambda body: released.wait() and 200
        hanging = [site.add_channel(blocked.url) for _ in range(8)]
        site.add_channel(receiver.url)
        sent = [site.open_incident().id for _ in range(3)]
        assert get_incident_ids(receiver.wait_for_accepted(3)) == sent
        assert [site.get_status(channel).waiting for channel in hanging] == [3] * 8
        released.set()


def test_several_gateways_deliver_once_and_one_takes_over_from_another(site, storage, receiver):
    site.add_channel(receiver.url)
    first = NotificationDispatcher(site.store).__enter__()
    sent = [site.open_incident().id]
    receiver.wait_for_accepted(1)
    with NotificationDispatcher(Store(storage)), NotificationDispatcher(Store(storage)):
        sent += [site.open_incident().id for _ in range(10)]
        first.__exit__()
        sent += [site.open_incident().id for _ in range(10)]
        receiver.wait_for_accepted(21)
    assert get_incident_ids(receiver.accepted) == sent


def test_events_read_by_a_crashed_leader_are_delivered_once_its_lock_expires(site, receiver):
    site.add_channel(receiver.url)
    incident = site.open_incident()
    site.store.channels.create_consumer_group()
    assert site.store.channels.read_unrouted_events(0.001)
    site.store.redis.set(keys.DISPATCHER_LOCK, "a crashed gateway", px=200)
    with NotificationDispatcher(site.store):
        assert get_incident_ids(receiver.wait_for_accepted(1)) == [incident.id]


def test_queued_notifications_survive_a_crash_of_redis(tmp_path, receiver, monkeypatch):
    monkeypatch.setattr("service.notifications.dispatcher.LEADER_TTL_S", 1)
    with RedisServer(durable=True) as redis:
        site = Site(Store(StorageSettings(data_dir=tmp_path, redis_url=redis.url)))
        receiver.stop()
        channel = site.add_channel(receiver.url)
        with NotificationDispatcher(site.store):
            before = site.open_incident()
            wait_until(lambda: site.get_status(channel).error)
            redis.kill()
            redis.start()
            after = site.open_incident()
            receiver.start()
            wait_until(lambda: after.id in get_incident_ids(receiver.accepted))
    assert get_incident_ids(receiver.accepted)[0] == before.id


def test_correcting_the_url_delivers_the_queued_notifications(site, receiver, dispatcher):
    with HttpReceiver() as wrong_receiver:
        wrong_receiver.choose_status = lambda body: 404
        channel = site.add_channel(wrong_receiver.url)
        incident = site.open_incident()
        wait_until(lambda: site.get_status(channel).error == "the receiver answered HTTP 404")
        site.store.channels.update(channel.id, lambda stored: stored.model_copy(update={"url": receiver.url}))
        assert get_incident_ids(receiver.wait_for_accepted(1)) == [incident.id]


def test_reminders_repeat_until_acknowledgement_or_feedback(site, receiver, dispatcher):
    channel = site.add_channel(receiver.url, repeat_s=1)
    acknowledged, with_feedback = site.open_incident(), site.open_incident()
    site.update_incident(with_feedback, status="dismissed")

    def count_reminders(incident):
        return get_incident_ids(n for n in receiver.accepted if n["type"] == "incident.reminder").count(incident.id)

    wait_until(lambda: count_reminders(acknowledged) >= 2 and count_reminders(with_feedback) >= 2)
    site.store.incidents.set_annotations(acknowledged.id, acknowledged=True)
    site.store.incidents.set_annotations(with_feedback.id, feedback=Feedback(correct=False))
    wait_until(lambda: not site.store.redis.exists(keys.REMINDERS_PREFIX + channel.id))
    assert len({notification["id"] for notification in receiver.accepted}) == len(receiver.accepted)


def test_the_heartbeat_is_sent_only_while_a_watch_worker_is_ready(site, receiver, dispatcher):
    channel = site.add_channel(receiver.url, "heartbeat", interval_s=1)
    site.open_incident()
    assert "no watch worker" in wait_until(lambda: site.get_status(channel).error)
    assert receiver.requests == []

    def has_two_heartbeats():
        WorkerRegistry(site.store.redis).send_heartbeat(WorkerStatus(id="one", role="watch", ready=True))
        return len(receiver.requests) >= 2

    wait_until(has_two_heartbeats)
    assert {(request.method, request.body) for request in receiver.requests} == {("GET", b"")}
