"""Records which key encrypts the stored secrets, rejects any other key, and replaces a lost one."""

import base64
import json
import logging
import secrets
from functools import partial

from schemas.camera_urls import REDACTED
from schemas.channels import StoredChannel
from schemas.errors import InputError
from schemas.storage import keys
from schemas.storage.connection import RedisClient, decode_fields
from schemas.storage.encryption import SecretCipher
from schemas.streams import StreamConfig

log = logging.getLogger(__name__)

LOST_URL = "lost-with-encryption-key"
"""Replaces a discarded channel URL or camera path."""


def register_key(redis: RedisClient, cipher: SecretCipher, lost_key_id: str | None) -> None:
    """Raise InputError if the secrets have another key, unless its id is `lost_key_id`: then discard them."""
    watched_keys = (keys.ENCRYPTION_KEY_INFO, keys.SOURCE_URLS, keys.CHANNELS)
    if redis.transaction(partial(_register_key, cipher, lost_key_id), *watched_keys, value_from_callable=True):
        log.warning("The secrets of the lost key are discarded. Enter each camera's and channel's URL again.")


def _register_key(cipher: SecretCipher, lost_key_id: str | None, transaction: RedisClient) -> bool:
    """Return whether secrets are discarded."""
    registered = decode_fields(transaction.hgetall(keys.ENCRYPTION_KEY_INFO))
    if not registered:
        transaction.multi()
    elif cipher.has_key() and registered["id"] == cipher.compute_fingerprint("key"):
        return False
    elif registered["id"] == lost_key_id:
        _discard_secrets(cipher, transaction)
    else:
        raise InputError(
            f"the encryption key in {cipher.describe_key_source()} is {'wrong' if cipher.has_key() else 'missing'}. "
            f"Camera and channel secrets were encrypted with the key in {registered['source']}: restore that file, or "
            "set WATCHWORD_ENCRYPTION_KEY to that key. If it is lost, start once with "
            f"WATCHWORD_LOST_KEY_ID={registered['id']}, then enter the URL and credentials of each camera and "
            "channel again; all other data is kept"
        )
    key_info = {"id": cipher.compute_fingerprint("key"), "source": cipher.describe_key_source()}
    transaction.hset(keys.ENCRYPTION_KEY_INFO, mapping=key_info)
    return bool(registered)


def _discard_secrets(cipher: SecretCipher, transaction: RedisClient) -> None:
    """Start the transaction. Each camera keeps its displayed URL, and each channel its options and its queue."""
    configs = map(StreamConfig.model_validate_json, transaction.hvals(keys.STREAMS))
    channels = map(json.loads, transaction.hvals(keys.CHANNELS))
    transaction.multi()
    transaction.delete(keys.LINK_SIGNING_KEY)
    for config in configs:
        if config.url:  # With no path at all, a recorder could serve another camera's video.
            transaction.hset(keys.SOURCE_URLS, config.id, cipher.encrypt_text(config.url.replace(REDACTED, LOST_URL)))
    for fields in channels:
        del fields["secrets"]
        channel = StoredChannel(
            **fields, url=LOST_URL, secret=f"whsec_{base64.b64encode(secrets.token_bytes(32)).decode()}"
        )
        transaction.hset(keys.CHANNELS, channel.id, cipher.encrypt_channel(channel))
