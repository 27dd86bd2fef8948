"""The Redis connection."""

import hashlib
import os
import stat
from pathlib import Path
from typing import Any

from redis import Redis

from schemas.errors import InputError
from schemas.settings import StorageSettings

MAX_SOCKET_PATH_BYTES = 100
MIN_REDIS_MAJOR_VERSION = 7
SOCKET_TIMEOUT_S = 10.0
"""The timeout of a blocking read must be shorter."""

RedisClient = Any
"""A synchronous `redis.Redis` with RESP2 replies in bytes. It is `Any` because redis-py also annotates awaitables."""


def get_private_socket_path(data_dir: Path) -> Path:
    """Return the private Redis's socket path: in `data_dir`, unless that would be too long for a Unix socket."""
    path = data_dir.resolve() / "redis.sock"
    if len(os.fsencode(path)) <= MAX_SOCKET_PATH_BYTES:
        return path
    # Not TMPDIR, which may be long too, and may differ between the processes.
    directory = Path(f"/tmp/watchword-{os.getuid()}")
    directory.mkdir(mode=0o700, exist_ok=True)
    status = directory.lstat()
    if status.st_uid != os.getuid() or not stat.S_ISDIR(status.st_mode) or status.st_mode & 0o077:
        raise InputError(f"{directory} is not private to this user: remove it, or shorten the data directory path")
    return directory / f"{hashlib.sha256(os.fsencode(path)).hexdigest()[:24]}.sock"


def connect_redis(settings: StorageSettings) -> RedisClient:
    """Create a client that never retries automatically, because a repeated write could duplicate an event."""
    options: dict[str, Any] = {"protocol": 2, "socket_timeout": SOCKET_TIMEOUT_S, "max_connections": 1000}
    if settings.redis_url:
        return Redis.from_url(settings.redis_url.get_secret_value(), **options)
    return Redis.from_url("unix://", path=str(get_private_socket_path(settings.data_dir)), **options)


def validate_redis_version(redis: RedisClient) -> None:
    """Raise InputError if the server is too old. Valkey reports the Redis version that it is compatible with."""
    version = str(redis.info("server")["redis_version"])
    if int(version.partition(".")[0]) < MIN_REDIS_MAJOR_VERSION:
        raise InputError(f"Redis {version} is too old: install Redis {MIN_REDIS_MAJOR_VERSION}.0 or later, or Valkey")


def decode_optional(value: bytes | None) -> str | None:
    return value.decode() if value else None


def decode_fields(fields: dict[bytes, bytes]) -> dict[str, str]:
    return {key.decode(): value.decode() for key, value in fields.items()}
