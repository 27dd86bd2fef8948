"""Leader election among the processes that share a Redis."""

from contextlib import suppress

from redis import RedisError

from schemas.storage.connection import RedisClient


class LeaderLock:
    """At most one holder of `key` is the leader, until it releases the lock or `ttl_s` passes without a renewal."""

    def __init__(self, redis: RedisClient, key: str, ttl_s: float) -> None:
        self._lock = redis.lock(key, timeout=ttl_s, blocking=False, thread_local=False)

    def try_acquire(self) -> bool:
        """Become the leader if there is none. Return False if there is one, even if it is this object."""
        return self._lock.acquire()

    def renew_ttl(self) -> None:
        """Restart the TTL. Raise a `RedisError` if leadership has been lost."""
        self._lock.reacquire()

    def release_if_held(self) -> None:
        with suppress(RedisError):  # If Redis is unavailable, the key expires instead.
            self._lock.release()
