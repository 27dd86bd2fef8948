"""Sends to chat, mail and push services through apprise."""

import hashlib
import logging
import re
from dataclasses import dataclass

from apprise import Apprise, AppriseAsset, NotifyFormat, NotifyType
from apprise.attachment.memory import AttachMemory
from apprise.manager_plugins import NotificationManager
from apprise.plugins.base import _delivery_memo, _delivery_tracker
from apprise.plugins.email import NotifyEmail

from schemas.channels import StoredChannel
from schemas.errors import InputError
from schemas.host_policy import resolve_allowed_addresses
from schemas.notifications import Notification
from service.notifications.senders.base import PERMANENT_STATUSES, DeliveryError, IncompleteDeliveryError, Sender

# With apprise's default of 4 s, a slow server would receive each message again on every retry.
MIN_TIMEOUT_S = 30.0
# These plugins run a program, or access a desktop, log, printer or device on the gateway's host.
LOCAL_PLUGINS = {"blink1", "cups", "dbus", "glib", "gnome", "ipp", "macosx", "swiftdialog", "syslog", "windows"}
# Even in plain text, some chat services interpret @everyone as a mention, and [text](url) as a link.
MARKUP = re.compile(r"(?<![^\W_])@(?=\S)|\](?=\()")

ASSET = AppriseAsset(
    app_id="Watchword",
    app_desc="Watchword",
    app_url="",
    image_url_mask="",
    image_url_logo="",
    image_path_mask=False,
    # Options such as ?template= and ?pgpkey= would read any local file, or fetch any URL.
    reject_path="*",
    reject_url="*",
    http_redirects=False,
    interpret_emojis=False,
    # Send on the calling thread: in apprise's shared pool, one blocked service could delay others.
    async_mode=False,
    service_timeout=0,
)

# Its warnings quote parts of URLs. A channel's status reports failures instead.
logging.getLogger("apprise").propagate = False


@dataclass
class DeliveryTracker:
    """Replaces the set in which plugins record the targets that have accepted a message, and which they then skip.

    It holds digests, because a target can be a secret.
    """

    notification_id: str
    receipts: set[str]

    def add(self, target: object) -> None:
        self.receipts.add(self._compute_receipt(target))

    def __contains__(self, target: object) -> bool:
        return self._compute_receipt(target) in self.receipts

    def _compute_receipt(self, target: object) -> str:
        return hashlib.sha256(repr((self.notification_id, target)).encode()).hexdigest()[:16]


class AppriseSender(Sender):
    def __init__(self, channel: StoredChannel) -> None:
        super().__init__(channel)
        if channel.ca_certificate:
            raise InputError("an apprise channel cannot use ca_certificate: set REQUESTS_CA_BUNDLE for the gateway")
        # Checked before instantiation, which already accesses the host for some plugins.
        plugins, scheme = NotificationManager(), channel.url.partition("://")[0].strip().lower()
        if scheme in plugins and _is_local_plugin(plugins[scheme]):
            raise InputError("this kind of URL acts on the gateway's host, which is not allowed")
        self._service = Apprise.instantiate(channel.url, asset=ASSET)
        if self._service is None or _is_local_plugin(type(self._service)):
            raise InputError("apprise cannot use this URL: its scheme is unknown or unavailable, or a part is missing")
        # The URL's own options could enable these, and `optional` reports a failure as a success.
        self._service.redirects = self._service.optional = False
        self._service.retry = 0  # With retries, apprise would replace the DeliveryTracker with an empty set.
        self._service.socket_read_timeout = max(self._service.socket_read_timeout, MIN_TIMEOUT_S)
        self._service.socket_connect_timeout = max(self._service.socket_connect_timeout, MIN_TIMEOUT_S)
        if isinstance(self._service, NotifyEmail):
            _convert_copies_to_targets(self._service)
        self.target = str(self._service.service_name)
        self._validate_hosts()

    def _validate_hosts(self) -> None:
        # A hosted service's URL has a token or a topic in the host field, which must not be sent to a DNS server.
        is_self_hosted = "host" in self._service.template_tokens and getattr(self._service, "mode", None) != "cloud"
        for host in (is_self_hosted and self._service.host, getattr(self._service, "smtp_host", None)):
            if host:
                resolve_allowed_addresses(host)

    def send_notification(
        self, notification: Notification, snapshot: bytes | None, receipts: frozenset[str] = frozenset()
    ) -> str | None:
        self._validate_hosts()
        tracker, warning = DeliveryTracker(notification.id, set(receipts)), None
        with _delivery_tracker.set(tracker), _delivery_memo.set({}):
            if snapshot and self._service.attachment_support:
                attachment = AttachMemory(snapshot, name="snapshot.jpg", mimetype="image/jpeg")
                try:
                    self._send_message(notification, attachment, tracker)
                    return None
                except DeliveryError as error:  # Many servers disable attachments, so fall back to the text alone.
                    warning = f"the latest notification was sent without its snapshot: {error}"
            self._send_message(notification, None, tracker)
        return warning

    def _send_message(
        self, notification: Notification, attachment: AttachMemory | None, tracker: DeliveryTracker
    ) -> None:
        links = (notification.links.snapshot, notification.links.console)
        result = Apprise(self._service, asset=ASSET).notify(
            title=_escape_markup(notification.title),
            body="\n".join(
                [_escape_markup(notification.text), *(url for url in links if url and url.startswith("http"))]
            ),
            body_format=NotifyFormat.TEXT,
            notify_type=NotifyType.WARNING if notification.alarming else NotifyType.INFO,
            attach=attachment,
        )
        if not result:
            status = re.search(r"error=(\d{3})\b", " ".join(entry.message for entry in result.logs()))
            cause = f"answered HTTP {status[1]}" if status else "could not be reached, or rejected the message"
            if tracker.receipts or (status and int(status[1]) in PERMANENT_STATUSES):
                scope = ", for some of the URL's targets" if tracker.receipts else ""
                raise IncompleteDeliveryError(f"{self.target} {cause}{scope}", frozenset(tracker.receipts))
            raise DeliveryError(f"{self.target} {cause}")


def _convert_copies_to_targets(service: NotifyEmail) -> None:
    """Send each `cc` and `bcc` address its own message, because apprise retries a whole message if one is refused."""
    copies = (service.cc | service.bcc) - {address for _, address in service.targets}
    service.targets += [(False, address) for address in sorted(copies)]
    service.cc, service.bcc = set(), set()


def _is_local_plugin(plugin: type) -> bool:
    return bool(LOCAL_PLUGINS & set(plugin.__module__.split(".")))


def _escape_markup(text: str) -> str:
    return MARKUP.sub("\\g<0>\N{ZERO WIDTH SPACE}", text)
