"""Cameras with long intervals between frames or keyframes, on a real RTSP server."""

import time
from datetime import UTC, datetime
from itertools import pairwise

import pytest

from schemas.rules import Rules
from schemas.sampling import GAP_S
from schemas.settings import DetectionSettings
from tests.support.rtsp import RtspServer
from tests.support.streams import RED, build_colour_model, create_scene
from tests.support.videos import draw_frame, write_frames, write_video
from workers.detection.stream_analyzer import StreamAnalyzer
from workers.types import Sample, SamplingConfig
from workers.video.pool.messages import CameraOffline, CameraOnline, CameraSource
from workers.video.sources import camera_probe, camera_reader, rtsp
from workers.video.sources.camera_probe import probe_camera


def write_slow_video(path, interval_s):
    images = ((t, draw_frame("red", t / 16)) for t in range(0, 120, interval_s))
    return write_frames(path, images, fps=1, options={"bf": "0"})


def detect_red_incidents(samples):
    """Return the incident updates that `samples` of a red scene cause."""
    settings, vectors = DetectionSettings(review="off"), create_scene("red")[2]
    analyzer = StreamAnalyzer("camera", build_colour_model(), Rules(), settings, datetime.now(UTC))
    results = [analyzer.process_sample(sample, vectors[: len(sample.images)]) for sample in samples]
    return [update for result in results for update in result.updates]


def test_camera_with_a_frame_every_4_or_8_s_stays_online_and_keeps_an_incident(consumer, tmp_path):
    with RtspServer() as server:
        for interval_s in (4, 8):
            url = server.publish(f"cam{interval_s}", write_slow_video(tmp_path / f"{interval_s}.mp4", interval_s)).url
            consumer.pool.open(interval_s, CameraSource(url, time.time()), SamplingConfig(32))
        assert probe_camera(url).jpeg
        consumer.wait_for_message(8, Sample)
        while sum(bool(sample.images) for sample in consumer.get_messages(8, Sample)) < 3:
            consumer.wait_for_message(8, Sample)
    for interval_s in (4, 8):
        samples = consumer.get_messages(interval_s, Sample)
        assert consumer.get_messages(interval_s, CameraOnline | CameraOffline) == [CameraOnline()]
        assert all(0 < later.t - earlier.t < GAP_S for earlier, later in pairwise(samples))
        frame_indices = [index for index, sample in enumerate(samples) if sample.images]
        assert detect_red_incidents(samples[: frame_indices[-2] + 1])  # The incident must span a whole interval.
        updates = detect_red_incidents(samples)
        assert [(update.kind, update.incident.label) for update in updates if update.kind != "updated"] == [
            ("opened", RED)
        ]


@pytest.mark.parametrize("codec", ["libx264", "libx265"])
def test_camera_with_sparse_keyframes_passes_the_test_and_is_watched(tmp_path, start_reader, monkeypatch, codec):
    monkeypatch.setattr(camera_probe, "PROBE_TIMEOUT_S", 1)
    monkeypatch.setattr(camera_reader, "MIN_OFFLINE_TIMEOUT_S", 3)
    monkeypatch.setattr(camera_reader, "RECONNECT_DELAY_S", 0)
    video = write_video(tmp_path / "a.mp4", [("red", 10)], codec=codec, options={"g": "600"})
    with RtspServer() as server:
        url = server.publish("cam", video).url
        time.sleep(0.5)  # The first keyframe must be sent before a reader connects.
        wait_for_message = start_reader(url)
        probe = probe_camera(url)
        assert (probe.ok, probe.jpeg, probe.reason) == (True, None, camera_probe.NO_KEYFRAME)
        assert wait_for_message(CameraOnline | CameraOffline) == CameraOnline()


def test_camera_whose_keyframes_cannot_be_decoded_fails_the_test_and_goes_offline(tmp_path, start_reader, monkeypatch):
    monkeypatch.setattr(camera_probe, "PROBE_TIMEOUT_S", 2)
    monkeypatch.setattr(camera_reader, "MIN_OFFLINE_TIMEOUT_S", 1)
    monkeypatch.setattr(camera_reader.FrameDecoder, "decode", lambda *_: [])
    with RtspServer() as server:
        url = server.publish("cam", write_video(tmp_path / "a.mp4")).url
        wait_for_message = start_reader(url)
        assert probe_camera(url) == camera_probe.CameraProbe(False, rtsp.NO_DECODABLE_FRAME)
        assert wait_for_message(CameraOffline).reason == rtsp.NO_DECODABLE_FRAME
