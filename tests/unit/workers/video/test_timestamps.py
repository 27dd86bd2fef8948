import itertools

import pytest

from workers.video.decoding.timestamps import ArrivalClock

ARRIVALS = [index / 15 for index in range(600)]


def assign_times(timestamps, wall_times=ARRIVALS, monotonic_times=ARRIVALS):
    clock = ArrivalClock(origin=1000)
    packets = zip(timestamps, wall_times, monotonic_times, strict=True)
    return [clock.assign_time(pts_s, 1000 + wall_s, monotonic_s) for pts_s, wall_s, monotonic_s in packets]


@pytest.mark.parametrize(
    "get_timestamp",
    [
        pytest.param(lambda t: t + 47000, id="offset"),
        pytest.param(lambda t: None if t == 0 else t, id="first missing"),
        pytest.param(lambda t: t % 13, id="resets"),
        pytest.param(lambda t: t + 9000 * (t == 10), id="one frame hours ahead"),
        pytest.param(lambda t: t / 2, id="half speed"),
        pytest.param(lambda t: t * 6, id="six times too fast"),
        pytest.param(lambda t: 5, id="stopped"),
    ],
)
def test_time_follows_arrival_and_skips_no_sample_for_any_camera_timestamps(get_timestamp):
    actual = assign_times(map(get_timestamp, ARRIVALS))
    assert all(-2 < t - arrival < 0.3 for t, arrival in zip(actual, ARRIVALS, strict=True))
    assert {int(t * 2) for t in actual} >= set(range(76))


def test_bursty_arrivals_are_smoothed():
    bursts = [int(t) + 1 for t in ARRIVALS]
    assert {int(t * 2) for t in assign_times(ARRIVALS, bursts, bursts)} >= set(range(4, 78))


def test_sampling_continues_when_the_wall_clock_is_set_back():
    actual = assign_times(ARRIVALS, wall_times=[t - 3600 * (t > 10) for t in ARRIVALS])
    assert all(0 < after - before < 0.1 for before, after in itertools.pairwise(actual))
    assert actual[-1] > 36
