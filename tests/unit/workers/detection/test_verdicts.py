from datetime import UTC, datetime

import pytest

from schemas.reviews import Verdict
from tests.support.fakes import ScriptedVlm
from tests.support.streams import RED, SimulatedStream, find_red_share
from workers.detection.incidents.explanation import explain_incident
from workers.detection.review.score_adjustment import adjust_scores
from workers.missionhd.phrase_analysis import contains_any_phrase

ORIGIN = datetime(2027, 1, 1, tzinfo=UTC)


def test_alert_precedes_the_verdict_that_updates_it():
    stream = SimulatedStream(review="auto", auto_answer=False).play_scene("grey", 1).play_scene("red", 2)
    assert [incident.status for incident in stream.incidents] == ["suspected"]
    [incident] = stream.answer_windows().incidents
    assert incident.status == "confirmed" and "red screen.”" in incident.explanation
    assert not stream.analyzer.pending_window_ids


def test_failed_review_leaves_the_incident_suspected():
    stream = SimulatedStream(review="auto", vlm=ScriptedVlm("down")).play_scene("red", 3).end_stream()
    assert stream.incidents[0].status == "suspected" and "review failed" in stream.incidents[0].explanation
    assert not stream.adjustments and stream.analyzer.reviewed_share == 0


@pytest.mark.parametrize(("score", "status"), [(0.55, "dismissed"), (0.9999, "suspected")])
def test_review_dismisses_a_weak_alert_but_not_a_strong_one(score, status):
    stream = (
        SimulatedStream(review="auto", vlm=ScriptedVlm("blind"))
        .play_scene("red", 3, find_red_share(score))
        .end_stream()
    )
    assert stream.incidents[0].status == status


@pytest.mark.parametrize(
    ("evidence", "caption", "score", "expected_status", "expected_text"),
    [
        ([-0.5], "A room.", 0.9999, "suspected", "neither confirm nor dismiss"),
        ([0.5], "A room.", 0.9999, "suspected", "does not support the alert"),
        ([1.5, -3], "A room.", 0.6, "confirmed", "omits the event"),
        ([-3, -1], "A room.", 0.6, "suspected", "neither confirm nor dismiss"),
        ([-3, -2.5], "A room.", 0.6, "dismissed", "no sign of it"),
        ([-3], "A red screen.", 0.6, "suspected", "describes the scene"),
    ],
)
def test_status_follows_the_highest_evidence_of_review_itself(evidence, caption, score, expected_status, expected_text):
    stream = SimulatedStream(review="auto", auto_answer=False).play_scene("red", 5, find_red_share(score))
    for window, value in zip(stream.windows[: len(evidence)], evidence, strict=True):
        verdict = Verdict(
            window_id=window.id, stream_id="cam", outcome="judged", evidence={RED: value}, caption=caption
        )
        stream.record_result(stream.analyzer.apply_verdict(verdict))
    [incident] = stream.incidents
    assert (incident.status, incident.review.evidence) == (expected_status, max(evidence))
    assert expected_text in incident.explanation


@pytest.mark.parametrize(
    ("caption", "expected_prefix"),
    [
        ("A cat is drinking from a cup of coffee.", "It describes the scene as"),
        ("A tabby cat is drinking from a cup.", "Its caption names the event, but not the rule's place or time"),
        ("A spoon lies near the coffee.", "Its caption does not support the alert"),
        ("There is no cat.", "Its caption does not support the alert"),
    ],
)
def test_caption_that_omits_only_the_location_is_not_marked_as_unsupportive(caption, expected_prefix):
    label = "a cat near the coffee"
    incident = SimulatedStream().play_scene("red", 3).incidents[0].model_copy(update={"label": label})
    verdict = Verdict(window_id="w", stream_id="s", outcome="judged", evidence={label: 1}, caption=caption)
    assert explain_incident(incident, [], "suspected", verdict, None).endswith(f"{expected_prefix}: “{caption}”")


def test_dismissed_incident_is_reviewed_again_when_its_peak_rises():
    stream = SimulatedStream(review="auto", vlm=ScriptedVlm("blind"), origin=ORIGIN).play_scene(
        "red", 30, find_red_share(0.55)
    )
    assert stream.incidents[0].status == "dismissed"
    assert [incident.status for incident in stream.play_scene("red", 2).incidents] == ["suspected"]


def test_watch_does_not_reopen_an_incident_that_a_patrol_opened():
    stream = (
        SimulatedStream(review="all")
        .play_scene("grey", 6)
        .play_scene("red", 10, find_red_share(0.3))
        .play_scene("red", 5)
        .play_scene("grey", 9)
    )
    [incident] = stream.incidents
    assert (incident.source, incident.status, incident.end_s) == ("patrol", "confirmed", 20.75)
    assert [update.kind for update in stream.updates].count("opened") == 1


def test_consecutive_patrols_of_one_event_extend_one_incident():
    stream = SimulatedStream(review="all").play_scene("red", 20, find_red_share(0.15)).end_stream()
    assert [(incident.source, incident.start_s, incident.end_s) for incident in stream.incidents] == [("patrol", 0, 20)]


def test_camera_is_patrolled_only_on_request_and_only_with_new_samples():
    stream = SimulatedStream(review="auto", origin=ORIGIN).play_scene("grey", 100)
    assert not stream.windows
    window = stream.analyzer.create_patrol_window()
    assert not window.suspicious and [frame.t for frame in window.frames] == [98.5, 99.5]
    assert stream.analyzer.create_patrol_window() is None


def test_review_all_covers_the_stream_with_overlapping_windows():
    stream = SimulatedStream(review="all").play_scene("grey", 21).end_stream()
    assert stream.analyzer.reviewed_share == pytest.approx(1, abs=0.03)
    assert stream.windows[4].frames[2:] == stream.windows[5].frames[:2]


@pytest.mark.parametrize("review", ["auto", "all"])
def test_late_and_reordered_verdicts_give_the_same_incidents(review):
    def run_stream(auto_answer):
        stream = (
            SimulatedStream(review=review, auto_answer=auto_answer)
            .play_scene("grey", 5)
            .play_scene("red", 9)
            .play_scene("grey", 30)
        )
        stream.play_scene("red", 8, find_red_share(0.3)).play_scene("grey", 9).answer_windows(reversed)
        return [(incident.id, incident.status) for incident in stream.end_stream().incidents]

    assert run_stream(True) == run_stream(False) and len(run_stream(True)) == 2


def test_review_adjusts_only_the_scores_of_its_windows():
    stream = (
        SimulatedStream(review="auto")
        .play_scene("grey", 20)
        .play_scene("red", 4, find_red_share(0.6))
        .play_scene("grey", 20)
        .end_stream()
    )
    before, after = stream.scores, adjust_scores(stream.scores, stream.adjustments)
    assert after[42].classes[RED] > 0.9 > before[42].classes[RED]
    assert after[:36] == before[:36] and after[-10:] == before[-10:]


@pytest.mark.parametrize(
    ("caption", "phrases", "supported"),
    [
        ("Two men are fighting in a car park.", ["fighting"], True),
        ("A man is lying on the floor of an office.", ["fall", "a person lying on the floor"], True),
        ("A man is walking across the floor.", ["fall", "a person lying on the floor"], False),
        ("A worker is wearing a helmet.", ["no helmet"], False),
        ("Nobody is fighting.", ["fighting"], False),
    ],
)
def test_caption_supports_an_alert_only_if_it_contains_a_phrase(caption, phrases, supported):
    assert contains_any_phrase(caption, phrases) == supported
