import numpy as np
import pytest

from schemas.definitions import Definitions
from schemas.graphs import Edge, Graph
from tests.support.streams import ENCODER, GREY, RED, SimulatedStream, create_scene, find_red_share
from workers.detection.verification.actions import EVERYDAY_ACTIONS
from workers.detection.verification.preconditions import PRECONDITIONS
from workers.pipeline.model_builder import build_detection_model
from workers.types import DetectedObject, Motion, ObjectDetections, Sample, Verification

UPRIGHT, NEIGHBOUR, DISTANT = (0.1, 0.2, 0.2, 0.8), (0.25, 0.2, 0.35, 0.8), (0.8, 0.2, 0.9, 0.8)
LYING = (0.1, 0.7, 0.5, 0.9)


def create_detections(*boxes, label="person", vector=None):
    return ObjectDetections((), tuple(DetectedObject(label, 0.9, box, vector) for box in boxes), 16 / 9)


def find_people(*boxes, vector=None):
    return Verification(detections=create_detections(*boxes, vector=vector), object_classes=frozenset({"person"}))


class VerifiedStream(SimulatedStream):
    """Answers each request with `answer`, or not at all if that is None."""

    def __init__(self, answer=None, **graph_fields):
        graph = Graph(label=RED, layers=[[RED], [RED]], edges=[Edge(source=RED, target=RED)], **graph_fields)
        super().__init__(build_detection_model(ENCODER, Definitions(abnormal=[RED], normal=[GREY]), [graph]))
        self.answer = answer
        self.requests = []

    def record_result(self, result):
        super().record_result(result)
        if result.verification_request:
            self.requests.append(result.verification_request)
            if self.answer:
                self.analyzer.apply_verification(self.answer)


@pytest.mark.parametrize(
    ("precondition", "better", "worse"),
    [
        ("person", [UPRIGHT], []),
        ("people_together", [UPRIGHT, NEIGHBOUR], [UPRIGHT, DISTANT]),
        ("people_together", [UPRIGHT], []),
        ("lying_person", [UPRIGHT, LYING], []),
        ("lying_person", [(0.1, 0.5, 0.3, 0.85)], [UPRIGHT]),
    ],
)
def test_precondition_ranks_detections(precondition, better, worse):
    _, check = PRECONDITIONS[precondition]
    assert check(create_detections(*better), None) > check(create_detections(*worse), None)


def test_vehicle_is_stopped_only_if_its_box_persists():
    _, check = PRECONDITIONS["stopped_vehicle"]
    here, there = (create_detections(box, label="truck") for box in (UPRIGHT, DISTANT))
    assert check(here, here) == 0
    assert check(here, there) == check(here, None) < 0


@pytest.mark.parametrize(("score", "expected_count"), [(0.6, 0), (0.9, 1)])
def test_missing_person_weakens_an_alert_without_a_veto(score, expected_count):
    stream = VerifiedStream(find_people(), precondition="person")
    assert len(stream.play_scene("red", 5, find_red_share(score)).incidents) == expected_count


def test_lying_person_raises_a_candidate_over_the_threshold():
    share = find_red_share(0.4)
    assert not VerifiedStream(precondition="lying_person").play_scene("red", 5, share).incidents
    stream = VerifiedStream(find_people(LYING), precondition="lying_person")
    stream.play_scene("red", 3, share).answer = find_people()
    assert [incident.end_s for incident in stream.play_scene("red", 20, share).incidents] == [None]


def test_unanswered_request_delays_an_alert_by_one_sample():
    assert SimulatedStream().play_scene("red", 2).incidents[0].alert_s == 0
    assert VerifiedStream(precondition="person").play_scene("red", 2).incidents[0].alert_s == 0.5


@pytest.mark.parametrize(("cue_similarity", "expected_count"), [(0.1, 0), (0.3, 1)])
def test_video_encoder_decides_a_borderline_action(cue_similarity, expected_count):
    answer = Verification(dict.fromkeys(EVERYDAY_ACTIONS, 0.2) | {RED: cue_similarity})
    stream = VerifiedStream(answer, motion=1).play_scene("red", 5, find_red_share(0.55))
    assert len(stream.incidents) == expected_count
    assert (set(stream.requests[0].prompts), stream.requests[0].object_classes) == ({*answer.similarities}, set())


def test_requests_need_a_candidate_and_back_off():
    stream = VerifiedStream(precondition="person").play_scene("grey", 30)
    assert not stream.requests
    assert 8 <= len(stream.play_scene("red", 60).requests) <= 16
    assert not VerifiedStream().play_scene("red", 5).requests


def test_distant_person_who_stops_moving_is_scored_on_a_crop():
    (image, jpeg, _), red = create_scene("grey"), create_scene("red")[2]
    answer = find_people((0.8, 0.5, 0.9, 0.55), vector=red[0])
    stream, box = VerifiedStream(answer, precondition="lying_person").play_scene("grey", 1), (0.7, 0.3, 1.0, 0.7)
    crop = Sample(0.75, 0, [image], jpeg, jpeg, Motion(0.01), is_crop=True, crop_box=box)
    stream.record_result(stream.analyzer.process_sample(crop, np.array(create_scene("red", find_red_share(0.6))[2])))
    stream.play_scene("grey", 20, moving_fraction=0)
    assert [incident.end_s for incident in stream.incidents] == [None]
    assert {request.focus_box for request in stream.requests} == {box}
    stream.answer = find_people()
    assert stream.play_scene("grey", 15).incidents[0].end_s is not None


@pytest.mark.parametrize(("speed", "expected_count"), [(0.1, 0), (0.7, 1)])
def test_fall_needs_more_evidence_without_a_sudden_movement(speed, expected_count):
    stream = VerifiedStream(precondition="lying_person", motion=0.4)
    stream.play_scene("grey", 1, speeds=(speed,) * 6).play_scene("red", 20, find_red_share(0.6))
    assert [incident.end_s for incident in stream.incidents] == [None] * expected_count
