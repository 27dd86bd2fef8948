"""Rate limiting and logging of wrong tokens."""

import logging

from fastapi import HTTPException
from limits import RateLimitItemPerMinute
from limits.storage import MemoryStorage
from limits.strategies import FixedWindowRateLimiter

log = logging.getLogger(__name__)

WRONG_TOKEN_LIMIT = RateLimitItemPerMinute(10)
LOG_LIMIT = RateLimitItemPerMinute(1)


class TokenThrottle:
    """Sees only wrong tokens, so it cannot lock out a valid one, even if all clients share a proxy's address."""

    def __init__(self) -> None:
        self._limiter = FixedWindowRateLimiter(MemoryStorage())

    def record_wrong_token(self, address: str) -> None:
        """Raise a 429 if `address` is over the limit."""
        is_allowed = self._limiter.hit(WRONG_TOKEN_LIMIT, address)
        message = "Wrong token" if is_allowed else f"More than {WRONG_TOKEN_LIMIT.amount} wrong tokens in a minute"
        if self._limiter.hit(LOG_LIMIT, message, address):
            log.warning("%s from %r.", message, address)
        if not is_allowed:
            raise HTTPException(429, "the token is wrong, and this address has sent too many wrong tokens")
