"""One connection to an MQTT broker, with blocking calls that report the broker's reason codes."""

from collections.abc import Mapping
from itertools import batched
from queue import Empty, SimpleQueue
from typing import NamedTuple

from paho.mqtt.client import Client
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode

from service.notifications.senders.base import TIMEOUT_S, DeliveryError, to_delivery_error

MAX_IN_FLIGHT = 20
MAX_PACKET_BYTES = 2**28
PUBLISH_OVERHEAD_BYTES = 10
"""The upper bound on a PUBLISH packet's size without its topic and payload."""
PACKET_TOO_LARGE = "packet too large"


class ConnectionLostError(DeliveryError):
    """The broker closed the connection."""


class UnsupportedProtocolError(DeliveryError):
    """The broker rejected the client's MQTT version, or closed the connection without a CONNACK."""


class Acknowledgement(NamedTuple):
    message_id: int | None
    reason: ReasonCode
    properties: Properties | None


class MqttConnection:
    """Connects `client`, which must not reconnect by itself. Any error closes the connection."""

    def __init__(self, client: Client, host: str, port: int) -> None:
        self.is_open = True
        self._client = client
        self._replies: SimpleQueue[Acknowledgement | None] = SimpleQueue()
        client.on_connect = lambda _client, _data, _flags, *reply: self._replies.put(Acknowledgement(None, *reply))
        client.on_publish = lambda _client, _data, *reply: self._replies.put(Acknowledgement(*reply))
        client.on_disconnect = self._handle_disconnect
        try:
            client.connect(host, port, keepalive=30)
            client.loop_start()
            _, reason, properties = self._wait_for_reply()
        except (OSError, ValueError) as error:
            raise to_delivery_error(error) from None
        except ConnectionLostError as error:
            raise UnsupportedProtocolError(str(error)) from None
        if reason.is_failure:
            self.close()
            error_type = UnsupportedProtocolError if reason == "Unsupported protocol version" else DeliveryError
            raise error_type(f"the broker rejected the connection: {str(reason).lower()}")
        self._max_packet_bytes = getattr(properties, "MaximumPacketSize", MAX_PACKET_BYTES)
        self._max_in_flight = min(getattr(properties, "ReceiveMaximum", MAX_IN_FLIGHT), MAX_IN_FLIGHT)

    def publish_messages(self, payloads: Mapping[str, str | bytes], retain: bool = False) -> dict[str, str]:
        """Publish `payloads`, by topic, at QoS 1. Return the reason for each topic that the broker rejects."""
        rejections = {}
        for batch in batched(payloads.items(), self._max_in_flight, strict=False):
            pending_topics = {}
            for topic, payload in batch:
                data = payload.encode() if isinstance(payload, str) else payload
                if len(topic.encode()) + len(data) + PUBLISH_OVERHEAD_BYTES > self._max_packet_bytes:
                    rejections[topic] = PACKET_TOO_LARGE
                else:
                    pending_topics[self._client.publish(topic, data, qos=1, retain=retain).mid] = topic
            while pending_topics:
                message_id, reason, _ = self._wait_for_reply()
                if message_id in pending_topics and (topic := pending_topics.pop(message_id)) and reason.is_failure:
                    rejections[topic] = str(reason).lower()
        return rejections

    def close(self) -> None:
        self.is_open = False
        self._client.disconnect()
        self._client.loop_stop()

    def _handle_disconnect(self, *_: object) -> None:
        self.is_open = False
        self._replies.put(None)

    def _wait_for_reply(self) -> Acknowledgement:
        try:
            reply = self._replies.get(timeout=TIMEOUT_S)
        except Empty:
            self.close()
            raise DeliveryError(f"the broker sent no acknowledgement within {TIMEOUT_S} s") from None
        if reply is None:
            self.close()
            raise ConnectionLostError("the broker closed the connection")
        return reply
