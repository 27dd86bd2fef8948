import json
import os
import shutil
import subprocess
from html.parser import HTMLParser
from importlib.metadata import version
from pathlib import Path
from unittest.mock import Mock

import pytest
from pytest import approx

from service.batch.result_cache import ScanResultCache
from tests.support.verification import request_verification_each_second
from tests.support.videos import write_video

RED, GREY, BLUE = "a red screen", "a grey screen", "a blue screen"
LIST_OPTIONS = ("--abnormal", RED, "--normal", GREY)
EVENT_SCENES = [("grey", 6), ("red", 4), ("grey", 5)]
MAKE_INPUTS = Path(__file__).parents[5] / "shared" / "make_inputs.sh"


@pytest.fixture(scope="module")
def recordings(tmp_path_factory):
    recordings = tmp_path_factory.mktemp("recordings")
    write_video(recordings / "a-quiet.mp4", [("grey", 4), ("blue", 3)])
    write_video(recordings / "monday" / "event.MKV", EVENT_SCENES)
    (recordings / "notes.txt").write_text("not a video")
    (recordings / "._a-quiet.mp4").write_text("nor this")
    (recordings / "monday" / "loop").symlink_to(recordings)
    return recordings


def test_directory_scan_prints_one_line_per_video_with_reviewed_incidents(watchword, recordings):
    quiet, event = watchword.run_json("scan", recordings, *LIST_OPTIONS)
    assert (quiet["video"], quiet["incidents"], quiet["error"]) == (str(recordings / "a-quiet.mp4"), [], None)
    assert (event["duration_s"], event["analysed_s"]) == approx((15, 15), abs=0.1)
    assert all(list(score["classes"]) == [RED] and 0 <= score["score"] <= 1 for score in event["scores"])
    [incident] = event["incidents"]
    assert (incident["label"], incident["status"], incident["definitions_version"]) == (RED, "confirmed", 1)
    assert (incident["start_s"], incident["end_s"]) == approx((6, 10), abs=1.5)


@pytest.mark.parametrize("seconds", [3.0, 6.3, 8.0])
def test_scores_do_not_depend_on_later_frames(watchword, tmp_path, seconds):
    lossless = {"options": {"crf": "0"}}
    head = [("grey", min(6, seconds)), ("red", max(0, seconds - 6))]
    paths = [
        write_video(tmp_path / "head.mp4", head, **lossless),
        write_video(tmp_path / "all.mp4", EVENT_SCENES, **lossless),
    ]
    short, complete = watchword.run_json("scan", *paths, *LIST_OPTIONS, "--review", "off")
    assert len(short["scores"]) >= 2 * seconds
    assert short["scores"] == [score for score in complete["scores"] if score["t"] < seconds - 1e-3]


def test_invalid_files_are_reported_in_order_without_stopping_the_scan(watchword, recordings, tmp_path):
    (tmp_path / "text.mp4").write_text("hello")
    (tmp_path / "empty").mkdir()
    os.mkfifo(tmp_path / "pipe.mp4")
    latin = shutil.copy(recordings / "monday" / "event.MKV", tmp_path / os.fsdecode(b"caf\xe9.mkv"))
    paths = [*(tmp_path / name for name in ("text.mp4", "absent.mp4", "empty", "pipe.mp4")), latin]
    text, absent, empty, pipe, good = watchword.run_json("scan", *paths, *LIST_OPTIONS, status=1)
    assert "not a video" in text["error"]
    assert (absent["error"], absent["analysed_s"]) == ("No such file or directory", 0)
    assert (empty["error"], pipe["error"]) == ("this directory contains no videos", "this is not a regular file")
    assert (good["video"], good["error"], len(good["incidents"])) == (f"{tmp_path}/caf\\xe9.mkv", None, 1)
    assert "4 files could not be read completely" in watchword("scan", *paths, *LIST_OPTIONS, status=1).stdout


@pytest.mark.skipif(not MAKE_INPUTS.exists(), reason="../shared/make_inputs.sh is absent")
@pytest.mark.skipif(not shutil.which("ffmpeg"), reason="the ffmpeg command is absent")
def test_recorder_and_phone_formats_give_the_same_incident(watchword, tmp_path):
    clip = write_video(tmp_path / "clip.mp4", [("grey", 3), ("red", 3), ("grey", 4)], fps=30)
    subprocess.run(["bash", MAKE_INPUTS, clip, tmp_path], check=True)
    clean, *same = watchword.run_json("scan", clip, tmp_path / "same", *LIST_OPTIONS)
    [expected] = clean["incidents"]
    assert len(same) == 10
    for result in same:
        [incident] = result["incidents"]
        assert result["analysed_s"] == approx(10, abs=0.2), result["video"]
        assert (incident["start_s"], incident["end_s"]) == approx((expected["start_s"], expected["end_s"]), abs=0.6)
    invalid_paths = sorted((tmp_path / "refused").glob("*.*"))
    results = watchword.run_json("scan", tmp_path / "partial", *invalid_paths, *LIST_OPTIONS, status=1)
    assert len(results) == 8
    assert all("ends early" in item["error"] and len(item["incidents"]) == 1 for item in results[:2])
    assert all(item["error"] and not item["scores"] for item in results[2:])


def test_interrupted_scan_resumes_and_new_definitions_reuse_embeddings(watchword, recordings, monkeypatch):
    def save_then_interrupt(cache, entry_path, scan, save=ScanResultCache.save_scan):
        save(cache, entry_path, scan)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(ScanResultCache, "save_scan", save_then_interrupt)
        watchword("scan", recordings, *LIST_OPTIONS, status=130)
    resumed = watchword("scan", recordings, *LIST_OPTIONS, "--json")
    assert "1 of 2 videos were already scanned" in resumed.stderr
    call_counts = (watchword.encoder.image_count, watchword.vlm.calls)
    assert watchword("scan", recordings, *LIST_OPTIONS, "--json").stdout == resumed.stdout
    assert (watchword.encoder.image_count, watchword.vlm.calls) == call_counts
    quiet, event = watchword.run_json("scan", recordings, "--abnormal", BLUE, "--normal", GREY, "--normal", RED)
    assert ([item["label"] for item in quiet["incidents"]], event["incidents"]) == ([BLUE], [])
    assert watchword.encoder.image_count == call_counts[0]


def test_a_changed_file_or_setting_is_scanned_again(watchword, tmp_path):
    path = write_video(tmp_path / "a.mp4", [("grey", 2)])
    watchword("scan", path, *LIST_OPTIONS)
    write_video(path, EVENT_SCENES)
    assert watchword.run_json("scan", path, *LIST_OPTIONS)[0]["incidents"][0]["status"] == "confirmed"
    assert (
        watchword.run_json("scan", path, *LIST_OPTIONS, "--review", "off")[0]["incidents"][0]["status"] == "suspected"
    )


def test_unavailable_vlm_gives_warnings_and_the_next_scan_reviews_again(watchword, recordings):
    path = recordings / "monday"
    watchword.vlm.fault = "down"
    output = watchword("scan", path / "event.MKV", *LIST_OPTIONS)
    assert f"'{RED}' is scored by its own words" in output.stderr
    assert "stay suspected: the model did not answer" in output.stderr
    assert "suspected" in output.stdout
    watchword.vlm.fault = None
    assert watchword.run_json("scan", path / "event.MKV", *LIST_OPTIONS)[0]["incidents"][0]["status"] == "confirmed"


def test_with_review_off_the_vlm_loads_only_to_generate_a_graph(watchword, recordings):
    watchword("scan", recordings / "a-quiet.mp4", "--review", "off", "--abnormal", "fall", "--abnormal", "Unusual")
    assert "vlm" not in watchword.loaded_models
    for _ in range(2):
        watchword("scan", recordings / "a-quiet.mp4", "--review", "off", *LIST_OPTIONS)
        assert watchword.loaded_models.count("vlm") == 1


class ParsedPage(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags = []
        self.links = []
        self.text = ""
        self.feed(path.read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def test_names_and_phrases_are_escaped_in_the_table_and_the_html_report(watchword, recordings, tmp_path):
    label = "[bold]a red screen[/x] <script>alert(1)</script> :smile: {{7*7}}"
    shutil.copy(recordings / "monday" / "event.MKV", tmp_path / "\x1b[2J<iframe>\n[red].mkv")
    report = tmp_path / "out" / "report.html"
    output = watchword("scan", tmp_path, "--abnormal", label, "--normal", GREY, "--review", "off", "--report", report)
    assert "\x1b" not in output.output
    page = ParsedPage(report)
    for rendered in (output.stdout, page.text):
        assert label in rendered
        assert "\\x1b[2J<iframe>\\n[red].mkv" in rendered
        assert "1 incident in 0:15.0 of video" in rendered
    assert not {"script", "iframe", "link"} & set(page.tags)
    assert (page.tags.count("img"), page.tags.count("polyline")) == (1, 1)
    assert all(link.startswith(("data:image/jpeg;base64,/9j/", "#")) for link in page.links)


def test_camera_url_is_rejected_and_redacted(watchword, tmp_path):
    url, report = "rtsp://admin:hunter2@127.0.0.1:9/hunter2", tmp_path / "report.html"
    output = watchword("scan", url, "--json", "--report", report, status=1).output
    assert "watchword serve" in output
    assert "hunter2" not in output + report.read_text() + watchword("scan", url, status=1).output


def test_reviewer_exception_fails_the_verdict_but_not_the_scan(watchword, recordings, monkeypatch, caplog):
    path = recordings / "monday" / "event.MKV"
    with monkeypatch.context() as patch:
        patch.setattr(watchword.vlm, "score_questions", lambda *_, **__: 1 / 0)
        patch.setattr("service.batch.model_provider.ModelProvider.generate_missing_graphs", lambda *_: [])
        output = watchword("scan", path, *LIST_OPTIONS)
        assert "ZeroDivisionError" in output.stderr and "suspected" in output.stdout
        assert "Review of window" in caplog.text
        patch.delattr(watchword.vlm, "score_questions")
        assert watchword.run_json("scan", path, *LIST_OPTIONS)[0]["incidents"][0]["status"] == "confirmed"


def test_cached_samples_give_the_same_results_without_decoding(watchword, recordings, monkeypatch, tmp_path):
    expected = watchword.run_json("scan", recordings, *LIST_OPTIONS)
    monkeypatch.setenv("WATCHWORD_CACHE_DIR", str(tmp_path))
    watchword("scan", recordings, "--abnormal", BLUE, "--review", "off")
    monkeypatch.delattr("workers.video.pool.decoder_pool.DecoderPool.open")
    assert watchword.run_json("scan", recordings, *LIST_OPTIONS) == expected


def test_version_option_prints_the_package_version(watchword):
    assert watchword("--version").stdout == f"watchword {version('watchword')}\n"


def test_overlapping_normal_entry_warns_and_does_not_suppress_the_event(watchword, recordings):
    result = watchword(
        "scan", recordings / "monday", *LIST_OPTIONS, "--normal", "the red screen", "--review", "off", "--json"
    )
    assert "“the red screen”" in result.stderr
    assert "overlaps_normal" in result.stderr
    assert [incident["label"] for incident in json.loads(result.stdout.splitlines()[0])["incidents"]] == [RED]


def test_start_time_makes_an_entrys_hours_apply(watchword, recordings, monkeypatch):
    monkeypatch.setenv("WATCHWORD_TIMEZONE", "Asia/Tokyo")
    entry, video = f"{RED} between 10pm and 6am", recordings / "monday" / "event.MKV"
    options = ("scan", video, "--review", "off", "--normal", GREY, "--abnormal")
    [plain] = watchword.run_json(*options, RED)
    expected_scores = [incident["score"] for incident in plain["incidents"]]
    assert len(expected_scores) == 1
    for start_time, expected in [("2027-01-08T23:00", expected_scores), ("2027-01-08T23:00Z", [])]:
        [result] = watchword.run_json(*options, entry, "--start-time", start_time)
        assert [incident["score"] for incident in result["incidents"]] == expected
    assert "--start-time" in watchword(*options, entry).stderr


def test_rules_and_conditions_are_read_from_files(watchword, recordings, tmp_path):
    definitions, rules = tmp_path / "definitions.json", tmp_path / "rules.json"
    conditions = {"alarm": {"subject": RED, "region": "yard"}, "misspelled": {}}
    definitions.write_text(json.dumps({"abnormal": ["alarm"], "conditions": conditions}))
    video = recordings / "monday" / "event.MKV"
    options = ("scan", video, "--review", "off", "--definitions", definitions, "--normal", GREY)
    result = watchword(*options, "--json")
    assert "not drawn" in result.stderr and "misspelled" in result.stderr
    assert [incident["label"] for incident in json.loads(result.stdout)["incidents"]] == ["alarm"]
    rules.write_text(json.dumps({"regions": {"Yard": [[0, 0], [1, 0], [1, 1], [0, 1]]}}))
    assert "not drawn" not in watchword(*options, "--rules", rules).stderr
    rules.write_text(json.dumps({"lines": {"gate": [[0, 0], [0, 0]]}}))
    assert "zero" in watchword(*options, "--rules", rules, status=2).stderr
    assert "8601" in watchword(*options, "--start-time", "yesterday", status=2).stderr


def test_verifications_are_cached_until_a_model_changes_and_failures_are_not(watchword, tmp_path, monkeypatch):
    verifications = request_verification_each_second(monkeypatch)
    path = write_video(tmp_path / "a.mp4", [("grey", 1), ("red", 2)])

    def scan_file(*options):
        verifications.clear()
        return watchword("scan", path, *LIST_OPTIONS, "--review", "off", *options).stderr, list(verifications)

    _, expected = scan_file()
    clip_count = len(watchword.video_encoder.clips)
    assert len(expected) == 3
    assert scan_file("--sensitivity", 0.6)[1] == expected
    assert (len(watchword.video_encoder.clips), scan_file()[1]) == (clip_count, [])
    watchword.video_encoder.fingerprint = "other"
    with monkeypatch.context() as patch:
        patch.setattr(watchword.video_encoder, "embed_clips", Mock(side_effect=MemoryError))
        assert "Verification failed in 1 videos" in scan_file()[0]
    assert scan_file()[1] == expected
    assert len(watchword.video_encoder.clips) == 2 * clip_count
