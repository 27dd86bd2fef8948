import signal
import subprocess
import sys
import threading
from pathlib import Path
from unittest.mock import Mock, call

import pytest
from redis import RedisError

from schemas import background


def run_script(source):
    """Run `source` in a child process, because signal handlers and the watchdog are process-wide."""
    command = [sys.executable, "-c", f"import signal, time\nfrom schemas.background import *\n{source}"]
    return subprocess.run(command, cwd=Path(__file__).parents[3], capture_output=True, text=True, timeout=120)


def test_loop_retries_after_errors_and_logs_only_unexpected_ones(caplog):
    stop = Mock(**{"is_set.side_effect": [False, False, False, True]})
    background.run_loop(Mock(side_effect=[RedisError(), ValueError(), None]), stop, 7)
    assert stop.wait.mock_calls == [call(background.REDIS_RETRY_DELAY_S), call(background.ERROR_RETRY_DELAY_S), call(7)]
    assert [record.exc_info[0] for record in caplog.records] == [ValueError]


def test_stop_event_interrupts_the_pause_of_a_loop_thread():
    stop = threading.Event()
    called = threading.Event()
    thread = background.start_loop("example", called.set, stop, 3600)
    assert called.wait(60)
    stop.set()
    thread.join(60)
    assert (thread.name, thread.daemon, thread.is_alive()) == ("example", True, False)


def test_action_is_retried_only_after_redis_errors(monkeypatch):
    monkeypatch.setattr(background, "REDIS_RETRY_DELAY_S", 0)
    on_outage = Mock()
    assert background.retry_until_available(Mock(side_effect=[RedisError(), RedisError(), 42]), on_outage) == 42
    with pytest.raises(ValueError):
        background.retry_until_available(Mock(side_effect=ValueError()), on_outage)
    assert on_outage.call_count == 2


@pytest.mark.parametrize(
    ("number", "handler", "expected"),
    [
        (signal.SIGINT, "SIG_DFL", True),
        (signal.SIGTERM, "SIG_DFL", True),
        (signal.SIGHUP, "SIG_DFL", True),
        (signal.SIGHUP, "SIG_IGN", False),
    ],
)
def test_signal_sets_the_stop_event_unless_nohup_ignores_it(number, handler, expected):
    result = run_script(f"""
signal.signal({number}, signal.{handler})
stop = install_stop_handlers()
signal.raise_signal({number})
print(stop.is_set())
""")
    assert (result.returncode, result.stdout) == (0, f"{expected}\n")


def test_watchdog_dumps_stacks_and_exits_on_timeout():
    result = run_script("""
with Watchdog(0.1) as watchdog:
    watchdog.reset_timer()
    time.sleep(60)
""")
    assert result.returncode == 1
    assert "most recent call first" in result.stderr


def test_watchdog_restarts_its_timer_at_most_once_per_second_and_cancels_it_on_exit(monkeypatch):
    faulthandler = Mock()
    clock = Mock()
    monkeypatch.setattr(background, "faulthandler", faulthandler)
    monkeypatch.setattr(background, "time", clock)
    with background.Watchdog(30) as watchdog:
        for now in (0, 0.5, 2):
            clock.monotonic.return_value = now
            watchdog.reset_timer()
    restart = call.dump_traceback_later(30, exit=True)
    assert faulthandler.mock_calls == [restart, restart, call.cancel_dump_traceback_later()]
