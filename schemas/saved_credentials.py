"""A camera's or a channel's saved credentials are valid only for the scheme, host and port that they were given for."""

from urllib.parse import urlsplit

from schemas.errors import InputError

DEFAULT_PORTS = {"http": 80, "https": 443, "mqtt": 1883, "mqtts": 8883, "rtsp": 554, "rtsps": 322}


def retain_credential[T: (str, bytes)](saved: T, old_url: str, new_url: str) -> T:
    """Return `saved`, a username or a password. Raise InputError if it would be sent to another origin.

    Otherwise a caller could read a password back, by pointing its camera or channel at their own server.
    """
    if saved and _get_origin(old_url) != _get_origin(new_url):
        raise InputError(
            "the scheme, host or port has changed: enter the username and password again, or remove them"
            ' (in the API, set `username` and `password` to "")'
        )
    return saved


def _get_origin(url: str) -> tuple[str, str | None, int | None]:
    parts = urlsplit(url)
    return parts.scheme, parts.hostname, parts.port or DEFAULT_PORTS.get(parts.scheme)
