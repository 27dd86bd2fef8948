from datetime import UTC, datetime

import pytest

from schemas.rules import Rules
from tests.support.streams import BLUE, GREY, RED, SimulatedStream, build_colour_model, find_red_share


def get_time_ranges(stream):
    return [(incident.start_s, incident.end_s) for incident in stream.incidents]


def test_event_gives_one_incident_from_start_to_end():
    stream = SimulatedStream().play_scene("grey", 10).play_scene("red", 6).play_scene("grey", 10)
    assert get_time_ranges(stream) == [(10, 15.75)]
    assert [stream.updates[0].kind, stream.updates[-1].kind] == ["opened", "closed"]
    opened = stream.updates[0]
    assert (opened.incident.label, opened.incident.end_s, opened.incident.status) == (RED, None, "suspected")
    assert opened.snapshot and RED in opened.incident.explanation


def test_event_in_the_first_frame_is_detected():
    assert SimulatedStream().play_scene("red", 3, find_red_share(0.7)).incidents[0].start_s == 0


def test_second_event_soon_after_gives_a_second_incident():
    stream = SimulatedStream().play_scene("red", 3).play_scene("grey", 3).play_scene("red", 3).end_stream()
    assert [start for start, _ in get_time_ranges(stream)] == [0, 6]


def test_short_pause_does_not_split_an_incident():
    assert (
        len(SimulatedStream().play_scene("red", 3).play_scene("grey", 1).play_scene("red", 3).end_stream().incidents)
        == 1
    )


def test_single_frame_opens_an_incident_only_if_its_score_is_high():
    weak = (
        SimulatedStream()
        .play_scene("red", 5, find_red_share(0.1))
        .play_scene("red", 0.5, find_red_share(0.7))
        .play_scene("grey", 5)
    )
    assert max(score.score for score in weak.scores) > 0.5 and not weak.incidents
    assert len(SimulatedStream().play_scene("grey", 5).play_scene("red", 0.5).play_scene("grey", 5).incidents) == 1


def test_unrelated_class_opens_during_another_incident():
    stream = SimulatedStream(build_colour_model((RED, BLUE))).play_scene("red", 10).play_scene("blue", 3).end_stream()
    assert [incident.label for incident in stream.incidents] == [RED, BLUE]


def test_related_classes_give_one_incident():
    stream = (
        SimulatedStream(build_colour_model((RED, "a bright red screen")))
        .play_scene("grey", 3)
        .play_scene("red", 10)
        .end_stream()
    )
    assert len(stream.incidents) == 1


@pytest.mark.parametrize(("duration_s", "expected_count"), [(4, 0), (7, 1)])
def test_minimum_duration(duration_s, expected_count):
    stream = (
        SimulatedStream(rules=Rules(min_duration_s={RED.upper(): 5}))
        .play_scene("grey", 2)
        .play_scene("red", duration_s)
        .play_scene("grey", 5)
    )
    assert [start for start, _ in get_time_ranges(stream)] == [2] * expected_count


def test_sensitivity_by_stream_and_by_class():
    def count_incidents(rules):
        return len(SimulatedStream(rules=rules).play_scene("red", 3, find_red_share(0.2)).incidents)

    assert count_incidents(Rules()) == 0
    assert count_incidents(Rules(sensitivity=0.9)) == 1
    assert count_incidents(Rules(sensitivity=0.9, class_sensitivity={RED: 0.3})) == 0


def test_more_classes_raise_the_threshold_but_do_not_change_scores():
    large_model = build_colour_model((RED, *(f"a blue thing number {number}" for number in range(30))))
    single, multiple = (
        SimulatedStream(model).play_scene("red", 3, find_red_share(0.55)) for model in (None, large_model)
    )
    assert single.scores[-1].classes[RED] == pytest.approx(multiple.scores[-1].classes[RED], abs=5e-3)
    assert (len(single.incidents), len(multiple.incidents)) == (1, 0)


def test_reconfiguration_applies_at_the_next_sample():
    stream = SimulatedStream().play_scene("blue", 2)
    stream.record_result(stream.analyzer.reconfigure(build_colour_model((RED, BLUE), version=2), Rules()))
    stream.play_scene("blue", 2)
    stream.record_result(stream.analyzer.reconfigure(build_colour_model((RED,), (GREY, BLUE), version=3), Rules()))
    stream.play_scene("blue", 5)
    assert [list(score.classes) for score in stream.scores[3:9:4]] == [[RED], [RED, BLUE]]
    assert list(stream.scores[8].classes) == [RED]
    assert [(incident.label, incident.definitions_version, incident.end_s) for incident in stream.incidents] == [
        (BLUE, 2, 3.75)
    ]


NIGHT_SCHEDULE = {"timezone": "Europe/Berlin", "periods": [{"days": ["sat"], "start": "22:00", "end": "06:00"}]}


@pytest.mark.parametrize(
    ("utc", "expected_count"),
    [
        ("2027-03-27T20:59", 0),
        ("2027-03-27T21:00", 1),
        ("2027-03-27T23:30", 1),  # past midnight
        ("2027-03-28T03:59", 1),  # after daylight saving time starts
        ("2027-03-28T04:00", 0),
        ("2027-10-31T04:59", 1),  # after daylight saving time ends
        ("2027-10-31T05:00", 0),
        ("2027-03-28T21:00", 0),  # Sunday
    ],
)
def test_no_incident_opens_outside_the_schedule(utc, expected_count):
    origin = datetime.fromisoformat(utc).replace(tzinfo=UTC)
    stream = (
        SimulatedStream(rules=Rules(schedule=NIGHT_SCHEDULE), review="all", origin=origin)
        .play_scene("red", 10)
        .end_stream()
    )
    assert [incident.started_at for incident in stream.incidents] == [origin] * expected_count


def test_ongoing_event_alerts_when_the_schedule_begins():
    origin = datetime(2027, 3, 27, 20, 59, 55, tzinfo=UTC)
    assert (
        SimulatedStream(rules=Rules(schedule=NIGHT_SCHEDULE), origin=origin).play_scene("red", 10).incidents[0].alert_s
        == 5
    )
