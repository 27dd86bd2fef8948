"""Polling, so that tests wait for a condition and never for a fixed time."""

import time


def wait_until(condition, timeout_s=60, description=None, ignored_errors=()):
    """Poll `condition` and return its first true result. Exceptions of the types in `ignored_errors` count as false."""
    deadline = time.monotonic() + timeout_s
    interval_s = 0.01
    while True:
        try:
            if result := condition():
                return result
        except ignored_errors as error:
            result = error
        assert time.monotonic() < deadline, (
            f"timed out after {timeout_s} s waiting for {description or 'a condition'}: {result!r}"
        )
        time.sleep(interval_s)
        interval_s = min(interval_s * 1.5, 0.2)
