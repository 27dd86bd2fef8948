"""`watchword bench` against the real service, with scripted models."""

import json
from pathlib import Path

import numpy as np
import psutil
import pytest
from typer.testing import CliRunner

from service.cli.main import app
from service.loadtest import load_trial, video_fixtures
from service.loadtest.report import print_report
from service.loadtest.results import LoadTestReport
from tests.support.scripted import ScriptedComponentFactory
from tests.support.videos import write_video
from workers.video.clips.packet_buffer import CodecParameters, EncodedPacket

SMALL_FORMAT = video_fixtures.VideoFormat(160, 120, 300_000)


@pytest.mark.parametrize("motion_fraction", [0, 0.25, 1])
def test_footage_has_requested_motion_fraction_and_loops_without_cut(monkeypatch, motion_fraction):
    monkeypatch.setattr(video_fixtures, "LOOP_S", 8)
    footage = video_fixtures.CameraFootage(
        SMALL_FORMAT, motion_fraction, lambda: (np.full((90, 160, 3), 8 * level, np.uint8) for level in range(25))
    )
    codec = CodecParameters("h264", None)
    decoder = codec.create_decoder()
    frames = [
        frame
        for data in footage.loop_video
        for frame in decoder.decode(EncodedPacket(codec, data, 0, False).to_av_packet())
    ]
    levels = np.array([frame.to_ndarray(format="gray")[60].mean() for frame in frames])
    steps = np.abs(levels - np.roll(levels, 1))
    assert len(frames) == 8 * video_fixtures.FPS
    assert (steps > 4).mean() == pytest.approx(motion_fraction, abs=0.03)
    assert steps.max() < 12


def test_bench_reports_played_events_and_leaves_no_processes(tmp_path, monkeypatch, capsys):
    write_video(tmp_path / "quiet.mp4", [("grey", 2)])
    write_video(tmp_path / "alarm.mp4", [("grey", 1), ("red", 4)])
    labels = "video,split,label,start_s,end_s\nquiet.mp4,test,normal,,\nalarm.mp4,test,a red screen,1,5\n"
    (tmp_path / "labels.csv").write_text(labels)
    (tmp_path / "definitions.json").write_text('{"normal": ["a grey screen"], "abnormal": ["a red screen"]}')
    monkeypatch.setitem(video_fixtures.FORMATS, "360p", SMALL_FORMAT)
    monkeypatch.setattr(video_fixtures, "LOOP_S", 4)
    monkeypatch.setattr(load_trial, "WARM_UP_S", 3)
    monkeypatch.setattr(load_trial, "DRAIN_S", 1)
    environment = {"PYTHONPATH": str(Path(__file__).parents[2]), "WATCHWORD_CACHE_DIR": str(tmp_path / "cache")}
    environment |= {"WATCHWORD_REVIEW_NICE": "0", "WATCHWORD_REDIS_URL": f"unix://{tmp_path}/must-not-be-used"}
    initial_children = set(psutil.Process().children(recursive=True))

    arguments = ["bench", "--events", str(tmp_path), "--cameras", "3", "--duration", "5", "--json"]
    result = CliRunner().invoke(app, arguments, env=environment, obj=ScriptedComponentFactory(), catch_exceptions=False)

    assert result.stdout, result.stderr
    report = json.loads(result.stdout)
    (trial,) = report["trials"]
    assert result.exit_code == (0 if trial["held"] else 1)
    assert (trial["cameras"], trial["recall"], trial["other_incidents"]) == (3, 1, 0)
    assert trial["events"][0]["status"] == "confirmed"
    assert 0 < trial["alert_p95_s"] < trial["events"][0]["delay_s"] + 0.5
    assert 0.5 < trial["worst_scored_share"] <= trial["scored_share"] <= 1
    assert {"decode", "watch", "review", "gateway", "redis", "player"} <= trial["cores"].keys()
    assert all(
        reading["memory_mb"] > 50 and reading["handles"] and reading["redis_mb"] for reading in trial["readings"]
    )
    assert set(psutil.Process().children(recursive=True)) <= initial_children

    print_report(LoadTestReport.model_validate(report, extra="ignore"), searched=False, soak=True)
    text = capsys.readouterr().out
    assert all(expected in text for expected in ("1 of 1 raised an alert", "File handles", "Bottleneck"))
