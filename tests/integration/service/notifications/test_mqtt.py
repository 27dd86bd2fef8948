import json

import pytest
from jinja2 import Template

from service.notifications import NotificationDispatcher
from service.notifications.senders.factory import send_test_notification
from tests.support.waiting import wait_until


@pytest.fixture
def channel(site, broker):
    return site.add_channel(broker.url, "mqtt", username=broker.USERNAME, password=broker.PASSWORD)


def get_incident_ids(messages):
    return list(dict.fromkeys(json.loads(payload)["incident"]["id"] for _, payload in messages))


def test_queued_notifications_are_delivered_in_order_after_a_broker_outage(site, broker, channel, dispatcher):
    messages = broker.subscribe_topic("watchword/notices")
    sent = [site.open_incident().id]
    wait_until(lambda: messages and site.get_status(channel).delivered)
    broker.stop()
    sent += [site.open_incident().id for _ in range(3)]
    wait_until(lambda: site.get_status(channel).waiting == 3 and site.get_status(channel).error)
    broker.start()
    wait_until(lambda: len(get_incident_ids(messages)) == 4)
    assert get_incident_ids(messages) == sent


def test_home_assistant_discovers_the_camera_and_follows_its_incident(site, broker, channel, dispatcher):
    messages = broker.subscribe_topic("#")

    def read_entity_config(component, name):
        topic = f"homeassistant/{component}/watchword_{site.camera.id}/{name}/config"
        return json.loads(wait_until(lambda: dict(messages).get(topic)))

    def render_state(config):
        state = json.loads(wait_until(lambda: dict(messages).get(config["state_topic"])))
        return Template(config["value_template"]).render(value_json=state)

    sensor, event, image = (
        read_entity_config("binary_sensor", "incident"),
        read_entity_config("event", "notice"),
        read_entity_config("image", "snapshot"),
    )
    assert (sensor["device"]["name"], render_state(sensor)) == ("Front door", "OFF")
    assert render_state(read_entity_config("binary_sensor", "connection")) == "OFF"
    assert dict(messages)[sensor["availability"][0]["topic"]] == b"online"

    incident = site.open_incident()
    payload = json.loads(wait_until(lambda: dict(messages).get(event["state_topic"])))
    assert (payload["event_type"], payload["label"]) == ("incident.opened", "fall")
    assert payload["event_type"] in event["event_types"]
    assert dict(messages)[image["image_topic"]] == site.JPEG
    wait_until(lambda: render_state(sensor) == "ON")
    site.update_incident(incident, end_s=5)
    wait_until(lambda: render_state(sensor) == "OFF")


def test_a_camera_deleted_while_the_gateway_was_down_is_removed_from_home_assistant(site, broker, channel):
    messages, status = broker.subscribe_topic("homeassistant/#"), broker.subscribe_topic("watchword/status")
    with NotificationDispatcher(site.store):
        wait_until(lambda: len(dict(messages)) == 5)
    wait_until(lambda: status[-1][1] == b"offline")
    site.store.streams.remove(site.camera.id)
    with NotificationDispatcher(site.store):
        wait_until(lambda: set(dict(messages).values()) == {b""})


def test_retained_messages_are_republished_if_the_broker_loses_them(site, broker, channel, dispatcher):
    wait_until(site.store.channels.get_queue(channel.id).get_topics)
    broker.stop()
    broker.delete_database()
    broker.start()
    messages = broker.subscribe_topic("homeassistant/#")
    wait_until(lambda: len(dict(messages)) == 5)


def test_a_test_notification_does_not_change_the_status_topic(broker, channel):
    messages = broker.subscribe_topic("#")
    assert send_test_notification(channel).ok
    assert send_test_notification(channel).ok
    wait_until(lambda: len(messages) >= 2)
    assert [(topic, json.loads(payload)["type"]) for topic, payload in messages] == [("watchword/notices", "test")] * 2


def test_a_wrong_password_is_named_as_the_cause(channel):
    result = send_test_notification(channel.model_copy(update={"password": "wrong"}))
    assert (result.ok, result.error) == (False, "the broker rejected the connection: not authorized")
