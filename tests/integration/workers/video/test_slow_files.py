"""Files with several seconds between frames."""

from itertools import pairwise

import pytest

from schemas.sampling import GAP_S
from tests.support.videos import draw_frame, write_frames
from workers.types import Sample, SamplingConfig
from workers.video.pool.messages import FileEnded, FileSource


def sample_file(consumer, path, frame_times):
    write_frames(path, ((t, draw_frame("grey", t / 10)) for t in frame_times), options={"bf": "0"})
    consumer.pool.open("file", FileSource(path), SamplingConfig(32))
    assert consumer.wait_for_message("file", FileEnded).error is None
    return [sample.t for sample in consumer.get_messages("file", Sample)]


@pytest.mark.parametrize("suffix", ["mp4", "mkv"])
def test_the_time_between_slow_frames_is_sampled(consumer, tmp_path, suffix):
    times = sample_file(consumer, tmp_path / f"a.{suffix}", range(0, 49, 8))
    assert times[:97] == [index / 2 for index in range(97)]


def test_a_pause_in_a_slow_file_is_a_gap(consumer, tmp_path):
    times = sample_file(consumer, tmp_path / "a.mkv", [0, 8, 16, 24, 84, 92])
    assert [pair for pair in pairwise(times) if pair[1] - pair[0] > GAP_S] == [(34, 84)]


def test_a_faster_file_has_no_repeated_samples(consumer, tmp_path):
    frame_times = [0, 2, 3, 4, 5, 13, 14]
    assert sample_file(consumer, tmp_path / "a.mkv", frame_times) == frame_times
