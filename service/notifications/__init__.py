"""Delivers events from the event log to webhooks, MQTT brokers, and chat, mail and push services."""

from service.notifications.dispatcher import NotificationDispatcher

__all__ = ["NotificationDispatcher"]
