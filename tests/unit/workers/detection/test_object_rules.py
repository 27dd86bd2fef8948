"""Object rules, from scripted detections to incidents."""

from datetime import UTC, datetime

import numpy as np
import pytest

from schemas.conditions import Conditions
from schemas.definitions import Definitions
from schemas.rules import Rules
from schemas.schedules import Schedule
from schemas.settings import DetectionSettings
from tests.support.streams import ENCODER, RED, SimulatedStream, create_scene
from workers.detection.observations import Observation
from workers.missionhd.object_graphs import build_object_graph
from workers.pipeline.model_builder import build_detection_model
from workers.pipeline.replay import replay_observations
from workers.types import DetectedObject, InferencePlan, Motion, ObjectDetections, Sample

FULL_FRAME = (0.0, 0.0, 1.0, 1.0)
RULES = Rules(regions={"Yard": [(0.5, 0), (1, 0), (1, 1), (0.5, 1)]}, lines={"Gate": ((0.5, 0.3), (0.5, 0.7))})
WALK = np.linspace(0.2, 0.8, 7).tolist()
"""Each step is longer than a person's width."""


def create_object(x, bottom=0.6, label="person", score=0.99, size=(0.06, 0.2), colour=None):
    vector = colour and create_scene(colour)[2][0]
    return DetectedObject(label, score, (x - size[0] / 2, bottom - size[1], x + size[0] / 2, bottom), vector)


def build_model(*other_labels, subject="a person", objects=("person",), **fields):
    conditions = {"rule": Conditions(subject=subject, objects=list(objects), **fields)}
    return build_detection_model(ENCODER, Definitions(abnormal=[*other_labels, "rule"], conditions=conditions))


class ObjectStream(SimulatedStream):
    def __init__(self, *other_labels, rules=RULES, options=None, **conditions):
        self.model = build_model(*other_labels, **conditions)
        super().__init__(self.model, rules, **options or {})

    def play_objects(self, objects, duration_s=0.5, searched=FULL_FRAME, colour="grey", motion=0.0, **fields):
        """If `objects` is None, the detector does not run."""
        detections = None if objects is None else ObjectDetections((searched,), tuple(objects), 1.0)
        image, jpeg, vectors = create_scene(colour)
        fields = {"plan": self.model.inference_plan, "detections": detections, **fields}
        for _ in range(round(duration_s * 2)):
            sample = Sample(self._t, 0, [image], jpeg, jpeg, Motion(motion), **fields)
            self.record_result(self.analyzer.process_sample(sample, vectors))
            self._t += 0.5
        return self

    def play_walk(self, positions, **fields):
        for x in positions:
            self.play_objects([create_object(x, **fields)])
        return self

    @property
    def alert_times(self):
        return [incident.alert_s for incident in self.incidents]


def test_presence_is_one_unreviewed_incident_with_its_box():
    stream = ObjectStream(options={"review": "all"}).play_objects([], 2).play_walk(WALK).play_objects([], 5)
    (incident,) = stream.incidents
    assert (incident.start_s, incident.alert_s, incident.end_s) == (2, 2.5, 5.25)
    assert [(each.track_id, each.box) for each in incident.objects] == [(1, create_object(WALK[1]).box)]
    assert incident.explanation == "1 person in view for 3 s."
    assert [update.kind for update in stream.updates] == ["opened", "closed"]
    assert stream.updates[0].snapshot and not stream.windows
    assert {*score.classes for score in stream.scores} == {"rule"}


def test_single_detection_and_other_classes_open_nothing():
    stream = ObjectStream().play_walk([0.3]).play_objects([create_object(0.7, label="dog")], 5)
    assert not stream.incidents


def test_single_detection_counts_on_a_slow_camera():
    assert ObjectStream().play_walk([0.3]).play_objects(None, 5).alert_times == [2]


@pytest.mark.parametrize(("sensitivity", "expected_count"), [(0.5, 0), (0.9, 1)])
def test_sensitivity_sets_the_confidence(sensitivity, expected_count):
    stream = ObjectStream(rules=Rules(class_sensitivity={"rule": sensitivity})).play_walk(WALK, score=0.75)
    assert len(stream.incidents) == expected_count


@pytest.mark.parametrize(("region", "expected_s"), [("the yard", 2), ("undefined", 0.5)])
def test_region_contains_the_bottom_centre(region, expected_s):
    assert ObjectStream(region=region).play_walk(np.add(WALK, -0.01)).alert_times == [expected_s]


def test_still_object_keeps_its_track_without_searches_and_through_one_miss():
    stream = ObjectStream(min_duration_s=20).play_walk([0.3] * 3).play_objects(None, 10)
    stream.play_objects([], 5, searched=(0.5, 0, 1, 1)).play_objects(None, 10)
    stream.play_objects([]).play_objects(None, 60).play_walk([0.3])
    assert [(incident.alert_s, incident.end_s) for incident in stream.incidents] == [(20, None)]
    assert next(score.t for score in stream.scores if score.score >= 0.5) == 20


def test_dwell_needs_the_same_track():
    stream = ObjectStream(rules=Rules(min_duration_s={"rule": 5}))
    for bottom in (0.3, 0.9, 0.3, 0.9):
        stream.play_walk(WALK, bottom=bottom)
    assert not stream.incidents


def test_count_reports_the_most_objects_and_the_duration():
    people = [create_object(x) for x in (0.2, 0.55, 0.65, 0.75, 0.85, 0.95)]
    stream = ObjectStream(region="yard", min_count=4, min_duration_s=20).play_objects(people[:4], 30)
    stream.play_objects(people[:5], 21)
    assert stream.alert_times == [50.5]
    assert stream.incidents[0].explanation == "4 people in Yard for 20 s."
    assert stream.play_objects(people, 2).end_stream().incidents[0].explanation == "5 people in Yard for 22 s."


def test_entry_ignores_an_object_that_was_there_and_reports_each_later_one():
    resident = create_object(0.9, bottom=0.3)
    stream = ObjectStream(region="yard", trigger="entry").play_objects([resident], 5)
    for x in [*WALK, *[0.8] * 20]:
        stream.play_objects([resident, create_object(x - 0.01)])
    stream.play_objects([resident, create_object(0.79), create_object(0.7, bottom=0.95)], 1)
    assert stream.alert_times == [7, 19]
    assert stream.incidents[0].explanation == "1 person entered Yard."


def test_absence_starts_when_the_last_object_leaves():
    stream = ObjectStream(region="yard", max_count=0, min_duration_s=10).play_walk([0.8] * 3).play_objects(None, 30)
    stream.play_objects([], 1).play_objects(None, 20).play_walk([0.8] * 2)
    assert [(each.alert_s, each.end_s, each.objects) for each in stream.incidents] == [(45, 52.75, [])]
    assert stream.incidents[0].explanation == "No people in Yard for 18 s."


@pytest.mark.parametrize("fields", [{"health": "covered"}, {"plan": InferencePlan()}, {"motion": 0.1}])
def test_absence_needs_a_working_camera_and_detector(fields):
    assert not ObjectStream(max_count=0).play_objects([]).play_objects(None, 10, **fields).incidents


def test_absence_needs_a_search_of_the_whole_frame():
    assert not ObjectStream(max_count=0).play_objects([], 10, searched=(0, 0, 0.5, 1)).incidents


@pytest.mark.parametrize(
    ("direction", "expected"), [("any", ["forward", "backward"]), ("forward", ["forward"]), ("backward", ["backward"])]
)
def test_each_crossing_is_one_incident_despite_jitter(direction, expected):
    path = [0.3, 0.4, *[0.49, 0.51] * 4, 0.6, 0.65, 0.65, 0.6, 0.5, 0.4, 0.3]
    stream = ObjectStream(line="gate", direction=direction).play_walk(path)
    explanations = [incident.explanation for incident in stream.incidents]
    assert explanations == [f"1 person crossed Gate in the {each} direction." for each in expected]


def test_simultaneous_crossings_are_separate_and_passing_the_end_of_the_line_is_none():
    stream = ObjectStream(line="gate")
    for x in WALK:
        stream.play_objects([create_object(x, bottom) for bottom in (0.35, 0.65, 0.95)])
    assert [incident.objects[0].track_id for incident in stream.incidents] == [1, 2]


def test_undefined_line_widens_to_presence():
    assert ObjectStream(line="undefined").play_walk([0.2] * 3).alert_times == [0.5]


def test_bag_is_unattended_once_its_owner_has_left():
    bag = create_object(0.25, label="suitcase", size=(0.05, 0.05))
    stream = ObjectStream(objects=["suitcase"], trigger="unattended").play_objects([bag, create_object(0.2)], 30)
    for x in WALK:
        stream.play_objects([bag, create_object(x)])
    stream.play_objects([bag], 4)
    for x in np.linspace(0.05, 0.65, 7):  # A passer-by does not restart the timer.
        stream.play_objects([bag, create_object(x)])
    assert stream.play_objects([bag], 5).alert_times == [41]
    assert stream.incidents[0].explanation == "1 suitcase unattended in view for 10 s."


@pytest.mark.parametrize(("colour", "expected_count"), [("red", 1), ("blue", 0)])
def test_subject_is_matched_on_the_crop_and_not_the_frame(colour, expected_count):
    stream = ObjectStream(subject="a red car", objects=["car"], match_subject=True)
    stream.play_objects([create_object(0.3, label="car", colour=colour)], 3, colour="red")
    assert len(stream.incidents) == expected_count


def test_one_matching_crop_suffices_when_a_person_lies_down_and_is_then_missed():
    stream = ObjectStream(subject="a red person", match_subject=True, min_duration_s=10)
    stream.play_walk([0.3] * 10, colour="blue").play_walk([0.35], size=(0.2, 0.07), colour="red")
    assert stream.play_objects([], 20).alert_times == [15]


def test_person_who_lies_down_stays_present_without_detections():
    stream = ObjectStream(min_duration_s=30).play_walk([0.3] * 2).play_walk([0.35], size=(0.2, 0.07))
    assert stream.play_objects([], 40).alert_times == [30]


@pytest.mark.parametrize(
    ("subject", "cue", "lookalike"),
    [
        ("a red car", "a red car", "a blue car"),
        ("a person lying down", "a person lying down", "a person standing"),
        ("a worker without a helmet", "a worker", "a worker with a helmet"),
        ("a person with a ladder", "a person with a ladder", "a person"),
    ],
)
def test_object_graph_contrasts_the_attribute(subject, cue, lookalike):
    graph = build_object_graph(subject, ["person"])
    assert graph.layers[0] == [cue]
    assert lookalike in graph.lookalikes and subject not in graph.lookalikes


def test_duration_counts_from_the_start_of_the_schedule():
    schedule = Schedule.model_validate({"timezone": "UTC", "periods": [{"start": "22:00", "end": "06:00"}]})
    options = {"origin": datetime(2027, 1, 8, 21, 59, 50, tzinfo=UTC)}
    stream = ObjectStream(schedule=schedule, min_duration_s=5, options=options).play_walk([0.3] * 40)
    assert [(each.alert_s, each.started_at.hour) for each in stream.incidents] == [(15, 22)]


def test_object_rule_and_graph_rule_both_open():
    stream = ObjectStream(RED).play_objects([create_object(0.3)], 3, colour="red", motion=0.1)
    assert {incident.label for incident in stream.incidents} == {"rule", RED}


def test_incident_survives_an_unrelated_edit_and_closes_when_its_rule_changes():
    stream = ObjectStream().play_walk([0.3] * 3)
    assert not stream.analyzer.reconfigure(build_model(RED), RULES).updates
    assert [update.kind for update in stream.analyzer.reconfigure(build_model(min_count=2), RULES).updates] == [
        "closed"
    ]


def test_replay_gives_the_same_incidents():
    model, vectors = build_model(line="gate"), create_scene("grey")[2]
    detections = [ObjectDetections((FULL_FRAME,), (create_object(x),), 1.0) for x in WALK]
    observations = [
        Observation(index / 2, vectors, Motion(), None, each, model.inference_plan)
        for index, each in enumerate(detections)
    ]
    _, incidents = replay_observations(observations, model, RULES, DetectionSettings(), "cam")
    assert incidents == ObjectStream(line="gate").play_walk(WALK).end_stream().incidents != []
