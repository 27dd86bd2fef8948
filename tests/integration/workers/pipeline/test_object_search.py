"""Frames in, detections out: the sampler and the search together, with coloured rectangles as objects."""

from dataclasses import replace
from itertools import combinations

import av
import numpy as np
import pytest

from schemas.errors import InputError
from schemas.rules import Rules
from tests.support.fakes import ColourDetector, create_vision_models
from tests.support.videos import draw_objects, get_nearest_colour, write_object_video
from workers.detection.observations import ObservationBuilder
from workers.images import decode_jpeg
from workers.pipeline.file_embedding import embed_files
from workers.pipeline.object_search import MAX_CROP_COUNT, ObjectSearch
from workers.pipeline.observation_format import deserialize_observations, serialize_observations
from workers.pipeline.search_regions import MAX_INPUT_AREA_PX, MAX_REGION_COUNT, Rectangle, plan_regions
from workers.types import InferencePlan, SamplingConfig
from workers.video.clips.frame_extractor import FrameExtractor
from workers.video.sampling.regions import FULL_FRAME
from workers.video.sampling.sampler import Sampler

PEOPLE = InferencePlan(False, frozenset({"person"}))
EMBEDDED_PEOPLE = replace(PEOPLE, embedded_object_classes=PEOPLE.object_classes)
HD = 1280, 720


def create_person(x, y=0.4, width=0.04, height=0.2):
    return "red", (x, y, x + width, y + height)


def walk_right(t):
    return [create_person(0.1 + 0.1 * t)]


def search_frames(get_objects, times, *, plan=PEOPLE, size=HD, detector=None, deferred=(), **rules):
    sampler = Sampler(SamplingConfig.from_rules(32, Rules(**rules), plan))
    search = ObjectSearch(create_vision_models(detector=detector))
    frames = ((t, av.VideoFrame.from_ndarray(draw_objects(get_objects(t), size), format="rgb24")) for t in times)
    samples = filter(None, (sampler.sample_frame(frame, t) for t, frame in frames))
    return [search.process_sample(sample, defer=sample.t in deferred) for sample in samples]


def get_boxes(sample):
    return np.array(sorted(each.box for each in sample.detections.objects))


def test_still_scene_is_searched_at_the_start_and_then_once_a_minute():
    samples = search_frames(lambda t: [create_person(0.5)], np.arange(0, 70, 0.5), size=(160, 120))
    assert [sample.t for sample in samples if sample.detections] == [0, 1, 61]
    assert {sample.detections.searched_boxes for sample in samples if sample.detections} == {(FULL_FRAME,)}


def test_motion_is_searched_in_a_region_and_the_whole_frame_when_it_stops():
    samples = search_frames(lambda t: walk_right(min(t, 1)), np.arange(0, 3, 0.5))
    searched = {sample.t: sample.detections.searched_boxes for sample in samples if sample.detections}
    assert [(t, boxes == (FULL_FRAME,)) for t, boxes in searched.items()] == [(0, 1), (0.5, 0), (1, 0), (2, 1)]
    np.testing.assert_allclose(get_boxes(samples[2]), [walk_right(1)[0][1]], atol=0.005)


def test_no_frames_are_embedded_between_refreshes_if_no_rule_scores_them():
    samples = search_frames(lambda t: walk_right(t / 2), np.arange(0, 11, 0.25), size=(160, 120))
    assert [sample.t for sample in samples if sample.images] == [0, 10]
    assert samples[0].jpeg != samples[1].jpeg


def test_detector_does_not_run_without_an_object_rule():
    detector = ColourDetector()
    search_frames(walk_right, [0, 0.5], plan=InferencePlan(), detector=detector)
    assert detector.input_shapes == []


def test_small_object_is_found_in_its_region_and_survives_a_search_of_the_whole_frame():
    def get_objects(t):
        return [create_person(0.5, width=0.0125, height=0.045)] if t else []

    class CoarseDetector(ColourDetector):
        def _find_patches(self, image):
            return (each for each in super()._find_patches(image) if (each.box[3] - each.box[1]) * len(image) > 30)

    detector = CoarseDetector()
    samples = search_frames(get_objects, [0, 0.5, 1, 1.5], detector=detector)
    assert search_frames(get_objects, [0.5], detector=detector)[0].detections.objects == ()
    assert len(samples[1].detections.objects) == len(samples[3].detections.objects) == 1
    assert samples[3].detections.searched_boxes == (FULL_FRAME,)
    assert max(map(np.prod, detector.input_shapes)) < 1.01 * MAX_INPUT_AREA_PX


@pytest.mark.parametrize("is_known", [True, False])
def test_large_object_with_a_small_moving_part_is_one_whole_box(is_known):
    class LateDetector(ColourDetector):
        def detect_objects(self, images):
            is_first_call = not self.input_shapes
            objects = super().detect_objects(images)
            return objects if is_known or not is_first_call or not images else [[]]

    def get_objects(t):
        return [("red", (0.3, 0.1, 0.5, 0.9)), ("red", (0.5, 0.4, 0.5 + 0.06 * t, 0.48))]

    _, sample = search_frames(get_objects, [0, 0.5], detector=LateDetector())
    np.testing.assert_allclose(get_boxes(sample), [(0.3, 0.1, 0.53, 0.9)], atol=0.005)


def test_deferred_motion_is_searched_in_the_next_sample():
    samples = search_frames(lambda t: [create_person(0.5)] * int(t >= 2), np.arange(0, 3, 0.5), deferred={2})
    assert samples[-2].detections is None
    assert len(samples[-1].detections.objects) == 1


def test_rotation_applies_before_masks():
    objects = [("red", (0.1, 0.2, 0.3, 0.3)), ("red", (0.7, 0.2, 0.9, 0.3))]
    bottom_half = [(0, 0.5), (1, 0.5), (1, 1), (0, 1)]
    [sample] = search_frames(lambda t: objects, [0], rotation=90, masks=[bottom_half])
    np.testing.assert_allclose(get_boxes(sample), [(0.7, 0.1, 0.8, 0.3)], atol=0.005)
    assert sample.detections.aspect_ratio == 720 / 1280
    assert get_nearest_colour(decode_jpeg(sample.jpeg)[700:850, 385:425]) == "red"


def test_crops_of_a_crowd_are_embedded_in_turns():
    def get_objects(t):
        return [create_person(0.05 + 0.15 * index + 0.04 * t) for index in range(2 * MAX_CROP_COUNT)]

    _, *samples = search_frames(get_objects, [0, 0.5, 1], plan=EMBEDDED_PEOPLE)
    first, second = (
        [each.vector is not None for each in sorted(sample.detections.objects, key=lambda each: each.box)]
        for sample in samples
    )
    assert sum(first) == MAX_CROP_COUNT
    assert second == [not has_vector for has_vector in first]


def test_regions_are_disjoint_and_contain_every_target_and_cut_no_object():
    random, bounds = np.random.default_rng(0), Rectangle(0, 0, 2560, 1440)

    def create_rectangles(count):
        corners, sizes = random.integers(0, (2400, 1280), (count, 2)), random.integers(10, 160, (count, 2))
        return [Rectangle(*row) for row in np.hstack([corners, corners + sizes]).tolist()]

    for _ in range(100):
        targets, objects = create_rectangles(random.integers(1, 8)), create_rectangles(random.integers(12))
        regions = [region.rectangle for region in plan_regions(targets, objects, bounds)]
        assert len(regions) <= MAX_REGION_COUNT
        assert not any(first.compute_overlap(second) for first, second in combinations(regions, 2))
        assert all(max(map(target.compute_overlap, regions)) == target.area for target in targets)
        assert all(max(map(each.compute_overlap, regions)) in (0, each.area) for each in objects)


def test_stored_observations_keep_their_detections_and_plans():
    samples = search_frames(walk_right, [0, 0.5], plan=EMBEDDED_PEOPLE)
    samples += search_frames(walk_right, [1], plan=InferencePlan())
    expected = [ObservationBuilder().add_sample(sample, np.ones((1, 4))) for sample in samples]
    actual = deserialize_observations(serialize_observations(expected, "colour"), "colour")
    assert [(each.detections, each.plan) for each in actual] == [(each.detections, each.plan) for each in expected]
    np.testing.assert_array_equal(actual[1].detections.objects[0].vector, samples[1].detections.objects[0].vector)


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    return write_object_video(tmp_path_factory.mktemp("objects") / "walk.mp4", walk_right, 2)


def read_video(video, detector, cache_dir, plan=PEOPLE, **rules):
    config = SamplingConfig.from_rules(32, Rules(**rules), plan)
    models = create_vision_models(detector=detector)
    _, *messages, ended = (message for _, message in embed_files(models, [video], cache_dir, config))
    return [message.sample for message in messages], ended


def test_cached_samples_have_the_same_detections_and_frames(video, tmp_path):
    rules = {"rotation": 270, "zones": [[(0.1, 0.1), (0.9, 0.2), (0.8, 1), (0.1, 1)]]}
    read_video(video, ColourDetector(), tmp_path)
    expected, _ = read_video(video, ColourDetector(), tmp_path, **rules)
    detector, extractor = ColourDetector(), FrameExtractor(video, Rules(**rules))
    actual, _ = read_video(video, detector, tmp_path, **rules)
    assert detector.input_shapes == []
    for cached, sample in zip(actual, expected, strict=True):
        assert cached.detections == sample.detections
        assert cached.detections.aspect_ratio == 0.75
        assert extractor.extract_jpeg(cached.jpeg) == sample.jpeg
        assert extractor.extract_jpeg(cached.watched_jpeg) == sample.watched_jpeg != sample.jpeg
    detector.fingerprint = "other"
    read_video(video, detector, tmp_path, **rules)
    assert detector.input_shapes


def test_detector_failure_is_the_error_of_the_file_and_is_not_cached(video, tmp_path):
    class BrokenDetector(ColourDetector):
        def detect_objects(self, images):
            raise InputError("the download failed")

    samples, ended = read_video(video, BrokenDetector(), tmp_path, replace(PEOPLE, embeds_motion=True))
    assert ended.error == "an object rule could not be checked: the download failed"
    assert all(sample.images and sample.plan == InferencePlan() for sample in samples)
    assert list((tmp_path / "samples").iterdir()) == []


def test_class_that_the_detector_lacks_is_an_error_and_other_classes_are_found(video):
    samples, ended = read_video(video, ColourDetector(), None, InferencePlan(False, frozenset({"person", "forklift"})))
    assert ended.error == "an object rule could not be checked: colour-detector has no class 'forklift'"
    assert all(len(sample.detections.objects) == 1 for sample in samples)
