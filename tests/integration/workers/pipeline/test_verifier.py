from dataclasses import replace

import numpy as np
import pytest

from schemas.errors import InputError
from schemas.rules import Rules
from tests.support.fakes import COLOURS, ColourVideoEncoder, create_vision_models
from workers.images import encode_jpeg
from workers.pipeline.object_search import RETRY_INTERVAL_S
from workers.pipeline.verifier import Verifier
from workers.types import VerificationRequest
from workers.video.sampling.regions import MASK_FILL

LEFT_HALF = [(0, 0), (0.5, 0), (0.5, 1), (0, 1)]
PERSON = frozenset({"person"})


def draw_frame(*patches, background="grey"):
    """Return a 640x360 JPEG. Each patch is (colour, left, top, width, height) in pixels."""
    image = np.full((360, 640, 3), COLOURS[background], np.uint8)
    for colour, left, top, width, height in patches:
        image[top : top + height, left : left + width] = COLOURS[colour]
    return encode_jpeg(image)


def create_request(*jpegs, focus_box=None, prompts=("red", "blue"), object_classes=PERSON):
    return VerificationRequest(jpegs, focus_box, prompts, object_classes)


@pytest.mark.parametrize(
    ("colours", "expected"),
    [("red", "red red red red"), ("red blue", "red red blue blue"), ("red blue green", "red red blue green")],
)
def test_short_history_is_repeated_to_a_full_clip(colours, expected):
    models = create_vision_models()
    request = create_request(*(draw_frame(background=colour) for colour in colours.split()))
    Verifier(models).verify_candidate(request, Rules())
    [clip] = models.video_encoder.clips
    assert clip.shape == (4, 224, 224, 3)
    np.testing.assert_allclose(clip[:, 0, 0], [COLOURS[colour] for colour in expected.split()], atol=3)


def test_focus_box_selects_the_pixels_and_boxes_are_mapped_to_the_frame():
    frame = draw_frame(("red", 400, 96, 48, 128), ("blue", 464, 96, 32, 32), ("red", 16, 16, 48, 96))
    request = create_request(frame, focus_box=(0.6, 0.2, 0.8, 0.7))
    verification = Verifier(create_vision_models()).verify_candidate(request, Rules())
    assert verification.similarities["red"] > verification.similarities["blue"] + 0.02
    assert verification.detections.searched_boxes[0] == pytest.approx((0.55, 0.075, 0.85, 0.825))
    [person] = verification.detections.objects
    assert person.box == pytest.approx((400 / 640, 96 / 360, 448 / 640, 224 / 360), abs=0.01)


@pytest.mark.parametrize("rules", [Rules(masks=[LEFT_HALF]), Rules(zones=[[(0.5, 0), (1, 0), (1, 1), (0.5, 1)]])])
def test_models_never_see_excluded_pixels(rules):
    models, frame = create_vision_models(), draw_frame(("red", 16, 16, 200, 200))
    verification = Verifier(models).verify_candidate(create_request(frame, focus_box=(0, 0, 0.4, 1)), rules)
    assert verification.detections.objects == ()
    assert (models.video_encoder.clips[0] == MASK_FILL).all()


def test_missing_focus_box_means_the_bounding_box_of_the_zones():
    models = create_vision_models()
    Verifier(models).verify_candidate(create_request(draw_frame(background="red")), Rules(zones=[LEFT_HALF]))
    assert models.video_encoder.clips[0][..., 0].mean() > 250


@pytest.mark.parametrize(
    ("sizes", "expected"),
    [([(32, 96)], []), ([(32, 96), (64, 48), (96, 32)], [96]), ([(208, 48), (64, 48)], [])],
    ids=["upright", "widest", "widest is too large"],
)
def test_only_the_widest_small_person_is_embedded(sizes, expected):
    frame = draw_frame(*(("red", 64, 16 + 112 * index, *size) for index, size in enumerate(sizes)))
    objects = Verifier(create_vision_models()).verify_candidate(create_request(frame), Rules()).detections.objects
    widths = [(each.box[2] - each.box[0]) * 640 for each in objects if each.vector is not None]
    assert widths == pytest.approx(expected, abs=4)


@pytest.mark.parametrize("object_classes", [frozenset(), frozenset({"person", "forklift"})])
def test_detector_runs_only_if_it_has_every_requested_class(object_classes):
    models, request = create_vision_models(), create_request(draw_frame(), prompts=(), object_classes=object_classes)
    assert Verifier(models).verify_candidate(request, Rules()).detections is None
    assert models.detector.input_shapes == models.video_encoder.clips == []


def test_cache_is_keyed_by_frames_focus_rules_and_fingerprint(tmp_path):
    models, request = create_vision_models(), create_request(draw_frame(("red", 64, 64, 96, 32)))

    def count_clips(request=request, rules=Rules()):  # noqa: B008
        verification = Verifier(models, tmp_path).verify_candidate(request, rules)
        assert verification == Verifier(create_vision_models()).verify_candidate(request, rules)
        assert len(models.video_encoder.clips) >= len(models.detector.input_shapes)
        return len(models.video_encoder.clips)

    assert count_clips() == count_clips() == count_clips(replace(request, prompts=("green",))) == 1
    assert count_clips(replace(request, jpegs=(draw_frame(),))) == 2
    assert count_clips(replace(request, focus_box=(0, 0, 0.5, 1))) == 3
    assert count_clips(rules=Rules(masks=[LEFT_HALF])) == 4
    models.video_encoder.fingerprint = "other"
    assert count_clips() == 5


def test_failure_is_reported_and_retried_after_the_interval():
    class FailingOnceEncoder(ColourVideoEncoder):
        def embed_clips(self, clips):
            vectors = super().embed_clips(clips)
            if len(self.clips) == 1:
                raise InputError("no weights")
            return vectors

    times = [0.0]
    verifier = Verifier(create_vision_models(video_encoder=FailingOnceEncoder()), get_time=lambda: times[-1])
    for t, expected_error in [(0, "no weights"), (RETRY_INTERVAL_S - 1, "no weights"), (RETRY_INTERVAL_S, None)]:
        times.append(t)
        verification = verifier.verify_candidate(create_request(draw_frame()), Rules())
        assert (verification is None, verifier.error) == (bool(expected_error), expected_error)
