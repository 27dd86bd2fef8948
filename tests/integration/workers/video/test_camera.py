"""Cameras on a real RTSP server."""

import io
import socket
import time

import av
import psutil
import pytest

from tests.support.redis import find_free_port
from tests.support.rtsp import RtspServer, serve_rtsp_status
from tests.support.videos import get_nearest_colour, write_video
from tests.support.waiting import wait_until
from workers.images import decode_jpeg
from workers.types import Sample, SamplingConfig
from workers.video.decoding import frame_cadence
from workers.video.pool.messages import CameraOffline, CameraOnline, CameraSource, ClipReady, SamplesDropped
from workers.video.sampling.sampler import Sampler
from workers.video.sources import camera_reader, rtsp
from workers.video.sources.camera_probe import probe_camera

PASSWORD = "s3cr@t #+!/%41"
CONFIG = SamplingConfig(32)


@pytest.fixture(scope="module")
def red_video(tmp_path_factory):
    return write_video(tmp_path_factory.mktemp("red") / "red.ts", [("red", 1)])


@pytest.fixture(scope="module")
def authenticated_server(red_video):
    with RtspServer("admin", PASSWORD) as server:
        server.publish("cam", red_video)
        yield server


def test_probe_returns_a_frame_with_special_characters_in_the_password(authenticated_server):
    probe = probe_camera(authenticated_server.get_url("cam", credentials=True).replace("127.0.0.1", "localhost"))
    assert (probe.ok, probe.width, probe.height, get_nearest_colour(decode_jpeg(probe.jpeg))) == (True, 160, 120, "red")


def test_failure_reason_names_the_cause_and_omits_the_url(authenticated_server, capfd, caplog):
    with socket.create_server(("127.0.0.1", 0)) as silent_server, pytest.MonkeyPatch.context() as patch:
        causes = {
            f"rtsp://admin:hunter2@127.0.0.1:{authenticated_server.port}/cam": "password",
            authenticated_server.get_url("hunter2", credentials=True): "no stream at that path",
            f"rtsp://admin:hunter2@127.0.0.1:{find_free_port()}/cam": "refused",
            "rtsp://admin:hunter2@127.0.0.1:hunter2/cam": "must start with",
        }
        reasons = {url: probe_camera(url).reason for url in causes}
        patch.setattr(rtsp, "CONNECT_TIMEOUT_S", 0.3)
        assert "does not answer" in probe_camera(f"rtsp://127.0.0.1:{silent_server.getsockname()[1]}/cam").reason
    assert all(causes[url] in reason for url, reason in reasons.items()), reasons
    output = " ".join([*reasons.values(), *capfd.readouterr(), caplog.text])
    assert not any(secret in output for secret in ("hunter2", "s3cr", "127.0.0.1"))


@pytest.mark.parametrize(("status", "cause"), [(453, "too many viewers"), (429, "too many connections")])
def test_camera_at_its_connection_limit_names_the_cause(status, cause):
    with serve_rtsp_status(status) as url:
        reason = probe_camera(url).reason
    assert cause in reason and str(status) in reason


@pytest.mark.parametrize(("password", "fits"), [("a" * 121, True), ("a" * 122, False), ("é" * 21, False)])
def test_login_works_up_to_its_limit_and_a_longer_one_names_the_limit(red_video, password, fits):
    with RtspServer("admin", password) as server:
        server.publish("cam", red_video)
        probe = probe_camera(server.get_url("cam", credentials=True))
    assert probe.ok if fits else "limit of 127 bytes" in probe.reason


@pytest.mark.parametrize(
    ("url", "resolved", "cause"),
    [
        ("rtsp://camera.test/a", ["169.254.7.7"], "link-local"),
        ("rtsps://camera.test/a", ["192.0.2.1", "::ffff:169.254.7.7"], "link-local"),
        ("rtsp://camera.test/a", ["fe80::7"], "link-local"),
        ("rtsp://camera.test/a", [], "not known"),
        *((url, ["192.0.2.1"], "rtsp://") for url in ("http://camera.test/a", "file:///a.mp4", "a.mp4", "rtsp:///a")),
        ("rtsp://camera.test/a\r\nHeader: b", ["192.0.2.1"], "rtsp://"),
    ],
)
def test_disallowed_url_is_never_opened(monkeypatch, url, resolved, cause):
    monkeypatch.setattr(socket, "getaddrinfo", lambda *_, **__: [(0, 0, 0, "", (ip, 0)) for ip in resolved])
    monkeypatch.setattr(av, "open", lambda *_, **__: pytest.fail("av.open was called"))
    monkeypatch.setattr(socket, "create_connection", lambda *_, **__: pytest.fail("a socket was opened"))
    assert cause in probe_camera(url).reason


def test_connection_uses_the_checked_address(monkeypatch):
    monkeypatch.setattr(socket, "getaddrinfo", lambda *_, **__: [(0, 0, 0, "", (ip, 0)) for ip in ("fe80::7", "::1")])
    monkeypatch.setattr(av, "open", lambda url, *_, **__: url)
    opened_url = rtsp.connect_camera("rtsp://a:b%40@camera.local:8554/live?c=1", frame_cadence.FrameCadence())
    assert opened_url == "rtsp://a:b%40@[::1]:8554/live?c=1"


@pytest.mark.parametrize("codec", ["libx264", "libx265"])
def test_resolution_change_is_followed_and_clip_includes_the_pre_roll(consumer, tmp_path, codec):
    before = write_video(tmp_path / "a.ts", [("grey", 1)], codec=codec)
    after = write_video(tmp_path / "b.ts", [("red", 1)], codec=codec, size=(320, 180))
    with RtspServer("admin", PASSWORD) as server:
        publisher, origin = server.publish("cam", before), time.time() - 1000
        consumer.pool.open("cam", CameraSource(server.get_url("cam", credentials=True), origin), CONFIG)
        first = consumer.wait_for_message("cam", Sample)
        publisher.play(after)
        while get_nearest_colour(decode_jpeg((last := consumer.wait_for_message("cam", Sample)).jpeg)) != "red":
            pass
        consumer.pool.request_clip("cam", "token", first.t, last.t + 0.5)
        clip = consumer.wait_for_message("cam", ClipReady)
    assert consumer.messages["cam"][0] == CameraOnline()
    assert last.t == pytest.approx(last.arrived_at - origin, abs=2)
    assert decode_jpeg(last.jpeg).shape == (180, 320, 3)
    with av.open(io.BytesIO(clip.mp4)) as container:
        colours = [get_nearest_colour(frame.to_ndarray(format="rgb24")) for frame in container.decode(video=0)]
        assert container.streams.video[0].name == "h264"
    assert (colours[0], colours[-1], clip.token) == ("grey", "red", "token")
    assert "s3cr" not in str(psutil.Process(consumer.pool.pids[0]).as_dict(["cmdline", "environ"]))


def test_stalled_or_disconnected_camera_reports_the_reason_and_reconnects(red_video, start_reader, monkeypatch):
    monkeypatch.setattr(camera_reader, "RETRY_DELAYS_S", [0.1])
    with RtspServer() as server:
        wait_for_message = start_reader(server.publish("cam", red_video).url)
        before = wait_for_message(Sample)
        server.stall()
        stalled_at = time.monotonic()
        assert "stalled" in wait_for_message(CameraOffline).reason
        assert time.monotonic() - stalled_at < 15
        server.resume()
        wait_for_message(CameraOnline)
        assert wait_for_message(Sample).t - before.t > frame_cadence.MIN_READ_TIMEOUT_S
        server.kill()
        wait_for_message(CameraOffline)
        server.start()
        wait_for_message(CameraOnline)


def test_connected_camera_without_video_goes_offline(red_video, start_reader, monkeypatch):
    monkeypatch.setattr(frame_cadence, "MIN_READ_TIMEOUT_S", 1.5)
    with RtspServer() as server:
        publisher = server.publish("cam", red_video)
        wait_for_message = start_reader(publisher.url)
        wait_for_message(CameraOnline)
        publisher.freeze()
        assert "stalled" in wait_for_message(CameraOffline).reason


def test_lagging_decoder_skips_ahead_and_reports_dropped_samples(authenticated_server, start_reader, monkeypatch):
    offer = Sampler.sample_frame
    monkeypatch.setattr(camera_reader, "MAX_DECODE_LAG_S", 0.4)
    monkeypatch.setattr(Sampler, "sample_frame", lambda *arguments: time.sleep(0.5) or offer(*arguments))
    wait_for_message = start_reader(authenticated_server.get_url("cam", credentials=True))
    assert wait_for_message(SamplesDropped).count > 0
    assert time.time() - wait_for_message(Sample).arrived_at < 3


def test_sampling_config_changes_on_an_open_camera(consumer, authenticated_server):
    consumer.pool.open("cam", CameraSource(authenticated_server.get_url("cam", credentials=True), time.time()), CONFIG)
    consumer.wait_for_message("cam", Sample)
    consumer.pool.set_sampling_config("cam", SamplingConfig(48))
    wait_until(lambda: [len(image) for image in consumer.wait_for_message("cam", Sample).images] == [48])
