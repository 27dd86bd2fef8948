from dataclasses import replace

import numpy as np
import pytest

from schemas.definitions import UNUSUAL, Definitions, Lists
from schemas.errors import InputError
from schemas.profiles import Profile
from schemas.rules import Rules
from tests.support.streams import (
    BLUE,
    ENCODER,
    GREY,
    RED,
    SimulatedStream,
    build_colour_model,
    create_scene,
    find_red_share,
)
from workers.detection.calibration.baseline import MAX_ROWS
from workers.detection.calibration.peak_history import HORIZON_S, MIN_AGE_S, REFERENCE_RANK, PeakHistory
from workers.detection.observations import Observation
from workers.pipeline.model_builder import build_detection_model
from workers.pipeline.profile_training import LabelledClip, learn_profile
from workers.types import SPEED_BAND_COUNT, Motion


@pytest.fixture(scope="module")
def biased_stream():
    """A camera whose normal scene partly resembles the event."""
    return SimulatedStream().play_scene("red", 600, find_red_share(0.3))


def test_calibration_lowers_the_scores_of_a_biased_camera(biased_stream):
    assert biased_stream.scores[-1].score < biased_stream.scores[0].score * 0.6
    assert not biased_stream.incidents


def test_calibration_survives_a_restart_and_a_change_of_definitions(biased_stream):
    restarted = SimulatedStream(
        build_colour_model((BLUE, RED)), state=biased_stream.analyzer.serialize_calibration()
    ).play_scene("red", 1, find_red_share(0.3))
    assert restarted.scores[0].classes[RED] == pytest.approx(biased_stream.scores[-1].score, abs=0.01)


def test_night_has_a_separate_calibration(biased_stream):
    night = SimulatedStream(state=biased_stream.analyzer.serialize_calibration()).play_scene(
        "red", 1, find_red_share(0.3), night=1
    )
    assert night.scores[0].score == biased_stream.scores[0].score


def test_strong_event_alerts_on_a_calibrated_camera(biased_stream):
    assert SimulatedStream(state=biased_stream.analyzer.serialize_calibration()).play_scene("red", 2).incidents


def play_repeated_event(score, count):
    stream = SimulatedStream()
    for _ in range(count):
        stream.play_scene("grey", 20).play_scene("red", 3, find_red_share(score))
    return stream


def test_repeated_weak_alert_is_learned_and_a_clear_event_still_alerts():
    stream = play_repeated_event(0.7, 20)
    incident_count = len(stream.incidents)
    assert REFERENCE_RANK <= incident_count <= 2 * REFERENCE_RANK
    assert len(stream.play_scene("grey", 20).play_scene("red", 3).incidents) == incident_count + 1


def test_slowly_growing_event_is_not_learned():
    stream = SimulatedStream().play_scene("grey", 900)
    for score in (0.1, 0.2, 0.3, 0.4, 0.45, 0.55):
        stream.play_scene("red", 40, find_red_share(score))
    assert len(stream.incidents) == 1


def test_repeated_clear_event_is_never_learned():
    assert len(play_repeated_event(0.98, 12).incidents) == 12


@pytest.mark.parametrize(("moving_fraction", "expected_count"), [(0.1, 1), (0, 0)])
def test_quiet_camera_becomes_more_sensitive_only_after_it_has_seen_motion(moving_fraction, expected_count):
    stream = SimulatedStream().play_scene("grey", 1800, moving_fraction=moving_fraction)
    assert len(stream.play_scene("red", 3, find_red_share(0.4)).incidents) == expected_count


def test_peaks_expire():
    history = PeakHistory()
    for _ in range(REFERENCE_RANK):
        history.add_block(1.0, 10, 0)
    history.add_block(-5.0, MIN_AGE_S, 0)
    assert history.compute_shift() > 1
    for _ in range(10):
        history.add_block(-5.0, HORIZON_S / 8, 0)
    assert history.compute_shift() == 0


def test_corrupt_calibration_is_ignored():
    assert SimulatedStream(state=b"damaged").play_scene("red", 2).incidents


@pytest.mark.parametrize("before_s", [0, 30])
def test_long_weak_static_event_is_not_learned_as_normal(before_s):
    stream = SimulatedStream().play_scene("grey", before_s).play_scene("red", 600, find_red_share(0.6))
    assert [incident.end_s for incident in stream.incidents] == [None]
    assert stream.scores[-1].score >= 0.6


def test_baseline_row_count_is_bounded():
    stream = SimulatedStream().play_scene("grey", 1500)
    assert len(Profile.from_bytes(stream.analyzer.serialize_calibration()).arrays["day/views"]) == MAX_ROWS


def test_novel_scene_is_unusual_with_only_a_normal_list():
    stream = (
        SimulatedStream(build_colour_model((), ("a green screen",)))
        .play_scene("green", 60)
        .play_scene("green", 5, 0.5)
        .play_scene("green", 5)
    )
    assert [(incident.label, incident.start_s) for incident in stream.incidents] == [(UNUSUAL, 60)]


def test_lighting_change_is_not_unusual():
    stream = (
        SimulatedStream(build_colour_model((), ("a green screen", GREY)))
        .play_scene("green", 60)
        .play_scene("grey", 60, night=1)
    )
    assert not stream.play_scene("green", 10).incidents


def create_normal_clip(colour, duration_s, speed=0.1):
    motion = Motion(0.1, 0, (speed,) * SPEED_BAND_COUNT)
    return LabelledClip(
        [Observation(step / 2, create_scene(colour)[2], motion) for step in range(duration_s * 2)], frozenset()
    )


def test_profile_detects_unusual_speed_in_the_first_second():
    lists = Lists(normal=[GREY])
    profile = Profile.from_bytes(learn_profile(ENCODER, lists, [create_normal_clip("grey", 30)]).profile.to_bytes())
    model = build_detection_model(ENCODER, Definitions(normal=[GREY]), (), profile)
    assert not SimulatedStream(model).play_scene("grey", 5, speeds=(0.1,) * SPEED_BAND_COUNT).incidents
    assert SimulatedStream(model).play_scene("grey", 1, speeds=(0.4,) * SPEED_BAND_COUNT).incidents[0].label == UNUSUAL


def test_insufficient_normal_footage_reports_the_missing_duration():
    with pytest.raises(InputError, match="5 more seconds"):
        learn_profile(ENCODER, Lists(normal=[GREY]), [create_normal_clip("grey", 3)])


def test_profile_with_inconsistent_bank_shapes_is_rejected():
    profile = learn_profile(ENCODER, Lists(normal=[GREY]), [create_normal_clip("grey", 30)]).profile
    profile.arrays["memory/speeds"] = np.zeros(3, np.float32)
    with pytest.raises(InputError, match="damaged"):
        build_detection_model(ENCODER, Definitions(normal=[GREY]), (), profile)


@pytest.mark.parametrize("reconfigure", [True, False])
def test_profile_scene_is_recognized_after_a_reconfiguration_or_gap_during_an_event(reconfigure):
    profile = learn_profile(ENCODER, Lists(normal=[GREY]), [create_normal_clip("grey", 30)]).profile
    old_model, new_model = (
        build_detection_model(ENCODER, Definitions(abnormal=[label]), (), profile) for label in (RED, BLUE)
    )
    stream = SimulatedStream(old_model).play_scene("grey", 5)
    novel = Observation(5, ENCODER.embed_texts(["a stranger"]), Motion())
    assert stream.analyzer.process_observation(novel).score.classes[UNUSUAL] > 0.9
    stream.analyzer.reconfigure(new_model, Rules()) if reconfigure else stream.analyzer.interrupt()
    assert stream.analyzer.process_observation(replace(novel, t=5.5)).score.classes[UNUSUAL] > 0.9


def test_stored_array_keys_are_stable():
    state = SimulatedStream().play_scene("grey", 1).analyzer.serialize_calibration()
    assert Profile.from_bytes(state).arrays.keys() == {"day/views", "day/speeds", "day/nights"}
