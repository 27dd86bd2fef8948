"""Notification channels. They require the admin role, and their secrets cannot be read back."""

import base64
import secrets

from fastapi import APIRouter, Depends, Request, Response

from schemas.channels import Channel, ChannelChange, ChannelList, ChannelTest, CreatedChannel, NewChannel, StoredChannel
from schemas.limits import MAX_NAME_CHARS
from schemas.storage import Store
from schemas.streams import generate_id
from service.api.dependencies import StoreDependency, require_admin, require_found
from service.api.etags import IfMatch, set_etag
from service.notifications.credentials import get_credentials, resolve_credentials
from service.notifications.senders.factory import create_sender, send_test_notification

CONNECTION_FIELDS = {"url", "username", "password", "secret", "ca_certificate", "topic", "discovery_topic"}

router = APIRouter(prefix="/channels", tags=["channels"], dependencies=[Depends(require_admin)])


@router.get("")
def list_channels(store: StoreDependency) -> ChannelList:
    return ChannelList(channels=[_to_response(store, channel) for channel in store.channels.list_all()])


@router.post("", status_code=201)
def add_channel(new: NewChannel, store: StoreDependency, request: Request, response: Response) -> CreatedChannel:
    """Add a channel. It is notified of later events only. A generated signing secret is returned only here."""
    channel = StoredChannel(**dict(new), id=generate_id(), target="", created_at=store.channels.get_server_time())
    if channel.kind == "webhook" and not channel.secret:
        channel.secret = "whsec_" + base64.b64encode(secrets.token_bytes(32)).decode()
    channel.base_url = channel.base_url or _get_base_url(request)
    store.channels.add(_resolve_target(channel))
    set_etag(response, _get_etag_state(channel))
    return CreatedChannel(**dict(_to_response(store, channel)), secret=None if new.secret else channel.secret)


@router.get("/{channel_id}")
def get_channel(channel_id: str, store: StoreDependency, response: Response) -> Channel:
    channel = require_found(store.channels.get(channel_id), "channel")
    set_etag(response, _get_etag_state(channel))
    return _to_response(store, channel)


@router.patch("/{channel_id}", name="change_channel")
def update_channel(
    channel_id: str,
    change: ChannelChange,
    precondition: IfMatch,
    store: StoreDependency,
    request: Request,
    response: Response,
) -> Channel:
    """Update the given fields. Queued notifications go to the new URL, and are kept while the channel is disabled.

    A new scheme, host or port requires `username` and `password` again, if the channel has them.
    """

    def apply_change(channel: StoredChannel) -> StoredChannel:
        precondition.require_match(_get_etag_state(channel), "channel")
        return _apply_change(channel, change, _get_base_url(request))

    updated = require_found(store.channels.update(channel_id, apply_change), "channel")
    set_etag(response, _get_etag_state(updated))
    if change.model_fields_set & CONNECTION_FIELDS:
        store.channels.get_queue(channel_id).clear_problems()
    return _to_response(store, updated)


@router.delete("/{channel_id}", status_code=204)
def delete_channel(channel_id: str, precondition: IfMatch, store: StoreDependency) -> None:
    precondition.require_match(_get_etag_state(require_found(store.channels.get(channel_id), "channel")), "channel")
    store.channels.remove(channel_id)


@router.post("/{channel_id}/test")
def test_channel(channel_id: str, store: StoreDependency) -> ChannelTest:
    """Send one test notification immediately. Return the result, which also sets `status.error`."""
    result = send_test_notification(require_found(store.channels.get(channel_id), "channel"))
    store.channels.get_queue(channel_id).set_error(result.error)
    return result


@router.delete("/{channel_id}/waiting", status_code=204)
def discard_waiting(channel_id: str, store: StoreDependency) -> None:
    """Discard the waiting notifications, which count as dropped, and cancel the reminders."""
    require_found(store.channels.get(channel_id), "channel")
    store.channels.get_queue(channel_id).discard_waiting()


@router.post("/{channel_id}/acknowledge", status_code=204)
def acknowledge_dropped(channel_id: str, store: StoreDependency) -> None:
    """Reset `status.dropped_unacknowledged`, which removes this channel's dropped notifications from `degraded`."""
    require_found(store.channels.get(channel_id), "channel")
    store.channels.get_queue(channel_id).acknowledge_dropped()


def _get_base_url(request: Request) -> str:
    return str(request.base_url).rstrip("/")


def _get_etag_state(channel: StoredChannel) -> tuple[str, int]:
    return channel.id, channel.revision


def _apply_change(channel: StoredChannel, change: ChannelChange, default_base_url: str) -> StoredChannel:
    updated = channel.model_copy(update={**change.model_dump(exclude_unset=True), "revision": channel.revision + 1})
    updated.secret = updated.secret or channel.secret
    updated.base_url = updated.base_url or default_base_url
    if change.model_fields_set & {"url", "ca_certificate"}:
        _resolve_target(updated)
    if change.url and channel.kind != "apprise":
        updated.username, updated.password = resolve_credentials(channel, change)
    updated.name = updated.name or updated.target[:MAX_NAME_CHARS]
    return updated


def _resolve_target(channel: StoredChannel) -> StoredChannel:
    channel.target = create_sender(channel).target
    channel.name = channel.name or channel.target[:MAX_NAME_CHARS]
    return channel


def _to_response(store: Store, channel: StoredChannel) -> Channel:
    fields = channel.model_dump(include=set(Channel.model_fields))
    status = store.channels.get_queue(channel.id).get_status()
    return Channel(**fields, has_credentials=any(get_credentials(channel)), status=status)
