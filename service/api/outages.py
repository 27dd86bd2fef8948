"""Finds the cause of a Redis error, because a full disk makes Redis exit and so look unreachable."""

import errno
import tempfile
from pathlib import Path

from redis import RedisError, ResponseError

from schemas.storage import Store

FULL_DISK_CAUSE = "The disk is full and Redis cannot write"
PROBE_BYTES = 64 * 2**10


def is_disk_full(directory: Path) -> bool:
    """Try a small write, because the reported free space ignores quotas and the blocks reserved for root."""
    try:
        with tempfile.TemporaryFile(dir=directory) as file:
            file.write(bytes(PROBE_BYTES))
    except OSError as error:
        return error.errno in (errno.ENOSPC, errno.EDQUOT)
    return False


def describe_redis_error(store: Store, error: RedisError) -> str:
    """Return a clause that names the cause. It never quotes `error`, which can contain a command's arguments."""
    if "No space left on device" in str(error) or is_disk_full(store.settings.data_dir):
        return FULL_DISK_CAUSE
    return "Redis rejects writes" if isinstance(error, ResponseError) else "Redis cannot be reached"
