import av
import cv2
import numpy as np
import pytest
from av.video.frame import PictureType

from workers.images import decode_jpeg
from workers.photos import load_photo
from workers.types import SamplingConfig
from workers.video.pool.messages import CameraOffline, CameraOnline, CameraSource
from workers.video.sampling.regions import MASK_FILL
from workers.video.sampling.sampler import REFRESH_INTERVAL_S, Sampler
from workers.video.sources.camera_reader import CameraReader

ROOM = cv2.resize(load_photo("coffee"), (320, 180))
OTHER_ROOM = cv2.resize(load_photo("astronaut"), (320, 180))
LEFT_HALF = [(0, 0), (0.5, 0), (0.5, 1), (0, 1)]


def run_sampler(draw_image, duration_s, fps=4, **config):
    sampler = Sampler(SamplingConfig(64, **config))
    times = [index / fps for index in range(round(duration_s * fps))]
    samples = (
        sampler.sample_frame(av.VideoFrame.from_ndarray(np.ascontiguousarray(draw_image(t)), "rgb24"), t) for t in times
    )
    return [sample for sample in samples if sample]


def add_noise(image, t, level=3):
    noise = np.random.default_rng(round(t * 100)).integers(-level, level + 1, image.shape[:2])
    return np.clip(image + noise[..., None], 0, 255).astype(np.uint8)


def draw_moving_square(t, room=ROOM, size=20):
    image = room.copy()
    image[80 : 80 + size, 10 + round(t * 30) : 10 + size + round(t * 30)] = (0, 255, 255)
    return image


def get_embedded_times(samples):
    return [sample.t for sample in samples if sample.images]


def test_static_scene_is_sampled_twice_per_second_and_embedded_only_on_refresh():
    samples = run_sampler(lambda t: add_noise(ROOM, t), 12, fps=8)
    assert [sample.t for sample in samples] == [step / 2 for step in range(24)]
    assert get_embedded_times(samples) == [0, REFRESH_INTERVAL_S]


def test_timestamp_overlay_is_not_motion():
    samples = run_sampler(lambda t: cv2.putText(ROOM.copy(), f"12:00:{t:02.0f}", (5, 14), 0, 0.5, (255,) * 3, 2), 8)
    assert get_embedded_times(samples) == [0]


def test_slow_change_is_embedded():
    def draw_smoke(t):
        image = ROOM.copy()
        image[60:100, 100:140] = image[60:100, 100:140] * (1 - t / 20) + 255 * t / 20
        return image

    samples = run_sampler(draw_smoke, 8)
    assert len(get_embedded_times(samples)) >= 3 and not any(sample.motion.moving_fraction for sample in samples)


def test_lighting_change_is_embedded_but_is_not_motion():
    samples = run_sampler(lambda t: ROOM if t < 2 else ROOM // 4, 4)
    assert get_embedded_times(samples) == [0, 2] and not any(sample.motion.moving_fraction for sample in samples)
    assert [samples[0].motion.night, samples[-1].motion.night] == [0, 1]


def test_motion_adds_crop_samples_and_has_a_speed():
    samples = run_sampler(draw_moving_square, 3)
    assert [sample.is_crop for sample in samples] == [False, True] * 6
    assert np.median([max(sample.motion.speeds) for sample in samples]) == pytest.approx(30 / 180, rel=0.4)


def test_crop_magnifies_a_small_subject_in_a_large_frame():
    large_room = cv2.resize(ROOM, (1920, 1080))
    samples = run_sampler(lambda t: np.roll(draw_moving_square(t * 4, large_room, 50), 400, axis=0), 1)
    full_frame_pixels, crop_pixels = ((sample.images[0] == (0, 255, 255)).all(axis=-1).sum() for sample in samples[-2:])
    assert crop_pixels > 20 * max(full_frame_pixels, 1)


def test_crop_sample_keeps_its_rectangle():
    large_room = cv2.resize(ROOM, (1920, 1080))
    samples = run_sampler(lambda t: np.roll(draw_moving_square(t * 4, large_room, 50), 400, axis=0), 1)
    assert [sample.crop_box is not None for sample in samples] == [False, True] * 2
    left, top, right, bottom = np.multiply(samples[-1].crop_box, (1920, 1080) * 2)
    assert left <= 100 and right >= 150 and top <= 480 and bottom >= 530
    assert right - left == pytest.approx(bottom - top) and right - left < 540


def test_letterbox_is_excluded_from_the_encoder_input():
    [first] = run_sampler(lambda t: np.pad(ROOM, ((0, 0), (100, 100), (0, 0))), 0.25)
    assert first.images[0][:, 2].mean() > 30 and decode_jpeg(first.jpeg).shape[1] == 520


@pytest.mark.parametrize("config", [{"masks": [LEFT_HALF]}, {"zones": [[(0.6, 0), (1, 0), (1, 1), (0.6, 1)]]}])
def test_excluded_pixels_reach_neither_model(config):
    samples, empty = run_sampler(draw_moving_square, 3, **config), run_sampler(lambda t: ROOM, 3, **config)
    assert get_embedded_times(samples) == [0] and samples[0].watched_jpeg == empty[0].watched_jpeg
    assert np.array_equal(samples[0].images[0], empty[0].images[0])
    assert samples[0].jpeg != empty[0].jpeg


def test_overlapping_masks_do_not_cancel():
    [first] = run_sampler(lambda t: ROOM, 0.25, masks=[LEFT_HALF, LEFT_HALF])
    assert (first.images[0][:, :30] == MASK_FILL).all()


def test_resolution_change_resets_the_sampler():
    assert get_embedded_times(run_sampler(lambda t: ROOM if t < 1 else cv2.resize(ROOM, (100, 200)), 2)) == [0, 1]


@pytest.mark.parametrize(
    ("draw_tampered", "health"),
    [
        (lambda t: add_noise(np.full_like(ROOM, 20), t, 2), "covered"),
        (lambda t: ROOM, "frozen"),
        (lambda t: add_noise(OTHER_ROOM, t), "turned"),
        (lambda t: add_noise(ROOM // 3, t), "ok"),
        (lambda t: add_noise(draw_moving_square(t % 8, size=60), t), "ok"),
    ],
)
def test_tampering_is_reported_and_cleared(draw_tampered, health):
    samples = run_sampler(lambda t: draw_tampered(t) if 5 <= t < 40 else add_noise(ROOM, t), 45, fps=2)
    assert {sample.health for sample in samples} == {"ok", health}
    assert (samples[79].health, samples[-1].health) == (health, "ok")


def cover_image(image, region, level):
    covered = image.copy()
    covered[region] = level
    return covered


@pytest.mark.parametrize("level", [15, 120, 230])
@pytest.mark.parametrize(
    ("region", "is_covered"),
    [(np.s_[:, :224], True), (np.s_[54:], True), (np.s_[:150, 50:], True), (np.s_[:, :96], False)],
    ids=["left 70%", "bottom 70%", "corner 70%", "left 30%"],
)
def test_lens_that_is_mostly_covered_is_reported_and_cleared(region, is_covered, level):
    samples = run_sampler(lambda t: add_noise(cover_image(ROOM, region, level) if 5 <= t < 15 else ROOM, t), 18, fps=2)
    assert (samples[29].health, samples[-1].health) == ("covered" if is_covered else "ok", "ok")


@pytest.mark.parametrize(
    ("image", "expected"), [(cover_image(ROOM, np.s_[:, :224], 120), "covered"), (OTHER_ROOM, "turned"), (ROOM, "ok")]
)
def test_tampering_during_an_outage_is_reported(image, expected):
    messages = []
    reader = CameraReader(CameraSource("rtsp://127.0.0.1:9/door", 0), SamplingConfig(64), messages.append)
    for view, times in [(ROOM, range(5)), (image, range(60, 80))]:
        reader._set_state(CameraOffline("stalled"))
        reader._set_state(CameraOnline())
        for t in times:
            reader._sample_frame(av.VideoFrame.from_ndarray(add_noise(view, t), "rgb24"), t)
    assert messages[-1].health == expected


def test_view_of_a_mostly_plain_wall_is_not_covered():
    wall = cover_image(ROOM, np.s_[:, :224], 180)
    assert {sample.health for sample in run_sampler(lambda t: add_noise(wall, t), 12, fps=2)} == {"ok"}


@pytest.mark.parametrize(("is_frozen", "expected"), [(False, {"ok"}), (True, {"ok", "frozen"})])
def test_static_scene_with_a_keyframe_every_60_s_is_frozen_only_if_the_keyframes_repeat(is_frozen, expected):
    sampler, health_values = Sampler(SamplingConfig(64)), set()
    for t in range(125):
        frame = av.VideoFrame.from_ndarray(add_noise(ROOM, 0 if is_frozen else t // 60), "rgb24")
        frame.pict_type = PictureType.P if t % 60 else PictureType.I
        health_values.add(sampler.sample_frame(frame, t).health)
    assert health_values == expected


def create_rectangle(left, top, right, bottom):
    return [(left, top), (right, top), (right, bottom), (left, bottom)]


@pytest.mark.parametrize(
    "config", [{"zones": [create_rectangle(0.1, 0.4, 0.16, 0.55)]}, {"masks": [create_rectangle(0, 0, 1, 1)]}]
)
def test_camera_with_a_small_watched_region_is_healthy(config):
    assert {sample.health for sample in run_sampler(lambda t: add_noise(ROOM, t), 10, fps=2, **config)} == {"ok"}


def test_covered_camera_is_detected_regardless_of_zones():
    samples = run_sampler(
        lambda t: add_noise(ROOM if t < 2 else ROOM * 0 + 20, t, 2),
        12,
        fps=2,
        zones=[create_rectangle(0.2, 0.2, 0.8, 0.8)],
    )
    assert samples[-1].health == "covered"


def test_uncovered_camera_recovers_on_a_static_scene():
    samples = run_sampler(lambda t: add_noise(ROOM, t // 2) if not 2 <= t < 12 else ROOM * 0, 18, fps=2)
    assert (samples[23].health, samples[-1].health) == ("covered", "ok")


def test_zone_in_the_overlay_band_detects_motion():
    samples = run_sampler(
        lambda t: np.roll(draw_moving_square(t, size=12), -76, axis=0), 3, zones=[create_rectangle(0, 0, 0.5, 0.11)]
    )
    assert len(get_embedded_times(samples)) == len(samples) == 12


@pytest.mark.parametrize("size", [(1, 1), (3, 5), (33, 40), (320, 32), (32, 320), (4096, 2)])
@pytest.mark.parametrize("zones", [[], [create_rectangle(0.5, 0, 0.501, 1)], [create_rectangle(1, 0, 1, 1)]])
def test_extreme_frame_and_zone_sizes_give_square_inputs(size, zones):
    samples = run_sampler(lambda t: cv2.resize(draw_moving_square(t * 4, size=60), size), 1, zones=zones)
    assert {image.shape for sample in samples for image in sample.images} == {(64, 64, 3)}
