import pytest

from workers.types import Motion, Sample
from workers.video.decoding.frame_cadence import FrameCadence
from workers.video.sampling.sample_repeater import SampleRepeater


@pytest.mark.parametrize(
    ("pts_values", "arrival_times", "expected_timeout_s"),
    [
        pytest.param([], [], 22, id="unmeasured"),
        pytest.param([None, 0.1, 0.2], [0, 0.1, 0.2], 6, id="10 frames/s"),
        pytest.param([0, 2, 4], [0, 2, 4], 6, id="every 2 s"),
        pytest.param([0, 0.1, 0.2, 9000], [0, 0.1, 0.2, 5], 6, id="one delay and PTS jump"),
        pytest.param([0, 8, 16], [0, 8, 16], 18, id="every 8 s"),
        pytest.param([0, 8, 16], [0, 0, 0], 18, id="every 8 s, in a burst"),
        pytest.param([5, 5, 5], [0, 4, 8], 10, id="every 4 s, with a constant PTS"),
        pytest.param([0, 900, 1800], [0, 1, 2], 22, id="implausible PTS"),
    ],
)
def test_read_timeout_follows_the_frame_interval(pts_values, arrival_times, expected_timeout_s):
    cadence = FrameCadence()
    for pts_s, received_at in zip(pts_values, arrival_times, strict=True):
        cadence.record_packet(pts_s, received_at)
    assert cadence.read_timeout_s == expected_timeout_s


@pytest.mark.parametrize(("frame_interval_s", "repeat_count"), [(0.1, 0), (2, 0), (4, 12), (8, 20)])
def test_only_a_slow_camera_repeats_its_sample_until_the_next_frame_is_overdue(frame_interval_s, repeat_count):
    repeater = SampleRepeater(Sample(100, 0, ["image"], b"", b"", Motion()), sampled_at=0)
    repeats = [sample for step in range(240) if (sample := repeater.repeat_sample(step / 4, frame_interval_s))]
    assert [(sample.t, sample.images) for sample in repeats] == [(100.5 + n / 2, []) for n in range(repeat_count)]
