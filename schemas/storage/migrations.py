"""The stored format's version, and the migration from older versions. Every process runs it at startup."""

import logging
import re
import time
from functools import partial

from redis import ResponseError

from schemas.channels import StoredChannel
from schemas.errors import InputError
from schemas.storage import keys
from schemas.storage.connection import RedisClient
from schemas.storage.encryption import SecretCipher

log = logging.getLogger(__name__)

FORMAT_VERSION = 2
"""The version of the Redis data format and of the media store's layout. Format 1 has secrets in clear text."""
POLL_INTERVAL_S = 0.05


def validate_format(redis: RedisClient) -> None:
    """Raise InputError if a later version wrote the stored data."""
    if (version := int(redis.get(keys.FORMAT) or FORMAT_VERSION)) > FORMAT_VERSION:
        raise InputError(f"the stored data is in format {version}; this Watchword reads format {FORMAT_VERSION}")


def migrate_format(redis: RedisClient, cipher: SecretCipher) -> None:
    """Migrate to FORMAT_VERSION. It is safe to interrupt, and to run in several processes at once."""
    redis.transaction(partial(_encrypt_secrets, cipher), keys.FORMAT, keys.SOURCE_URLS, keys.CHANNELS)
    redis.transaction(partial(_encrypt_link_key, cipher), keys.LINK_SIGNING_KEY)
    if not redis.exists(keys.PENDING_AOF_REWRITE):
        return
    if failure := _rewrite_aof(redis):
        log.warning(
            "Redis's append-only file still holds secrets in clear text, because its rewrite failed (%s). "
            "The next start tries again.",
            failure,
        )
    else:
        redis.delete(keys.PENDING_AOF_REWRITE)


def _encrypt_secrets(cipher: SecretCipher, transaction: RedisClient) -> None:
    if (version := int(transaction.get(keys.FORMAT) or 0)) == FORMAT_VERSION:
        return
    # A Redis that lost its data while the service ran has no version, and may hold records of either format.
    urls = {key: url for key, url in transaction.hgetall(keys.SOURCE_URLS).items() if b":" in url}
    channels = {key: body for key, body in transaction.hgetall(keys.CHANNELS).items() if b'"secrets":' not in body}
    temporary_keys = transaction.keys(keys.build_temporary_source_key("*")) if version else []
    transaction.multi()
    for stream_id, url in urls.items():
        transaction.hset(keys.SOURCE_URLS, stream_id, cipher.encrypt_text(url.decode()))
    for channel_id, body in channels.items():
        transaction.hset(keys.CHANNELS, channel_id, cipher.encrypt_channel(StoredChannel.model_validate_json(body)))
    for key in temporary_keys:
        transaction.delete(key)
    if version or urls or channels:
        transaction.set(keys.PENDING_AOF_REWRITE, 1)
        transaction.set(keys.LINK_TOKEN_FINGERPRINT, "")
    transaction.set(keys.FORMAT, FORMAT_VERSION)


def _encrypt_link_key(cipher: SecretCipher, transaction: RedisClient) -> None:
    """Encrypt a clear-text signing key, which is hexadecimal. Its value is retained, so that its links stay valid."""
    if re.fullmatch(rb"[0-9a-f]+", key := transaction.get(keys.LINK_SIGNING_KEY) or b""):
        transaction.multi()
        transaction.set(keys.LINK_SIGNING_KEY, cipher.encrypt_text(key.decode()))
        transaction.set(keys.PENDING_AOF_REWRITE, 1)


def _rewrite_aof(redis: RedisClient) -> str | None:
    """Replace the append-only file, which holds every earlier value. Return the cause of a failure, or None."""
    # A rewrite that is already in progress may have started before the migration, so it does not count.
    before = _wait_for_aof_rewrite(redis)
    if not before["aof_enabled"]:
        return None
    try:
        redis.bgrewriteaof()
    except ResponseError as error:
        if "already in progress" not in str(error):  # Otherwise another process has just started one.
            return str(error)
    after = _wait_for_aof_rewrite(redis)
    if after["run_id"] != before["run_id"]:
        return _rewrite_aof(redis)
    return None if after["aof_last_bgrewrite_status"] == "ok" else "see Redis's log"


def _wait_for_aof_rewrite(redis: RedisClient) -> dict[str, object]:
    """Return the server's INFO once no rewrite is running or scheduled."""
    while (info := redis.info())["aof_rewrite_in_progress"] or info["aof_rewrite_scheduled"]:
        time.sleep(POLL_INTERVAL_S)
    return dict(info)
