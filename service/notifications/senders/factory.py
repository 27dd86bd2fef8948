"""Creates a channel's sender. The imports are lazy, so that a gateway loads only the libraries that it uses."""

from contextlib import closing

from schemas.channels import ChannelTest, StoredChannel
from schemas.errors import InputError
from schemas.storage.key_registration import LOST_URL
from service.notifications.formatting import build_test_notification
from service.notifications.senders.base import DeliveryError, Sender
lazy from service.notifications.senders.apprise import AppriseSender
lazy from service.notifications.senders.mqtt import MqttSender
lazy from service.notifications.senders.webhook import HeartbeatSender, WebhookSender


def create_sender(channel: StoredChannel) -> Sender:
    """Create the sender for `channel.kind`. Raise `InputError` if the URL is invalid or not allowed."""
    if channel.url == LOST_URL:
        raise InputError("the URL and credentials were lost with the encryption key: enter them again")
    if channel.kind == "apprise":
        return AppriseSender(channel)
    if channel.kind == "mqtt":
        return MqttSender(channel)
    return WebhookSender(channel) if channel.kind == "webhook" else HeartbeatSender(channel)


def send_test_notification(channel: StoredChannel) -> ChannelTest:
    try:
        with closing(create_sender(channel)) as sender:
            sender.send_notification(build_test_notification(), None)
    except (DeliveryError, InputError) as error:
        return ChannelTest(ok=False, error=str(error))
    return ChannelTest(ok=True)
