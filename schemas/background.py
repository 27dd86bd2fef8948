"""Background loops that survive errors, stop signals, and a watchdog for hung processes."""

import faulthandler
import logging
import signal
import threading
import time
from collections.abc import Callable
from typing import Self

from redis import RedisError

log = logging.getLogger(__name__)

REDIS_RETRY_DELAY_S = 0.5
ERROR_RETRY_DELAY_S = 2.0


def install_stop_handlers() -> threading.Event:
    """Make SIGINT, SIGTERM and SIGHUP set the returned event instead of terminating the process."""
    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # nohup keeps SIGHUP ignored.
            signal.signal(number, lambda *_: stop.set())
    return stop


def run_loop(step: Callable[[], object], stop: threading.Event, pause_s: float = 0.0) -> None:
    """Call `step` until `stop` is set, sleeping `pause_s` between calls, and retry after any exception.

    Redis errors are not logged here, because the heartbeat reports outages.
    """
    while not stop.is_set():
        try:
            step()
        except RedisError:
            stop.wait(REDIS_RETRY_DELAY_S)
        except Exception:
            log.exception("Unexpected error in the %s thread", threading.current_thread().name)
            stop.wait(ERROR_RETRY_DELAY_S)
        else:
            stop.wait(pause_s)


def start_loop(name: str, step: Callable[[], object], stop: threading.Event, pause_s: float = 0.0) -> threading.Thread:
    thread = threading.Thread(target=run_loop, args=(step, stop, pause_s), name=name, daemon=True)
    thread.start()
    return thread


def retry_until_available[T](action: Callable[[], T], on_outage: Callable[[], object] = lambda: None) -> T:
    """Call the idempotent `action` until it raises no Redis error, calling `on_outage` after each failure."""
    while True:
        try:
            return action()
        except RedisError:
            on_outage()
            time.sleep(REDIS_RETRY_DELAY_S)


class Watchdog:
    """Dumps every thread's stack and exits if its timer expires. It needs no GIL, so a hung driver cannot block it."""

    def __init__(self, timeout_s: float) -> None:
        self._timeout_s = timeout_s
        self._last_reset_s = float("-inf")

    def reset_timer(self) -> None:
        """Start or restart the timer. Calls within a second of the last restart are ignored."""
        if time.monotonic() - self._last_reset_s > 1:
            self._last_reset_s = time.monotonic()
            faulthandler.dump_traceback_later(self._timeout_s, exit=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        faulthandler.cancel_dump_traceback_later()
