"""Certificate verification for `rtsps` cameras, which precedes sending the password.

FFmpeg does the authoritative check, on the connection that it then uses. The handshakes here only determine its
options, and the reason for a rejection.
"""

import hashlib
import re
import socket
import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any
from urllib.parse import urlsplit

import certifi

from schemas.errors import InputError

DEFAULT_PORT = 322
TRUST_FRAGMENT = re.compile(r"#(?:sha256=(?P<pin>[0-9a-f:]*)|unverified)$", re.IGNORECASE)
UNVERIFIED_HINT = "to connect with no check, end the address with #unverified"


def strip_trust_fragment(url: str) -> str:
    return TRUST_FRAGMENT.sub("", url) if url.startswith("rtsps:") else url


@contextmanager
def prepare_tls_options(url: str, address: str, timeout_s: float) -> Iterator[dict[str, str]]:
    """Yield FFmpeg's options for `url` at `address`. Raises InputError if untrusted, or OSError if unreachable."""
    parts, fragment = urlsplit(url), TRUST_FRAGMENT.search(url)
    if parts.scheme != "rtsps":
        yield {}
        return
    if fragment and fragment["pin"] is None:
        yield {"tls_verify": "0"}
        return

    def fetch_certificate(context: ssl.SSLContext, binary: bool = False) -> Any:
        with (
            socket.create_connection((address, parts.port or DEFAULT_PORT), timeout_s) as tcp_socket,
            context.wrap_socket(tcp_socket, server_hostname=parts.hostname) as tls_socket,
        ):
            return tls_socket.getpeercert(binary)

    certificate = fetch_certificate(_create_context(), binary=True)
    fingerprint = hashlib.sha256(certificate).hexdigest()
    pin_hint = f"If it is the camera's own, end the address with #sha256={fingerprint}"
    if fragment and fragment["pin"].replace(":", "").lower() != fingerprint:
        raise InputError(f"the camera's certificate is not the one that was trusted. {pin_hint}")
    trusted_pem = ssl.DER_cert_to_PEM_cert(certificate).encode() if fragment else _load_ca_bundle()
    with NamedTemporaryFile(prefix="watchword-", suffix=".pem") as file:
        file.write(trusted_pem)
        file.flush()
        try:
            details = fetch_certificate(_create_context(file.name, check_name=not fragment))
        except ssl.SSLCertVerificationError as error:
            if fragment:
                reason = f"the camera's certificate is not valid ({error.verify_message}): {UNVERIFIED_HINT}"
                raise InputError(reason) from None
            raise InputError(f"no known authority vouches for the camera's certificate. {pin_hint}") from None
        host_option = {"verifyhost": _get_certificate_name(details)} if fragment else {}
        yield {"tls_verify": "1", "ca_file": file.name} | host_option


def _load_ca_bundle() -> bytes:
    """Read the system's CA bundle, or SSL_CERT_FILE. FFmpeg's default is a path on the machine that built it."""
    return Path(ssl.get_default_verify_paths().cafile or certifi.where()).read_bytes()


def _create_context(ca_file: str | None = None, check_name: bool = False) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.set_ciphers("DEFAULT:@SECLEVEL=1")  # Cameras use old ciphers. FFmpeg decides which are too weak.
    context.check_hostname = check_name
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    if ca_file:
        context.load_verify_locations(ca_file)
    else:
        context.verify_mode = ssl.CERT_NONE
    return context


def _get_certificate_name(details: dict[str, Any]) -> str:
    """Return a host name that the certificate covers. FFmpeg always checks one, and the URL's seldom matches."""
    names = [name for field, name in details.get("subjectAltName", ()) if field in ("DNS", "IP Address")]
    names += [name for rdn in details["subject"] for field, name in rdn if field == "commonName"]
    if not names:
        raise InputError(f"the camera's certificate names no host: {UNVERIFIED_HINT}")
    return str(names[0]).replace("*", "any")
