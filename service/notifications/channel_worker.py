"""One delivery thread for each channel, so that an unavailable receiver delays no other."""

import logging
import threading
import time
from collections import defaultdict
from functools import cached_property
from typing import cast
from urllib.parse import quote

from redis import RedisError

from schemas.background import run_loop
from schemas.channels import StoredChannel
from schemas.errors import InputError
from schemas.notifications import Notification, NotificationLinks
from schemas.storage import Store
from schemas.storage.incident_index import IncidentQuery
from schemas.storage.notification_queue import Retry
from schemas.streams import get_utc_now
from service.notifications.formatting import build_incident_notification, build_test_notification
from service.notifications.senders.base import DeliveryError, IncompleteDeliveryError, PermanentDeliveryError, Sender
from service.notifications.senders.factory import create_sender
from service.notifications.senders.home_assistant import build_retained_messages, get_camera_topic
from service.snapshot_boxes import draw_boxes
lazy from service.notifications.senders.mqtt import MqttSender

log = logging.getLogger(__name__)

IDLE_INTERVAL_S = 1.0
MIN_BACKOFF_S = 0.5
MAX_BACKOFF_S = 30.0
MAX_REJECTIONS = 3
STATE_REFRESH_INTERVAL_S = 10


class ChannelWorker(threading.Thread):
    """Sends a channel's notifications in order, retrying each until it is delivered or permanently rejected.

    An incomplete delivery moves to the retry list, which is processed while the queue is empty.
    """

    def __init__(self, store: Store, channel: StoredChannel, public_url: str, predecessor: ChannelWorker | None):
        super().__init__(name=f"channel-{channel.id}", daemon=True)
        self.store = store
        self.channel = channel
        self.queue = store.channels.get_queue(channel.id)
        self.wakeup = threading.Event()
        self.stopping = threading.Event()
        self._base_url = (public_url or channel.base_url or "").rstrip("/")
        self._predecessor = predecessor
        self._failure_count = 0
        self._rejection_count = 0
        self._retry_index = 0
        self._retry_due_s = 0.0
        self._state_error: str | None = None  # An error that a successful delivery does not clear.

    @cached_property
    def sender(self) -> Sender:
        return create_sender(self.channel)

    def stop(self) -> None:
        self.stopping.set()
        self.wakeup.set()

    def run(self) -> None:
        if self._predecessor:
            self._predecessor.join()  # It may still be sending the head of the queue.
            self._predecessor = None
        run_loop(self._try_send, self.stopping)
        if "sender" in vars(self):
            self.sender.close()

    def send_next(self) -> bool:
        """Process one queued notification, due reminder or due retry. Return False if there was none."""
        if entry := self.queue.peek_first():
            self._send_notification(Notification.model_validate_json(entry), entry)
            return True
        return self._send_reminder() or self._send_retry()

    def _try_send(self) -> None:
        self.wakeup.clear()
        try:
            had_work = self.send_next()
        except RedisError:
            raise
        except (DeliveryError, InputError) as error:
            self._handle_failure(str(error))
        except Exception as error:  # Its message could contain the URL.
            self._handle_failure(f"sending failed with an unexpected {type(error).__name__}")
        else:
            if self._failure_count:
                log.info("channel %r has recovered", self.channel.name)
            self._failure_count = 0
            if not had_work and not self.stopping.is_set():
                self.wakeup.wait(IDLE_INTERVAL_S)

    def _handle_failure(self, message: str) -> None:
        if not self._failure_count:
            log.warning("channel %r is failing, and will be retried: %s", self.channel.name, message)
        self._report_error(message)
        self.stopping.wait(_compute_backoff_s(self._failure_count))
        self._failure_count += 1

    def _report_error(self, message: str) -> None:
        if not self.stopping.is_set():  # Otherwise the error may be about settings that have been replaced.
            self.queue.set_error(message)

    def _send_retry(self) -> bool:
        if time.monotonic() < self._retry_due_s or not (entry := self.queue.peek_retry(self._retry_index)):
            return False
        # Advance on failure, so that an entry which always fails blocks no other.
        self._retry_due_s = time.monotonic() + _compute_backoff_s(self._retry_index)
        self._retry_index += 1
        retry = Retry.model_validate_json(entry)
        if self._send_notification(retry.notification, entry, retry.receipts):
            self._retry_index, self._retry_due_s = 0, 0.0
        return True

    def _send_reminder(self) -> bool:
        # Reminders bypass the queue, so that they do not accumulate during an outage.
        if not (reminder := self.queue.get_due_reminder(time.time())):
            return False
        incident_id, due_s = reminder
        incident = self.store.incidents.get(incident_id)
        if not incident or incident.acknowledged or incident.feedback or not self.channel.repeat_s:
            self.queue.cancel_reminder(incident_id)
            return True
        reminder_id = f"{self.channel.id}_{incident_id}_{round(due_s * 1000)}"
        self._send_notification(build_incident_notification(reminder_id, "incident.reminder", get_utc_now(), incident))
        self.queue.reschedule_reminder(incident_id, time.time() + self.channel.repeat_s)
        return True

    def _send_notification(
        self, notification: Notification, entry: bytes = b"", receipts: frozenset[str] | None = None
    ) -> bool:
        """Return True if every target has accepted `notification`. `receipts` is given only for a retry."""
        outgoing, snapshot, is_delivered = notification, None, False
        if incident := notification.incident:
            links = self._sign_links(incident.id, incident.has_snapshot)
            outgoing = notification.model_copy(update={"links": links})
            # On MQTT, a retry's snapshot would replace the retained snapshot of a later incident.
            if receipts is None or self.channel.kind != "mqtt":
                snapshot = self._read_snapshot(incident.id)
        try:
            warning = self.sender.send_notification(outgoing, snapshot, receipts or frozenset())
        except IncompleteDeliveryError as error:
            if receipts is None:
                log.warning("channel %r has not delivered a notification in full: %s", self.channel.name, error)
            self.queue.defer_entry(entry, Retry(notification=notification, receipts=error.receipts))
            self._report_error(str(error))
        except PermanentDeliveryError as error:
            self._rejection_count += 1
            if self._rejection_count < MAX_REJECTIONS:
                raise
            log.warning("channel %r rejected a notification, which was dropped: %s", self.channel.name, error)
            self.queue.mark_dropped(entry, str(error))
        else:
            self.queue.mark_delivered(entry, self._state_error, warning)
            is_delivered = True
        self._rejection_count = 0
        return is_delivered

    def _sign_links(self, incident_id: str, has_snapshot: bool) -> NotificationLinks:
        # Signed at send time, so that a notification delayed by an outage does not arrive with expired links.
        return NotificationLinks(
            snapshot=self._base_url + self.store.links.sign_link(incident_id, "snapshot") if has_snapshot else None,
            clip=self._base_url + self.store.links.sign_link(incident_id, "clip"),
            console=f"{self._base_url}/#/incidents/{quote(incident_id, safe='')}",
        )

    def _read_snapshot(self, incident_id: str) -> bytes | None:
        if self.channel.kind == "webhook" or not self.channel.attach_snapshot:
            return None
        try:
            jpeg = self.store.incidents.read_evidence(incident_id, "snapshot")
            # The stored incident matches the stored snapshot, and the notification's may be older.
            incident = self.store.incidents.get(incident_id)
            return draw_boxes(jpeg, incident.objects) if jpeg and incident else jpeg
        except Exception:  # Each remote store has its own exception types, and none may delay the alert.
            return None


class HeartbeatChannelWorker(ChannelWorker):
    """Sends a periodic request only while a watch worker is ready, so that a monitor also detects a worker outage."""

    _due_s = 0.0

    def send_next(self) -> bool:
        if time.monotonic() >= self._due_s:
            if not any(worker.ready for worker in self.store.workers.list_alive("watch")):
                raise DeliveryError("the heartbeat is not sent, because no watch worker is running")
            self.sender.send_notification(build_test_notification(), None)
            self.queue.mark_delivered()
            self._due_s = time.monotonic() + self.channel.interval_s
        return False


class MqttChannelWorker(ChannelWorker):
    """Also publishes each camera's retained state. It reads that from the store, so no filter or outage affects it."""

    _state_version: object = None

    def send_next(self) -> bool:
        sender = cast(MqttSender, self.sender)
        period = time.monotonic() // STATE_REFRESH_INTERVAL_S
        stream_revision = self.store.get_revisions()["streams"]
        version = (self.store.events.get_latest_id(), stream_revision, period, sender.ensure_connected())
        if version != self._state_version:
            had_error = self._state_error or self._failure_count or self._state_version is None
            messages, topics = self._read_state()
            self._state_error = sender.publish_retained(messages | dict.fromkeys(self.queue.get_topics() - topics, ""))
            self.queue.set_topics(topics)
            self._state_version = version
            # While notifications are waiting, only a delivery shows that the channel has recovered.
            if self._state_error or (had_error and not self.queue.get_status().waiting):
                self.queue.set_error(self._state_error)
        return super().send_next()

    def _read_state(self) -> tuple[dict[str, str], set[str]]:
        """Return the retained messages by topic, and every topic in use, including those of the snapshots."""
        open_labels = defaultdict(set)
        for _, incident in self.store.incidents.find_records(IncidentQuery(flags={"open": True})):
            open_labels[incident.stream_id].add(incident.label)
        cameras = [stream for stream in self.store.streams.list_all() if stream.kind == "camera"]
        messages = {**build_retained_messages(self.channel, camera, open_labels[camera.id]) for camera in cameras}
        return messages, {*messages, *(f"{get_camera_topic(self.channel, camera.id)}/snapshot" for camera in cameras)}


def _compute_backoff_s(failure_count: int) -> float:
    return min(MIN_BACKOFF_S * 2 ** min(failure_count, 10), MAX_BACKOFF_S)


WORKER_TYPES: dict[str, type[ChannelWorker]] = {"heartbeat": HeartbeatChannelWorker, "mqtt": MqttChannelWorker}
