"""The trial of a rule that needs inference which the stored observations lack."""

from contextlib import nullcontext
from dataclasses import replace
from unittest.mock import Mock

from schemas.conditions import Conditions
from schemas.definitions import Definitions
from schemas.settings import DetectionSettings
from schemas.streams import Stream
from tests.support.fakes import create_vision_models
from tests.support.verification import request_verification_each_second
from tests.support.videos import draw_objects, write_object_video
from workers.detection.observations import Observation
from workers.pipeline.model_builder import build_detection_model
from workers.pipeline.observation_format import serialize_observations
from workers.runtime.review.trials import TrialRunner
from workers.types import InferencePlan, Motion

PERSON = Definitions(abnormal=["a person"], conditions={"a person": Conditions(subject="person", objects=["person"])})


def run_trial(tmp_path, definitions, stored_plan, kind="camera", path=None, verification=None):
    models = create_vision_models()
    first = Observation(
        0, models.encoder.embed_images([draw_objects([])]), Motion(), plan=stored_plan, verification=verification
    )
    store = Mock()
    store.history.read_observation_files.return_value = [
        serialize_observations([replace(first, t=index / 2) for index in range(7)], models.encoder.name)
    ]
    store.history.find_gaps.return_value = []
    store.marks.load_active.return_value = []
    store.media.has_file.return_value = path is not None
    store.media.open_local_copy.return_value = nullcontext(path)
    runner = TrialRunner(
        store, models, build_detection_model(models.encoder, definitions), DetectionSettings(), tmp_path
    )
    runner.add_stream(Stream(id="door", kind=kind, name="Door"), last_s=3600)
    return runner.trial, len(models.detector.input_shapes)


def test_upload_is_searched_again_only_if_it_has_no_detections(tmp_path):
    path = write_object_video(tmp_path / "a.mp4", lambda t: [("red", (0.4, 0.3, 0.5, 0.7))], 3)
    trial, search_count = run_trial(tmp_path, PERSON, InferencePlan(), "upload", path)
    assert (trial.warnings, search_count) == ([], 2)
    stored_plan = InferencePlan(object_classes=frozenset({"person", "car"}))
    trial, search_count = run_trial(tmp_path / "other", PERSON, stored_plan, "upload", path)
    assert (trial.warnings, search_count) == ([], 0)


def test_footage_without_detections_or_a_file_gets_a_warning(tmp_path):
    for kind in ("camera", "upload"):
        [warning] = run_trial(tmp_path, PERSON, InferencePlan(), kind)[0].warnings
        assert warning.startswith("3 s of the stored footage of 'Door' has no object detections")


def test_footage_whose_motion_was_not_embedded_gets_a_warning(tmp_path):
    [warning] = run_trial(tmp_path, Definitions(abnormal=["a red screen"]), InferencePlan(False))[0].warnings
    assert "has no embeddings of its motion" in warning


def test_new_requests_are_answered_from_the_file_and_stored_answers_are_reused(tmp_path, monkeypatch):
    verifications = request_verification_each_second(monkeypatch)
    definitions = Definitions(abnormal=["a red screen"])
    path = write_object_video(tmp_path / "a.mp4", lambda t: [("red", (0.4, 0.3, 0.5, 0.7))], 3)
    assert run_trial(tmp_path, definitions, InferencePlan(), "upload", path)[0].warnings == []
    assert [len(each.detections.objects) for each in verifications] == [1, 1, 1]
    stored = verifications[0]
    verifications.clear()
    assert run_trial(tmp_path, definitions, InferencePlan(), verification=stored)[0].warnings == []
    assert verifications == [stored] * 7
    other_classes = replace(stored, object_classes=frozenset({"car"}))
    [warning] = run_trial(tmp_path, definitions, InferencePlan(), verification=other_classes)[0].warnings
    assert warning.startswith("Some candidates in 'Door' were not verified")
