"""Presents cameras as Home Assistant devices, through MQTT discovery."""

import json
from collections.abc import Iterator
from typing import Any, get_args

from schemas.channels import ChannelOptions
from schemas.notifications import Notification, NotificationType
from schemas.streams import Stream


def get_camera_topic(channel: ChannelOptions, stream_id: str) -> str:
    return f"{channel.topic}/streams/{stream_id}"


def build_event_payload(notification: Notification) -> str:
    """Serialize `notification` as flat JSON, because Home Assistant makes each key an attribute of the event."""
    attributes = {
        "title": notification.title,
        "text": notification.text,
        **notification.links.model_dump(exclude_none=True),
    }
    if incident := notification.incident:
        attributes |= {"incident_id": incident.id, **incident.model_dump(include={"label", "score", "status"})}
    return json.dumps({"event_type": notification.type, **attributes})


def build_retained_messages(channel: ChannelOptions, camera: Stream, open_labels: set[str]) -> dict[str, str]:
    """Return payloads by topic: the camera's discovery configurations, then its state."""
    topic = get_camera_topic(channel, camera.id)
    state = {
        "name": camera.name,
        "online": camera.state == "running",
        "health": camera.health,
        "incident": bool(open_labels),
        "labels": sorted(open_labels),
    }
    discovery = dict(_iter_discovery_messages(channel, camera, topic)) if channel.discovery_topic else {}
    return {**discovery, f"{topic}/state": json.dumps(state)}


def _iter_discovery_messages(channel: ChannelOptions, camera: Stream, topic: str) -> Iterator[tuple[str, str]]:
    device_id = f"watchword_{camera.id}"
    for component, name, config in _list_entities(channel, topic):
        common = {
            "name": name,
            "unique_id": f"{device_id}_{name.lower()}",
            "device": {"identifiers": [device_id], "name": camera.name, "manufacturer": "Watchword"},
            "availability": [{"topic": f"{channel.topic}/status"}],
        }
        yield f"{channel.discovery_topic}/{component}/{device_id}/{name.lower()}/config", json.dumps(common | config)


def _list_entities(channel: ChannelOptions, topic: str) -> list[tuple[str, str, dict[str, Any]]]:
    state_topic = f"{topic}/state"
    online = {"topic": state_topic, "value_template": "{{ 'online' if value_json.online else 'offline' }}"}
    incident = {
        "state_topic": state_topic,
        "value_template": "{{ 'ON' if value_json.incident else 'OFF' }}",
        "device_class": "safety",
        "json_attributes_topic": state_topic,
        # A camera that is not being watched is unavailable, never "safe".
        "availability": [{"topic": f"{channel.topic}/status"}, online],
        "availability_mode": "all",
    }
    connection = {
        "state_topic": state_topic,
        "value_template": "{{ 'ON' if value_json.online else 'OFF' }}",
        "device_class": "connectivity",
    }
    return [
        ("binary_sensor", "Incident", incident),
        ("binary_sensor", "Connection", connection),
        ("sensor", "Picture", {"state_topic": state_topic, "value_template": "{{ value_json.health }}"}),
        ("event", "Notice", {"state_topic": f"{topic}/event", "event_types": get_args(NotificationType)}),
        ("image", "Snapshot", {"image_topic": f"{topic}/snapshot", "content_type": "image/jpeg"}),
    ]
