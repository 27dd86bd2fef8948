import io
import itertools
import time

import av
import numpy as np

from workers.video.sources import demo


def test_cat_enters_and_leaves_in_every_loop():
    scene = demo.DemoScene()
    background = scene.draw_frame(0).astype(int)

    def measure_changed_fraction(t):
        return (np.abs(scene.draw_frame(t) - background).max(axis=2) > 30).mean()

    for start in (0, demo.LOOP_S, 1000 * demo.LOOP_S):
        assert measure_changed_fraction(start + demo.CAT_ENTERS_S - 1) < 0.01
        assert measure_changed_fraction(start + (demo.CAT_ENTERS_S + demo.CAT_LEAVES_S) / 2) > 0.4
        assert measure_changed_fraction(start + demo.CAT_LEAVES_S + 1) < 0.01


def test_stream_is_h264_with_distinct_frames():
    with av.open(io.BytesIO(b"".join(itertools.islice(demo.encode_demo_stream(), 30)))) as container:
        assert container.streams.video[0].codec_context.name == "h264"
        frames = [frame.to_ndarray().tobytes() for frame in container.decode(video=0)]
    assert len(set(frames)) == 30


def test_frames_arrive_in_real_time():
    started_at = time.monotonic()
    with demo.open_demo() as container:
        times = [frame.time for frame in itertools.islice(container.decode(video=0), 11)]
    assert np.allclose(np.diff(times), 1 / demo.FPS)
    assert time.monotonic() - started_at > 0.8
