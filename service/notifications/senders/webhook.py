"""Sends signed webhooks, as standardwebhooks.com specifies them, and heartbeat requests."""

import logging
from functools import cache, cached_property

import httpx
from standardwebhooks import Webhook

from schemas.channels import StoredChannel
from schemas.errors import InputError
from schemas.host_policy import resolve_allowed_addresses
from schemas.notifications import Notification
from schemas.streams import get_utc_now
from service.notifications.credentials import get_credentials
from service.notifications.senders.base import (
    PERMANENT_STATUSES,
    TIMEOUT_S,
    DeliveryError,
    PermanentDeliveryError,
    Sender,
    create_tls_context,
    split_url,
    to_delivery_error,
)

# httpx logs each request's URL, including any token in it.
logging.getLogger("httpx").setLevel(logging.WARNING)

# Loading CA certificates is slow and uses memory, so channels share one context.
_get_ssl_context = cache(httpx.create_ssl_context)


class HttpSender(Sender):
    def __init__(self, channel: StoredChannel) -> None:
        super().__init__(channel)
        self.target = split_url(channel.url, ("http", "https")).netloc.rpartition("@")[2]
        try:
            self._url = httpx.URL(channel.url)
        except httpx.InvalidURL, UnicodeError:
            raise InputError("the URL's host is not a valid name or address") from None
        resolve_allowed_addresses(self._url.host)
        self._private_tls_context = create_tls_context(channel.ca_certificate) if channel.ca_certificate else None

    @cached_property
    def _client(self) -> httpx.Client:
        credentials = get_credentials(self.channel)
        return httpx.Client(
            auth=credentials if any(credentials) else None,
            verify=self._private_tls_context or _get_ssl_context(),
            timeout=TIMEOUT_S,
            headers={"user-agent": "Watchword"},
        )

    def _send_request(self, method: str, body: bytes | None = None, headers: dict[str, str] | None = None) -> None:
        resolve_allowed_addresses(self._url.host)
        try:
            # The response body is never read, so that a very large or endless one costs nothing.
            with self._client.stream(method, self._url, content=body, headers=headers) as response:
                status = response.status_code
        except (httpx.HTTPError, httpx.InvalidURL, UnicodeError) as error:
            raise to_delivery_error(error) from None
        if not response.is_success:
            hint = "; redirects are not followed, so give the final URL" if response.is_redirect else ""
            error_type = PermanentDeliveryError if status in PERMANENT_STATUSES else DeliveryError
            raise error_type(f"the receiver answered HTTP {status}{hint}")

    def close(self) -> None:
        if "_client" in vars(self):
            self._client.close()


class WebhookSender(HttpSender):
    def send_notification(
        self, notification: Notification, snapshot: bytes | None, receipts: frozenset[str] = frozenset()
    ) -> None:
        body, now = notification.model_dump_json().encode(), get_utc_now()
        headers = {
            "content-type": "application/json",
            "webhook-id": notification.id,
            "webhook-timestamp": str(int(now.timestamp())),
            "webhook-signature": Webhook(self.channel.secret or "").sign(notification.id, now, body),
        }
        self._send_request("POST", body, headers)


class HeartbeatSender(HttpSender):
    def send_notification(
        self, notification: Notification, snapshot: bytes | None, receipts: frozenset[str] = frozenset()
    ) -> None:
        self._send_request("GET")
