"""Camera URL parsing and validation. No error message includes the URL, because it may contain a password."""

import re
from dataclasses import dataclass, field, replace
from urllib.parse import quote, unquote_to_bytes

from schemas.errors import InputError
from schemas.host_policy import resolve_allowed_addresses
from schemas.limits import MAX_URL_CHARS
from schemas.saved_credentials import retain_credential

REDACTED = "…"
URL = re.compile(r"(?P<scheme>rtsps?)://(?:(?P<userinfo>[^/]*)@)?(?P<authority>[^/?#]*)(?P<resource>.*)", re.I | re.A)
AUTHORITY = re.compile(r"(?P<host>[a-z0-9_][a-z0-9._-]{0,252}|\[[0-9a-f:.]+\])(?::(?P<port>[0-9]{1,5}))?", re.I | re.A)
CREDENTIAL_PARAMETER = re.compile(r"(?:user|username|pass|password|pwd)=[^&/]*", re.I)
CREDENTIALS_HINT = "give the username and the password in their own fields"


@dataclass(frozen=True)
class CameraUrl:
    scheme: str
    authority: str
    host: str
    resource: str = field(repr=False)
    username: bytes = field(repr=False)
    password: bytes = field(repr=False)

    @property
    def source(self) -> str:
        """The complete URL that the decoder opens. It is a secret."""
        userinfo = f"{quote(self.username, safe='')}:{quote(self.password, safe='')}@"
        return f"{self.scheme}://{userinfo if self.username or self.password else ''}{self.authority}{self.resource}"

    @property
    def redacted(self) -> str:
        """The scheme and authority only: cameras accept secrets in the path and query, in no standard format."""
        return f"{self.scheme}://{self.authority}" + (f"/{REDACTED}" if self.resource.strip("/") else "")


def parse_camera_url(url: str, username: str | None = None, password: str | None = None) -> CameraUrl:
    """Parse an RTSP URL. Its credentials are percent-decoded; `username` and `password` override them verbatim."""
    url = url.strip()
    if len(url) > MAX_URL_CHARS:
        raise InputError(f"the URL is over the limit of {MAX_URL_CHARS} characters")
    if not url.isprintable():
        raise InputError("the URL contains a line break or another unprintable character")
    if not (parts := URL.fullmatch(url)):
        raise InputError("a camera URL must begin with rtsp:// or rtsps://")
    url_username, _, url_password = (parts["userinfo"] or "").partition(":")
    # An @ after the host may terminate a password that contains a /, unless it is in a credential parameter's value.
    if "@" in CREDENTIAL_PARAMETER.sub("", parts["resource"]) or re.search(r"[?#]", url_username):
        raise InputError(f"the URL's credentials are ambiguous: {CREDENTIALS_HINT}, and write any other @ as %40")
    if REDACTED in parts["resource"]:
        raise InputError("this is the redacted URL, with its path hidden: give the complete URL")
    authority = AUTHORITY.fullmatch(parts["authority"])
    if not authority or not 0 < int(authority["port"] or 554) < 65536:
        raise InputError(f"the URL has no valid host and port, like rtsp://192.168.1.20:554/stream; {CREDENTIALS_HINT}")
    return CameraUrl(
        scheme=parts["scheme"].lower(),
        authority=parts["authority"].lower(),
        host=authority["host"].strip("[]").lower(),
        resource=quote(parts["resource"], safe="%/?#[]@!$&'()*+,;=:"),
        username=username.encode() if username else unquote_to_bytes(url_username),
        password=password.encode() if password else unquote_to_bytes(url_password),
    )


def change_camera_url(old: CameraUrl, url: str | None, username: str | None, password: str | None) -> CameraUrl:
    """Apply a change to `old`. A credential that is None, and is not in `url`, is retained if its origin is."""
    new = old if url is None else validate_camera_url(url)
    userinfo = (parts["userinfo"] or "") if (parts := URL.fullmatch((url or "").strip())) else ""

    def select_credential(given: str | None, is_in_url: bool, from_url: bytes, saved: bytes) -> bytes:
        if given is not None:
            return given.encode()
        return from_url if is_in_url else retain_credential(saved, old.redacted, new.redacted)

    return replace(
        new,
        username=select_credential(username, bool(userinfo), new.username, old.username),
        password=select_credential(password, ":" in userinfo, new.password, old.password),
    )


def validate_camera_url(url: str, username: str | None = None, password: str | None = None) -> CameraUrl:
    """Parse the URL and check the host policy, which blocks on DNS. An unresolved host passes: it is just offline."""
    camera_url = parse_camera_url(url, username, password)
    resolve_allowed_addresses(camera_url.host)
    return camera_url
