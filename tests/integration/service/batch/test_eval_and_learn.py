"""The `eval`, `curve` and `learn` commands."""

import re
import shutil

import cv2
import pytest

from schemas.profiles import Profile
from tests.support.videos import draw_frame, write_video
from workers.inference.factory import DEFAULT_VLM

RED, GREEN = "a red screen", "a green screen"  # A change from grey to a colour looks like an infrared switch.
HEADER = "video,split,label,start_s,end_s\n"
ROWS = f"event.mp4,test,{RED},6,10\nquiet.mp4,test,normal,,\ntrain.mp4,train,normal,,\n"


@pytest.fixture(scope="module")
def videos(tmp_path_factory):
    directory = tmp_path_factory.mktemp("videos")
    write_video(directory / "event.mp4", [("green", 6), ("red", 4), ("green", 5)])
    write_video(directory / "quiet.mp4", [("green", 7)])
    write_video(directory / "train.mp4", [("green", 60)])
    return directory


@pytest.fixture
def dataset(videos, tmp_path):
    directory = shutil.copytree(videos, tmp_path / "set")
    (directory / "labels.csv").write_text(HEADER + ROWS)
    (directory / "definitions.json").write_text(f'{{"abnormal": ["{RED}"], "normal": ["{GREEN}"]}}')
    return directory


def test_eval_reports_the_metrics_of_the_test_split(watchword, dataset, tmp_path):
    [metrics] = watchword.run_json("eval", dataset, "--report", tmp_path / "page.html")
    for stage in (metrics, metrics["first_emitted"]):
        assert stage["frame_auc"] > 0.9
        assert stage["class_auc"] == {RED: stage["frame_auc"]}
        assert (stage["clip_auc"], stage["event_recall"], stage["false_incidents"]) == (1, 1, 0)
        assert stage["median_delay_s"] <= 2
    assert (metrics["videos"], metrics["left_out"]) == (2, [])
    page = (tmp_path / "page.html").read_text("utf-8")
    assert (page.count('aria-label="ROC curve"'), page.count('aria-label="Score over time"')) == (2, 2)
    assert f"{metrics['frame_auc']:.1%}" in watchword("eval", dataset).stdout
    [train] = watchword.run_json("eval", dataset, "--split", "train")
    assert (train["videos"], train["events"], train["frame_auc"]) == (1, 0, None)


def test_eval_excludes_and_reports_unreadable_videos(watchword, dataset):
    (dataset / "quiet.mp4").write_bytes(b"rubbish")
    (dataset / "labels.csv").write_text(HEADER + ROWS + "absent.mp4,test,nromal,,\n", "utf-8-sig", newline="\r\n")
    [metrics] = watchword.run_json("eval", dataset, status=1)
    assert [item["video"] for item in metrics["left_out"]] == ["quiet.mp4", "absent.mp4"]
    assert (metrics["videos"], metrics["normal_clips"], metrics["clip_auc"]) == (1, 0, None)
    warnings = watchword("eval", dataset, status=1).stderr
    assert "quiet.mp4 is left out" in warnings
    assert "not in the abnormal list: nromal" in warnings


def test_learn_reads_only_the_train_split_and_eval_prefers_the_profile_lists(watchword, dataset, tmp_path):
    event, profile = (dataset / "event.mp4").rename(tmp_path / "aside.mp4"), tmp_path / "my.profile"
    assert "from 1 of 1" in watchword("learn", dataset, "--out", profile, "--normal", GREEN).stdout
    assert Profile.from_file(profile).get_arrays("memory")
    event.rename(dataset / "event.mp4")
    assert watchword.run_json("eval", dataset, "--profile", profile, "--review", "off")[0]["frame_auc"] > 0.9
    [result] = watchword.run_json("scan", dataset / "event.mp4", "--profile", profile, "--review", "off")
    assert [incident["label"] for incident in result["incidents"]] == ["unusual"]
    watchword.encoder.name = "another"
    assert "learned with the encoder colour" in watchword("eval", dataset, "--profile", profile, status=2).stderr


def test_scan_reads_the_generated_graph_of_an_entry_with_conditions_from_the_profile(
    watchword, dataset, tmp_path, monkeypatch
):
    entry, profile = f"{RED} for more than 2 seconds", tmp_path / "my.profile"
    watchword("learn", dataset, "--out", profile, "--abnormal", entry, "--abnormal", "unusual", "--review", "off")
    assert [(graph.label, graph.source) for graph in Profile.from_file(profile).manifest.graphs] == [(RED, "generated")]
    monkeypatch.setenv("WATCHWORD_CACHE_DIR", str(tmp_path / "empty-cache"))
    watchword.loaded_models.clear()
    [result] = watchword.run_json("scan", dataset / "event.mp4", "--profile", profile, "--review", "off")
    assert entry in [incident["label"] for incident in result["incidents"]]
    assert "vlm" not in watchword.loaded_models


def test_learn_ignores_the_times_of_labels(watchword, dataset, tmp_path):
    profiles = []
    for times in (",", "1,2"):
        (dataset / "labels.csv").write_text(f"{HEADER}train.mp4,train,normal,,\nevent.mp4,train,anomaly,{times}\n")
        watchword("learn", dataset, "--out", tmp_path / "out", "--normal", GREEN)
        profiles.append((tmp_path / "out").read_bytes())
    assert profiles[0] == profiles[1]


def test_learn_proposes_lists_for_a_dataset_without_definitions(watchword, dataset, tmp_path):
    (dataset / "definitions.json").unlink()
    rows = "train.mp4,train,normal,,\nevent.mp4,train,Abnormal,,\nabsent.mp4,train,normal,,\n"
    (dataset / "labels.csv").write_text(HEADER + rows)
    assert "absent.mp4 is left out" in watchword("learn", dataset, "--out", tmp_path / "out", status=1).stderr
    lists = Profile.from_file(tmp_path / "out").manifest.definitions
    assert (lists.normal, lists.abnormal) == ([GREEN], [RED])


def test_a_failed_learn_keeps_the_old_profile(watchword, dataset, tmp_path):
    write_video(dataset / "train.mp4", [("green", 1)])
    (tmp_path / "out").write_text("old")
    result = watchword("learn", dataset, "--out", tmp_path / "out", "--normal", GREEN, status=2)
    assert "more seconds of normal footage" in result.stderr
    assert (tmp_path / "out").read_text() == "old"


@pytest.mark.parametrize(
    ("output_name", "expected_message"), [("labels.csv", "inputs"), ("event.mp4", "inputs"), (".", "is a directory")]
)
def test_learn_does_not_overwrite_its_dataset(watchword, dataset, output_name, expected_message):
    assert expected_message in watchword("learn", dataset, "--out", dataset / output_name, status=2).stderr
    assert not watchword.loaded_models


def test_learn_and_eval_read_a_public_image_sequence_dataset(watchword, tmp_path):
    for clip, colours in {"Train/Train001": ["green"] * 400, "Test/Test001": ["green"] * 40 + ["red"] * 40}.items():
        (tmp_path / clip).mkdir(parents=True)
        for index, colour in enumerate(colours):
            cv2.imwrite(
                str(tmp_path / clip / f"{index + 1:03}.tif"), draw_frame(colour, index / 10, (64, 48))[..., ::-1]
            )
    (tmp_path / "Test" / "UCSDped2.m").write_text("TestVideoFile{end+1}.gt_frame = [41:80];")
    watchword("learn", tmp_path, "--out", tmp_path / "out")
    [metrics] = watchword.run_json("eval", tmp_path, "--profile", tmp_path / "out", "--review", "off")
    assert metrics["frame_auc"] > 0.9
    assert metrics["normal_hours"] * 3600 == pytest.approx(4)


def test_trained_class_is_scored_together_with_a_class_added_later(watchword, dataset, tmp_path):
    rows = ""
    for index in range(4):
        write_video(dataset / f"yes{index}.mp4", [("green", 1 + index / 2), ("red", 2)])
        write_video(dataset / f"no{index}.mp4", [("green", 2 + index / 2)])
        rows += f"yes{index}.mp4,train,A RED SCREEN,,\nno{index}.mp4,train,normal,,\n"
    (dataset / "labels.csv").write_text(HEADER + rows)
    assert RED in watchword("learn", dataset, "--out", tmp_path / "out").stdout
    assert [graph.label for graph in Profile.from_file(tmp_path / "out").manifest.graphs] == [RED]
    [fit] = Profile.from_file(tmp_path / "out").manifest.review_fits
    assert (fit.model, fit.example_count, fit.scale > 1) == (DEFAULT_VLM, 8, True)
    lists = ("--abnormal", RED, "--abnormal", "fall", "--normal", GREEN)
    [result] = watchword.run_json("scan", dataset / "event.mp4", "--profile", tmp_path / "out", *lists)
    assert {RED, "fall"} <= set(result["scores"][0]["classes"])
    assert [incident["label"] for incident in result["incidents"]] == [RED]


def test_learn_accepts_and_ignores_detection_options(watchword, dataset, tmp_path):
    watchword("learn", dataset, "--out", tmp_path / "a", "--normal", GREEN)
    watchword("learn", dataset, "--out", tmp_path / "b", "--normal", GREEN, "--review", "off", "--sensitivity", "0.9")
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()


def test_curve_reports_a_directory_of_datasets_and_embeds_each_video_once(watchword, dataset, videos, tmp_path):
    (tmp_path / "unlabelled").mkdir()
    normal_only = shutil.copytree(videos, tmp_path / "normal-only")
    (normal_only / "labels.csv").write_text(HEADER + ROWS.replace(f"{RED},6,10", "anomaly,,"))
    (normal_only / "definitions.json").write_text(f'{{"abnormal": [], "normal": ["{GREEN}"]}}')
    [report] = watchword.run_json("curve", tmp_path, dataset, "--sensitivities", "0.6,0.5")
    assert report["skipped"] == {str(tmp_path / "unlabelled"): "it has no labels.csv"}
    assert [(item["name"], item["has_profile"], item["auc"]["kind"]) for item in report["sets"]] == [
        ("normal-only", True, "clip"),
        ("set", False, "frame"),
    ]
    recalls = [(point["sensitivity"], point["events"], point["event_recall"]) for point in report["overall"]]
    assert recalls == [(0.5, 2, 1), (0.6, 2, 1)]
    assert report["classes"][RED][0]["event_recall_same_label"] == 1
    image_count = watchword.encoder.image_count
    assert re.search(rf"{RED} +0.4 +1 +100% +100%", watchword("curve", dataset, "--sensitivities", "0.4").stdout)
    assert watchword.encoder.image_count == image_count


def test_curve_reports_unreadable_videos_and_rejects_invalid_input(watchword, dataset, tmp_path):
    for sensitivities in ("high", "0.5,2", "nan", "0.5,"):
        assert "from 0 to 1" in watchword("curve", dataset, "--sensitivities", sensitivities, status=2).stderr
    assert "does not exist" in watchword("curve", dataset, tmp_path / "absent", status=2).stderr
    assert "no labelled dataset" in watchword("curve", dataset / "event.mp4", status=2).stderr
    assert not watchword.loaded_models
    (dataset / "event.mp4").unlink()
    assert "event.mp4 is left out" in watchword("curve", dataset, "--sensitivities", "0.5", status=1).stderr
