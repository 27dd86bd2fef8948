"""A channel's username and password, which are in their own fields or in its URL."""

from urllib.parse import unquote, urlsplit

from schemas.channels import ChannelChange, StoredChannel
from schemas.saved_credentials import retain_credential


def get_credentials(channel: StoredChannel) -> tuple[str, str]:
    """Return the username and the password, from their fields or else from the URL. An apprise channel has none."""
    if channel.kind == "apprise":
        return "", ""
    url = urlsplit(channel.url)
    return channel.username or unquote(url.username or ""), channel.password or unquote(url.password or "")


def resolve_credentials(channel: StoredChannel, change: ChannelChange) -> tuple[str | None, str | None]:
    """Return the username and the password for `change.url`. Raise `InputError` if they must be given again."""
    url = urlsplit(change.url)
    credentials = {}
    for name, stored in zip(("username", "password"), get_credentials(channel), strict=True):
        if name in change.model_fields_set:
            credentials[name] = getattr(change, name)
        elif getattr(url, name) is not None:
            credentials[name] = None  # The value in the URL applies.
        else:
            credentials[name] = retain_credential(stored, channel.url, change.url) or None
    return credentials["username"], credentials["password"]
