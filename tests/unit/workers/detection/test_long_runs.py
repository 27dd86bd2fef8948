"""Scores that stay near a threshold, and verdicts that arrive long after their windows."""

import gc
from datetime import UTC, datetime

import numpy as np

from schemas.incidents import Score
from schemas.reviews import Verdict
from schemas.rules import Rules
from tests.support.fakes import ScriptedVlm
from tests.support.streams import BLUE, RED, SimulatedStream, build_colour_model, find_red_share
from workers.detection.incidents.hysteresis import HysteresisTrigger
from workers.detection.incidents.thresholds import compute_thresholds
from workers.detection.results import ScoreAdjustment
from workers.detection.review.score_adjustment import adjust_scores

ORIGIN = datetime(2027, 1, 1, tzinfo=UTC)


def get_opened_ids(stream):
    return [update.incident.id for update in stream.updates if update.kind == "opened"]


def apply_evidence(stream, window, **evidence):
    classes = {label: evidence.get(label.split()[1], -4.0) for label in window.questions}
    stream.record_result(
        stream.analyzer.apply_verdict(Verdict(window_id=window.id, stream_id="cam", outcome="judged", evidence=classes))
    )


def test_late_patrol_does_not_overwrite_the_watch_incident_of_the_same_event():
    stream = (
        SimulatedStream(review="all", auto_answer=False)
        .play_scene("grey", 6)
        .play_scene("red", 14, find_red_share(0.3))
    )
    [incident] = stream.play_scene("red", 5).play_scene("grey", 9).end_stream().incidents
    assert (incident.end_s, incident.status) == (24.75, "confirmed") and len(get_opened_ids(stream)) == 1


def test_late_patrol_reports_an_earlier_event_while_a_later_one_is_open():
    stream = (
        SimulatedStream(review="all", auto_answer=False)
        .play_scene("red", 6, find_red_share(0.3))
        .play_scene("grey", 20)
        .play_scene("red", 5)
    )
    assert sorted(incident.source for incident in stream.answer_windows().end_stream().incidents) == ["patrol", "watch"]


def test_intermittent_late_patrols_open_one_incident():
    stream = (
        SimulatedStream(review="all", auto_answer=False)
        .play_scene("red", 12, find_red_share(0.3))
        .play_scene("grey", 9)
    )
    for window, evidence in zip(stream.pending_windows, [4.0, -4.0, 4.0, 4.0], strict=False):
        apply_evidence(stream, window, red=evidence)
    [incident] = stream.incidents
    assert (incident.start_s, incident.end_s) == (0, 8) and len(get_opened_ids(stream)) == 1


def queue_patrol(stream):
    stream.pending_windows.append(stream.analyzer.create_patrol_window())
    return stream


def test_consecutive_patrols_in_different_crossings_open_separate_incidents():
    stream = SimulatedStream(review="auto", origin=ORIGIN, auto_answer=False)
    for _ in range(2):
        queue_patrol(stream.play_scene("red", 3, find_red_share(0.3))).play_scene("grey", 20).answer_windows()
    assert len(set(get_opened_ids(stream))) == 2


def test_patrol_incident_is_not_extended_across_a_later_watch_incident():
    stream = SimulatedStream(review="auto", origin=ORIGIN, auto_answer=False)
    queue_patrol(stream.play_scene("red", 3, find_red_share(0.15))).play_scene("grey", 9).answer_windows().play_scene(
        "red", 3
    ).play_scene("grey", 9).answer_windows()
    queue_patrol(stream.play_scene("red", 3, find_red_share(0.15))).play_scene("grey", 9).answer_windows()
    assert [incident.end_s - incident.start_s < 5 for incident in stream.incidents] == [True] * 3


def test_open_dismissed_incident_does_not_disable_patrols():
    rules = Rules(class_sensitivity={RED: 1, BLUE: 0.5})
    stream = SimulatedStream(build_colour_model((RED, BLUE)), rules, review="auto", origin=ORIGIN, auto_answer=False)
    share = next(
        percent / 100
        for percent in range(101)
        if SimulatedStream(build_colour_model((RED, BLUE)), rules).play_scene("red", 1, percent / 100).updates
    )
    stream.play_scene("red", 1, share)
    apply_evidence(stream, stream.pending_windows.pop())
    stream.play_scene("red", 4, share)
    while stream.pending_windows:
        apply_evidence(stream, stream.pending_windows.pop())
    assert [(incident.status, incident.end_s) for incident in stream.incidents] == [("dismissed", None)]
    apply_evidence(stream, stream.analyzer.create_patrol_window(), blue=20.0)
    assert [incident.label for incident in stream.play_scene("red", 4, share).incidents] == [RED, BLUE]


def test_next_event_is_reported_after_a_long_period_between_the_thresholds():
    stream = (
        SimulatedStream()
        .play_scene("red", 5)
        .play_scene("red", 130, find_red_share(0.4))
        .play_scene("red", 5)
        .end_stream()
    )
    assert [(round(incident.start_s), round(incident.end_s)) for incident in stream.incidents] == [(0, 133), (135, 140)]


def run_trigger(*segments):
    """Return each interval's label and start, for segments of (duration_s, excess of "a", excess of "b")."""
    trigger, labels, related_classes = HysteresisTrigger(), ["a", "b"], np.eye(2, dtype=bool)
    thresholds = compute_thresholds(build_colour_model((RED, BLUE)), Rules(), 0.5)
    rows = [thresholds.opening + excess for duration_s, *excess in segments for _ in range(round(duration_s * 2))]
    steps = (
        trigger.update(index / 2, labels, row, thresholds, related_classes, [True, True])
        for index, row in enumerate(rows)
    )
    return [(interval.label, interval.start_s) for opened, _ in steps for interval in opened]


def test_early_outlier_frame_does_not_set_the_start_time():
    assert run_trigger((0.5, 1, -5), (99.5, -1, -5), (2, 1, -5)) == [("a", 98)]


def test_outlier_frame_or_short_dip_does_not_split_a_long_interval():
    assert run_trigger((100, 1, -5), (30, -1, -5), (5, 1, -5), (100, -1, -5), (0.5, 1, -5), (9, -1, -5)) == [("a", 0)]


def test_stronger_unrelated_class_does_not_hide_another():
    assert run_trigger((3, 6, 1)) == [("a", 0), ("b", 0)]
    assert run_trigger((100, 2, -1), (2, 2, 1)) == [("a", 0), ("b", 98)]


def test_long_incident_does_not_retain_its_verdicts():
    stream = SimulatedStream(review="all").play_scene("red", 60)
    gc.collect()
    assert len(stream.windows) > 25 and sum(type(each) is Verdict for each in gc.get_objects()) < 10


def test_score_adjustment_matches_reordered_classes_by_label():
    scores = [Score(t=0, score=0.9, classes={"a": 0.9, "b": 0.1}), Score(t=1, score=0.9, classes={"b": 0.1, "a": 0.9})]
    assert adjust_scores(scores, [ScoreAdjustment(0, 2, {"a": 0.0})])[1].classes == {"a": 0.9, "b": 0.1}


def test_watch_does_not_reopen_a_patrol_incident_that_reached_the_minimum_duration():
    stream = SimulatedStream(rules=Rules(min_duration_s={RED: 5}), review="all")
    stream.play_scene("red", 14, find_red_share(0.3)).play_scene("red", 10).play_scene("grey", 9)
    assert [update.kind for update in stream.updates if update.kind != "updated"] == ["opened", "closed"]


def test_unreported_patrol_candidate_is_discarded_when_watch_reports_the_event():
    stream = SimulatedStream(rules=Rules(min_duration_s={RED: 5}), review="auto", origin=ORIGIN, auto_answer=False)
    queue_patrol(stream.play_scene("red", 2)).play_scene("red", 8).answer_windows().play_scene(
        "grey", 9
    ).answer_windows()
    queue_patrol(stream.play_scene("red", 3, find_red_share(0.15))).play_scene("grey", 9).answer_windows()
    assert len(get_opened_ids(stream)) == 1 and stream.incidents[0].end_s < 11


def test_verdict_on_a_weak_start_does_not_dismiss_a_later_strong_peak():
    stream = SimulatedStream(review="auto", vlm=ScriptedVlm("blind")).play_scene("red", 1, find_red_share(0.55))
    assert stream.incidents[0].status == "dismissed"
    assert [incident.status for incident in stream.play_scene("red", 1).end_stream().incidents] == ["suspected"]
