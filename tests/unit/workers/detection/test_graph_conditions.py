"""The conditions of entries that are scored on the whole frame."""

from datetime import UTC, datetime

import numpy as np
import pytest

from schemas.conditions import Conditions
from schemas.definitions import Definitions
from schemas.rules import Rules
from schemas.schedules import Schedule
from tests.support.streams import ENCODER, GREY, RED, SimulatedStream, create_scene, find_red_share
from workers.detection.observations import Observation
from workers.pipeline.model_builder import build_detection_model
from workers.types import Motion

NIGHT = Schedule.model_validate({"timezone": "Europe/Oslo", "periods": [{"start": "22:00", "end": "06:00"}]})
MIDNIGHT, NOON = datetime(2027, 1, 8, 23, tzinfo=UTC), datetime(2027, 1, 8, 11, tzinfo=UTC)
LABEL = "a red screen, not blue, under conditions"


def build_model(*other_labels, **conditions):
    conditions = {LABEL: Conditions(subject=RED, **conditions)}
    definitions = Definitions(normal=[GREY], abnormal=[*other_labels, LABEL], conditions=conditions)
    return build_detection_model(ENCODER, definitions)


def play_event(model=None, duration_s=4, **options):
    return SimulatedStream(model, **options).play_scene("grey", 2).play_scene("red", duration_s).end_stream()


def test_scheduled_rule_scores_as_its_subject_and_review_sees_only_the_subject():
    plain, scheduled = (
        play_event(each, review="all", start_time=MIDNIGHT) for each in (None, build_model(schedule=NIGHT))
    )
    assert [score.score for score in scheduled.scores] == [score.score for score in plain.scores]
    assert [(each.score, each.status) for each in scheduled.incidents] == [(plain.incidents[0].score, "confirmed")]
    assert [window.questions for window in scheduled.windows] == [window.questions for window in plain.windows]


@pytest.mark.parametrize(
    ("start_time", "expected_count"),
    [
        (NOON, 0),
        (None, 1),
        (datetime(2027, 3, 28, 3, 59, tzinfo=UTC), 1),  # 05:59 on the morning that summer time starts.
        (datetime(2027, 3, 28, 4, 0, tzinfo=UTC), 0),
        (datetime(2027, 10, 31, 4, 59, tzinfo=UTC), 1),  # 05:59 on the morning that it ends.
        (datetime(2027, 10, 31, 5, 0, tzinfo=UTC), 0),
    ],
)
def test_schedule_applies_from_the_start_time(start_time, expected_count):
    stream = play_event(build_model(schedule=NIGHT), review="all", start_time=start_time)
    assert len(stream.incidents) == expected_count
    assert (max(score.score for score in stream.scores) > 0.5) == bool(expected_count)


@pytest.mark.parametrize(("origin", "expected_labels"), [(MIDNIGHT, {RED, LABEL}), (NOON, {RED})])
def test_rules_with_the_same_subject_open_separately(origin, expected_labels):
    stream = play_event(build_model(RED, schedule=NIGHT), review="all", origin=origin)
    assert {incident.label for incident in stream.incidents} == expected_labels


def test_score_stays_low_until_the_minimum_duration():
    stream = play_event(build_model(min_duration_s=5), duration_s=8)
    assert [incident.alert_s for incident in stream.incidents] == [7]
    assert next(score.t for score in stream.scores if score.score >= 0.5) == 7


@pytest.mark.parametrize(
    ("region", "crop_box", "expected_count"),
    [("yard", (0.1, 0.1, 0.4, 0.4), 1), ("yard", (0.6, 0.1, 0.9, 0.4), 0), ("undefined", (0.6, 0.1, 0.9, 0.4), 1)],
)
def test_motion_must_be_in_the_region(region, crop_box, expected_count):
    rules = Rules(regions={"Yard": [(0, 0), (0.5, 0), (0.5, 1), (0, 1)]})
    stream, vectors = SimulatedStream(build_model(region=region), rules), np.repeat(create_scene("red")[2], 2, axis=0)
    for t in range(3):
        stream.record_result(stream.analyzer.process_observation(Observation(t, vectors, Motion(0.1), crop_box)))
    stream.record_result(stream.analyzer.process_observation(Observation(9, vectors[:1], Motion())))
    assert len(stream.incidents) == expected_count


@pytest.mark.parametrize(("start_time", "applies"), [(MIDNIGHT, True), (NOON, False), (None, False)])
def test_normal_entry_applies_only_within_its_schedule(start_time, applies):
    def get_scores(normal, **conditions):
        definitions = Definitions(normal=[GREY, *normal], abnormal=[RED], conditions=conditions)
        stream = play_event(build_detection_model(ENCODER, definitions), start_time=start_time)
        return [score.score for score in stream.scores]

    subject = "a bright red screen"
    assert get_scores([subject]) != get_scores([])
    expected = get_scores([subject] if applies else [])
    assert get_scores(["entry"], entry=Conditions(subject=subject, schedule=NIGHT)) == expected


@pytest.mark.parametrize("is_stream_schedule", [True, False])
def test_event_outside_the_schedule_is_not_learned_as_normal(is_stream_schedule):
    model, rules = (None, Rules(schedule=NIGHT)) if is_stream_schedule else (build_model(schedule=NIGHT), None)
    stream = SimulatedStream(model, rules, start_time=datetime(2027, 1, 8, 20, 59, tzinfo=UTC))  # 21:59.
    stream.play_scene("red", 50, find_red_share(0.8)).play_scene("grey", 15).play_scene("red", 3, find_red_share(0.8))
    assert [incident.start_s for incident in stream.incidents] == [65]


def test_event_is_not_learned_as_normal_before_its_minimum_duration():
    stream = SimulatedStream(build_model(min_duration_s=60)).play_scene("red", 65, find_red_share(0.8))
    assert [incident.alert_s for incident in stream.incidents] == [60]
