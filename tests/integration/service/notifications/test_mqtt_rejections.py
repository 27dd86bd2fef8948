"""ACLs and size limits on a real Mosquitto broker."""

import json
from contextlib import nullcontext

import pytest

from service.notifications import NotificationDispatcher
from service.notifications.senders.factory import send_test_notification
from tests.support.receivers import Mosquitto, run_mqtt311_proxy
from tests.support.waiting import wait_until

CREDENTIALS = {"username": Mosquitto.USERNAME, "password": Mosquitto.PASSWORD}


def write_acl(directory, *writable_topics):
    rules = "".join(f"topic write {topic}\n" for topic in writable_topics)
    (directory / "acl").write_text(f"user {Mosquitto.USERNAME}\ntopic read #\n{rules}")


def test_an_acl_denial_is_a_failure_and_the_alert_waits_until_it_is_allowed(site, tmp_path):
    write_acl(tmp_path, "watchword/status")
    with Mosquitto(tmp_path, "acl_file acl") as broker, NotificationDispatcher(site.store):
        messages = broker.subscribe_topic("watchword/notices")
        channel = site.add_channel(broker.url, "mqtt", **CREDENTIALS)
        expected_error = "the broker rejected the message on watchword/notices: not authorized"
        assert send_test_notification(channel).error == expected_error
        incident = site.open_incident()
        wait_until(lambda: site.get_status(channel).error == expected_error)
        assert (site.get_status(channel).waiting, site.get_status(channel).delivered) == (1, 0)
        broker.stop()
        write_acl(tmp_path, "#")
        broker.start()
        assert json.loads(wait_until(lambda: messages)[0][1])["incident"]["id"] == incident.id
        wait_until(lambda: site.get_status(channel).error is None)


@pytest.mark.parametrize(
    ("writable_topics", "denied_topic"),
    [
        (["watchword/#"], "homeassistant/"),
        (["homeassistant/#", "watchword/+", "watchword/streams/+/state"], "/event"),
    ],
)
def test_a_denied_topic_is_reported_and_causes_no_blocked_or_duplicate_alert(
    site, tmp_path, writable_topics, denied_topic
):
    write_acl(tmp_path, *writable_topics)
    with Mosquitto(tmp_path, "acl_file acl") as broker, NotificationDispatcher(site.store):
        messages = broker.subscribe_topic("watchword/notices")
        channel = site.add_channel(broker.url, "mqtt", **CREDENTIALS)
        expected = []
        for _ in range(3):
            expected.append(site.open_incident().id)
            wait_until(lambda: len(messages) >= len(expected))
        assert denied_topic in wait_until(lambda: site.get_status(channel).error)
        assert [json.loads(payload)["incident"]["id"] for _, payload in messages] == expected


@pytest.mark.parametrize(
    ("limit", "is_mqtt5"), [("max_packet_size", True), ("message_size_limit", True), ("max_packet_size", False)]
)
def test_a_snapshot_over_the_limit_is_omitted_from_the_alert(site, tmp_path, limit, is_mqtt5):
    with (
        Mosquitto(tmp_path, f"{limit} 5000") as broker,
        nullcontext(broker.url) if is_mqtt5 else run_mqtt311_proxy(broker) as url,
        NotificationDispatcher(site.store),
    ):
        messages = broker.subscribe_topic("watchword/#")
        channel = site.add_channel(url, "mqtt", **CREDENTIALS)
        snapshot_topic = f"watchword/streams/{site.camera.id}/snapshot"
        site.open_incident()
        wait_until(lambda: dict(messages).get(snapshot_topic) == site.JPEG)
        site.JPEG = bytes(6000)
        site.open_incident()
        wait_until(lambda: site.get_status(channel).delivered == 2)
        assert "without its snapshot of 6,000 bytes" in site.get_status(channel).warning
        wait_until(lambda: [topic for topic, _ in messages].count("watchword/notices") == 2)
        assert dict(messages)[snapshot_topic] == b""
        wait_until(lambda: dict(messages)["watchword/status"] == b"online")


def test_an_error_from_before_a_restart_is_cleared_once_the_broker_is_reached(site, broker):
    channel = site.add_channel(broker.url, "mqtt", **CREDENTIALS)
    site.store.channels.get_queue(channel.id).set_error("the connection was refused")
    with NotificationDispatcher(site.store):
        wait_until(lambda: site.get_status(channel).error is None)
