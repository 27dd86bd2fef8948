"""Publishes notifications and each camera's state to an MQTT broker."""

from collections.abc import Mapping
from contextlib import suppress

from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion, MQTTProtocolVersion

from schemas.channels import StoredChannel
from schemas.host_policy import resolve_allowed_addresses
from schemas.notifications import Notification
from service.notifications.credentials import get_credentials
from service.notifications.senders.base import (
    DeliveryError,
    IncompleteDeliveryError,
    Sender,
    create_tls_context,
    split_url,
)
from service.notifications.senders.home_assistant import build_event_payload, get_camera_topic
from service.notifications.senders.mqtt_connection import PACKET_TOO_LARGE, MqttConnection, UnsupportedProtocolError


class MqttSender(Sender):
    def __init__(self, channel: StoredChannel) -> None:
        super().__init__(channel)
        url = split_url(channel.url, ("mqtt", "mqtts"))
        self._host = url.hostname or ""
        self._port = url.port or (8883 if url.scheme == "mqtts" else 1883)
        self.target = f"{self._host}:{self._port}"
        resolve_allowed_addresses(self._host)
        self._tls_context = create_tls_context(channel.ca_certificate) if url.scheme == "mqtts" else None
        self._status_topic = f"{channel.topic}/status"
        self._connection: MqttConnection | None = None
        self._retained: dict[str, str] = {}

    def send_notification(
        self, notification: Notification, snapshot: bytes | None, receipts: frozenset[str] = frozenset()
    ) -> str | None:
        # A test uses a separate connection, whose closing must not set the status to offline.
        self.ensure_connected(with_status=notification.type != "test")
        payloads, warning = {f"{self.channel.topic}/notices": notification.model_dump_json()}, None
        if notification.stream and notification.stream.live:
            topic = get_camera_topic(self.channel, notification.stream.id)
            payloads[f"{topic}/event"] = build_event_payload(notification)
            if snapshot:
                warning = self._publish_snapshot(f"{topic}/snapshot", snapshot)
        pending = {topic: payload for topic, payload in payloads.items() if topic not in receipts}
        if rejections := self.ensure_connected().publish_messages(pending):
            accepted_topics = frozenset(payloads.keys() - rejections.keys())
            if accepted_topics or PACKET_TOO_LARGE in rejections.values():
                raise IncompleteDeliveryError(_describe_rejections(rejections), accepted_topics)
            raise DeliveryError(_describe_rejections(rejections))
        return warning

    def publish_retained(self, messages: Mapping[str, str]) -> str | None:
        """Publish the messages that this connection has not yet delivered. An empty one clears its topic.

        Return an error message if the broker rejects any.
        """
        connection = self.ensure_connected()
        messages = {self._status_topic: "online", **messages}
        changed = {topic: text for topic, text in messages.items() if self._retained.get(topic) != text}
        rejections = connection.publish_messages(changed, retain=True)
        self._retained = {topic: text for topic, text in messages.items() if topic not in rejections}
        return _describe_rejections(rejections) if rejections else None

    def close(self) -> None:
        if self._connection:
            if self._connection.is_open and self._status_topic in self._retained:
                with suppress(DeliveryError):
                    self._connection.publish_messages({self._status_topic: "offline"}, retain=True)
            self._connection.close()

    def ensure_connected(self, with_status: bool = True) -> MqttConnection:
        if not (self._connection and self._connection.is_open):
            self.close()
            self._retained = {}
            resolve_allowed_addresses(self._host)
            try:
                self._connection = self._open_connection(MQTTProtocolVersion.MQTTv5, with_status)
            except UnsupportedProtocolError:
                self._connection = self._open_connection(MQTTProtocolVersion.MQTTv311, with_status)
        return self._connection

    def _open_connection(self, protocol: MQTTProtocolVersion, with_status: bool) -> MqttConnection:
        # A fixed client id evicts a crashed gateway's connection at once, so its will cannot later overwrite "online".
        client_id = f"ww{self.channel.id}" if with_status else ""
        # ChannelWorker does the retrying, so that only its queue tracks what has been delivered.
        client = Client(CallbackAPIVersion.VERSION2, client_id, protocol=protocol, reconnect_on_failure=False)
        username, password = get_credentials(self.channel)
        if username:
            client.username_pw_set(username, password)
        if self._tls_context:
            client.tls_set_context(self._tls_context)
        if with_status:
            client.will_set(self._status_topic, "offline", qos=1, retain=True)
        return MqttConnection(client, self._host, self._port)

    def _publish_snapshot(self, topic: str, snapshot: bytes) -> str | None:
        """Return a warning if the broker does not accept `snapshot`."""
        try:
            reason = self.ensure_connected().publish_messages({topic: snapshot}, retain=True).get(topic)
        except DeliveryError as error:  # An MQTT 3.1.1 broker can only disconnect if a packet exceeds its limit.
            reason = str(error)
        if not reason:
            return None
        # Otherwise the retained snapshot of an earlier incident would be shown with this one.
        self.ensure_connected().publish_messages({topic: b""}, retain=True)
        return f"the latest notification was sent without its snapshot of {len(snapshot):,} bytes: {reason}"


def _describe_rejections(rejections: Mapping[str, str]) -> str:
    topic, reason = next(iter(rejections.items()))
    return f"the broker rejected the message on {topic}: {reason}"
