"""The load test's pass criteria, and its search for the largest camera count."""

import pytest

from service.loadtest.results import EventResult, TrialResult, choose_camera_count


def create_trial(cameras=8, **overrides):
    defaults = {
        "duration_s": 60, "reviewing": True, "scored_share": 1, "worst_scored_share": 1, "still_share": 0,
        "score_p95_s": 0.3, "alert_p95_s": 0.4, "relay_p95_s": 0.01, "events": [], "other_incidents": 0,
        "reviewed_share": 0.1, "cores": {"decode": 0.1, "watch": 0.5, "review": 1.3}, "watch_load": 0.5,
        "embed_ms": 30, "pictures_per_s": 16, "detect_ms": 1, "review_s": 5, "memory_mb": {}, "camera_mb": None,
        "readings": [], "player_late_s": 0,
    }  # fmt: skip
    return TrialResult(cameras=cameras, **defaults | overrides)


def create_event(verdict_s):
    return EventResult(label="fall", delay_s=1, verdict_s=verdict_s, status=None)


@pytest.mark.parametrize(
    ("overrides", "failure", "bottleneck"),
    [
        ({"events": [create_event(verdict_s=29)]}, None, "encoder"),
        ({"events": [create_event(verdict_s=None)], "reviewing": False}, None, "encoder"),
        ({"events": [create_event(verdict_s=31)]}, "no verdict", "review"),
        ({"events": [create_event(verdict_s=None)]}, "no verdict", "review"),
        ({"worst_scored_share": 0.98, "cores": {"decode": 1.5, "watch": 0.4}}, "98.0% of its samples", "decode"),
        ({"alert_p95_s": 1.6, "watch_load": 0.99, "embed_ms": 1}, "1.60 s", "detection"),
        ({"alert_p95_s": None, "score_p95_s": 1.4, "relay_p95_s": 0.2}, "1.60 s", "encoder"),
        ({"player_late_s": 2}, "too busy to play", "encoder"),
    ],
)
def test_trial_is_held_only_if_all_criteria_pass(overrides, failure, bottleneck):
    trial = create_trial(**overrides)
    assert (trial.held, trial.bottleneck) == (failure is None, bottleneck)
    assert [failure in reason for reason in trial.failures] == [True] * (failure is not None)


@pytest.mark.parametrize("capacity", [0, 1, 3, 4, 9, 24, 500, 20_000])
def test_search_finds_capacity_within_10_percent_in_8_trials(capacity):
    trials, count = [], 4
    while count:
        load, scored = min(1, count / max(capacity, 0.5)), float(count <= capacity)
        trials.append(create_trial(count, worst_scored_share=scored, watch_load=load, cores={"watch": load}))
        count = choose_camera_count(trials, core_count=2, max_count=10_000)
    max_held = max((trial.cameras for trial in trials if trial.held), default=0)
    assert min(capacity, 10_000) / 1.1 <= max_held <= min(capacity, 10_000)
    assert len(trials) <= 8
