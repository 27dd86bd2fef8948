"""Real decoder processes, and recovery from their crashes."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from tests.support.rtsp import RtspServer
from tests.support.videos import write_video
from tests.support.waiting import wait_until
from workers.types import Sample, SamplingConfig
from workers.video.pool import process_handle
from workers.video.pool.commands import OpenStream, SetPaused
from workers.video.pool.messages import (
    CameraOffline,
    CameraOnline,
    CameraSource,
    ClipReady,
    FileEnded,
    FileOpened,
    FileSource,
)
from workers.video.sources.readers import FILE_CREDITS

CONFIG = SamplingConfig(32)


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    return write_video(tmp_path_factory.mktemp("video") / "a.mp4", [("grey", 50)], fps=4, size=(64, 48))


@pytest.fixture
def crashing_config(tmp_path, monkeypatch):
    """A sampling config that causes a real segmentation fault on the thread that uses it."""
    (tmp_path / "crashing_zones.py").write_text(
        "import ctypes\nclass Zones(list):\n    def __bool__(self):\n        return bool(ctypes.string_at(0))\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.delitem(sys.modules, "crashing_zones", raising=False)
    return SamplingConfig(32, zones=__import__("crashing_zones").Zones())


def get_full_frame_times(consumer, key):
    return [sample.t for sample in consumer.get_messages(key, Sample) if not sample.is_crop]


def test_file_yields_every_sample_in_order_despite_an_invalid_file(consumer, video, tmp_path, monkeypatch):
    (tmp_path / "workers.py").write_text("raise SystemExit('the working directory must not shadow the package')")
    monkeypatch.chdir(tmp_path)
    consumer.pool.open("bad", FileSource(Path("workers.py")), CONFIG)
    consumer.pool.open("good", FileSource(video), CONFIG)
    assert consumer.wait_for_message("good", FileEnded) == FileEnded(50, 50)
    assert consumer.messages["good"][0] == FileOpened(50)
    assert get_full_frame_times(consumer, "good") == [index / 2 for index in range(100)]
    assert consumer.messages["bad"] == [FileEnded(0, 0, "it is not a video in a supported format", is_rejected=True)]
    assert not any("torch" in mapping.path for mapping in psutil.Process(consumer.pool.pids[0]).memory_maps())


def test_file_decoding_has_backpressure_and_survives_a_killed_decoder(consumer, video):
    consumer.pool.open("file", FileSource(video), CONFIG)
    wait_until(lambda: consumer.pool.poll(1, limit=1))
    decoder = psutil.Process(consumer.pool.pids[0])
    wait_until(lambda: decoder.cpu_percent(0.2) == 0, description="the decoder to wait")
    decoder.kill()
    first_batch = [message for _, message in consumer.pool.poll(1, limit=1000)]
    assert len(first_batch) <= FILE_CREDITS + 1
    assert consumer.wait_for_message("file", FileEnded) == FileEnded(50, 50)
    times = [sample.t for sample in first_batch + consumer.get_messages("file", Sample) if not sample.is_crop]
    assert times[-99:] == [index / 2 for index in range(1, 100)]


def test_paused_file_yields_nothing_until_resumed(consumer, video):
    consumer.pool.open("file", FileSource(video), CONFIG)
    consumer.pool.set_files_paused(True)
    assert consumer.pool.poll(2) == []
    consumer.pool.set_files_paused(False)
    assert consumer.wait_for_message("file", FileEnded) == FileEnded(50, 50)
    assert get_full_frame_times(consumer, "file") == [index / 2 for index in range(100)]


def test_file_that_is_opened_or_restarted_while_files_are_paused_is_paused(consumer, video, monkeypatch):
    sent, send_command = [], process_handle.DecoderProcess.send_command

    def record_command(process, stream_id, command):
        sent.append(command)
        send_command(process, stream_id, command)

    monkeypatch.setattr(process_handle.DecoderProcess, "send_command", record_command)
    consumer.pool.set_files_paused(True)
    consumer.pool.open("file", FileSource(video), CONFIG)
    expected = [OpenStream(FileSource(video), CONFIG), SetPaused(True)]
    assert sent == expected
    os.kill(consumer.pool.pids[0], signal.SIGKILL)
    wait_until(lambda: sent[:4] == expected * 2)
    consumer.pool.set_files_paused(False)
    assert consumer.wait_for_message("file", FileEnded) == FileEnded(50, 50)


def test_file_that_crashes_its_decoder_fails_and_other_files_complete(consumer, video, crashing_config):
    consumer.pool.open("good", FileSource(video), CONFIG)
    consumer.pool.open("bad", FileSource(video), crashing_config)
    assert "crashes the decoder" in consumer.wait_for_message("bad", FileEnded).error
    wait_until(lambda: consumer.get_messages("good", FileEnded) or consumer.wait_for_message("good", FileEnded))
    assert get_full_frame_times(consumer, "good") == [index / 2 for index in range(100)]


def test_camera_that_crashes_its_decoder_is_isolated_and_other_cameras_recover(consumer, video, crashing_config):
    with RtspServer() as server:
        source = CameraSource(server.publish("cam", video).url, time.time())
        consumer.pool.open("good", source, CONFIG)
        consumer.wait_for_message("good", Sample)
        consumer.pool.request_clip("good", "lost", 0, 3600)
        consumer.pool.open("bad", source, crashing_config)
        consumer.wait_for_message("good", CameraOnline, timeout_s=15)
        shared_pid = consumer.pool.pids[0]
        consumer.wait_for_message("bad", CameraOffline)
    assert (
        consumer.get_messages("bad", CameraOffline)[:2] == [CameraOffline("the camera's video crashed the decoder")] * 2
    )
    assert len(consumer.get_messages("good", CameraOnline)) == 2
    assert shared_pid in consumer.pool.pids
    assert "decoder stopped" in consumer.get_messages("good", ClipReady)[0].error


def test_hung_decoder_is_replaced(consumer, video, monkeypatch):
    monkeypatch.setattr(process_handle, "HEARTBEAT_TIMEOUT_S", 2)
    consumer.pool.open("file", FileSource(video), CONFIG)
    wait_until(lambda: consumer.pool.poll(1, limit=1))
    (hung_pid,) = consumer.pool.pids
    os.kill(hung_pid, signal.SIGSTOP)
    assert consumer.wait_for_message("file", FileEnded) == FileEnded(50, 50)
    assert not psutil.pid_exists(hung_pid)


def test_spawn_failure_is_reported(consumer, video, monkeypatch):
    monkeypatch.setattr(sys, "executable", "/nowhere/python")
    consumer.pool.open("file", FileSource(video), CONFIG)
    assert "no decoder process can be started" in consumer.wait_for_message("file", FileEnded).error


def test_decoder_exits_when_its_parent_is_killed(video):
    script = f"""
import pathlib, time
from workers.types import SamplingConfig
from workers.video.pool.decoder_pool import DecoderPool
from workers.video.pool.messages import FileSource
pool = DecoderPool()
pool.open(0, FileSource(pathlib.Path({str(video)!r})), SamplingConfig(32))
pool.poll(60)
print(*pool.pids, flush=True)
time.sleep(60)
"""
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as parent:
        decoder = psutil.Process(int(parent.stdout.readline()))
        parent.kill()
    wait_until(lambda: not decoder.is_running() or decoder.status() == "zombie", ignored_errors=psutil.NoSuchProcess)
