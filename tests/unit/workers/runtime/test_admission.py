import pytest

from workers.runtime.watch.admission import CropRateLimiter, UploadThrottle

STEP_S = 0.125


def measure_admitted_rates(camera_count, score=0.0):
    """Return the steady-state full-frame and crop samples per second, on an encoder of 40 images per second."""
    limiter, counts = CropRateLimiter(40), {False: 0, True: 0}
    for slot in range(4 * 110):
        for camera_index in range(camera_count):
            is_crop = bool((slot + camera_index) % 2)
            counts[is_crop] += limiter.admit_sample(100 + slot / 4, 1, is_crop, score) and slot >= 40
    return counts[False] / 100, counts[True] / 100


@pytest.mark.parametrize(("camera_count", "crops_per_s"), [(2, 4), (8, 4), (16, 0)])
def test_crops_get_what_full_frames_leave_of_half_the_encoder(camera_count, crops_per_s):
    assert measure_admitted_rates(camera_count) == (2 * camera_count, pytest.approx(crops_per_s, abs=0.2))


def test_camera_with_high_score_keeps_its_crops():
    assert measure_admitted_rates(16, score=0.3) == (32, 32)


@pytest.mark.parametrize("bottleneck", ["record_work", "record_wait"])
@pytest.mark.parametrize(("review_has_work", "expected_share"), [(False, 1), (True, 1 / 3)])
def test_uploads_get_a_third_of_idle_time_only_while_review_has_work(review_has_work, expected_share, bottleneck):
    throttle, active_steps = UploadThrottle(review_has_work), 0
    for _ in range(2400):
        active_steps += not throttle.is_paused
        getattr(throttle, "record_wait" if throttle.is_paused else bottleneck)(STEP_S)
    assert active_steps / 2400 == pytest.approx(expected_share)


def test_pause_ends_when_review_has_no_work():
    throttle = UploadThrottle(review_has_work=True)
    throttle.record_work(60)
    assert throttle.is_paused
    throttle.review_has_work = False
    assert not throttle.is_paused
