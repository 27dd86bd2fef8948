"""The interface and the errors that all senders share."""

import socket
import ssl
from urllib.parse import SplitResult, urlsplit

from schemas.channels import StoredChannel
from schemas.errors import InputError
from schemas.notifications import Notification

TIMEOUT_S = 10
# These reject the message itself. Any other status points to the receiver or the settings, which can be fixed.
PERMANENT_STATUSES = {400, 409, 413, 415, 422}


class DeliveryError(Exception):
    """A retryable failure. The message names the cause and contains no secret."""


class PermanentDeliveryError(DeliveryError):
    """The receiver is available, and rejects this particular notification."""


class IncompleteDeliveryError(DeliveryError):
    """A target has not accepted this notification, but later ones may be deliverable.

    `receipts` identifies the targets that have accepted it.
    """

    def __init__(self, message: str, receipts: frozenset[str]) -> None:
        super().__init__(message)
        self.receipts = receipts


class Sender:
    """The constructor validates the channel's URL, raising `InputError`, and does not connect.

    The host is validated again before each connection, because its DNS record can change.
    """

    target: str  # Displayed instead of the URL, which may contain secrets.

    def __init__(self, channel: StoredChannel) -> None:
        self.channel = channel

    def send_notification(
        self, notification: Notification, snapshot: bytes | None, receipts: frozenset[str] = frozenset()
    ) -> str | None:
        """Send to each target that is not in `receipts`. Return a warning if `snapshot` had to be omitted."""
        raise NotImplementedError

    def close(self) -> None:
        """Close the connection, if there is one."""


def split_url(url: str, schemes: tuple[str, ...]) -> SplitResult:
    try:
        parts = urlsplit(url)
        is_valid = parts.scheme in schemes and parts.hostname and parts.port != 0 and url.isprintable()
    except ValueError:
        is_valid = False
    if not is_valid:
        formats = " or ".join(f"{scheme}://host" for scheme in schemes)
        raise InputError(f"the URL must look like {formats}; a password with special characters goes in its own field")
    return parts


def create_tls_context(ca_certificate: str | None) -> ssl.SSLContext:
    """Trust only the PEM certificates in `ca_certificate`, or the system's CAs if there are none."""
    # Not create_default_context: its VERIFY_X509_STRICT rejects a CA that `openssl req -x509` creates by default.
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    if not ca_certificate:
        context.load_default_certs()
        return context
    try:
        context.load_verify_locations(cadata=ca_certificate.encode("ascii", "ignore").decode())
    except ssl.SSLError, ValueError:
        raise InputError("ca_certificate must be PEM text that contains -----BEGIN CERTIFICATE-----") from None
    return context


def to_delivery_error(error: BaseException) -> DeliveryError:
    """Map a network error to a fixed message, because the libraries' own messages quote the URL."""
    messages: dict[type[BaseException], str] = {
        socket.gaierror: "the host name is unknown",
        ssl.SSLCertVerificationError: "the receiver's TLS certificate is not trusted",
        ssl.SSLError: "the TLS handshake failed; check the scheme and the port",
        ConnectionRefusedError: "the connection was refused",
        TimeoutError: "the receiver did not answer in time",
    }
    cause: BaseException | None = error
    while cause is not None:
        for error_type, message in messages.items():
            if isinstance(cause, error_type):
                return DeliveryError(message)
        cause = cause.__cause__ or cause.__context__
    return DeliveryError("the connection failed")
