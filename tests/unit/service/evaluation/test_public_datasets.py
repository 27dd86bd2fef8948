"""Tests each public dataset reader on a small generated copy of its layout."""

import av
import cv2
import numpy as np
import pytest
from scipy.io import savemat

from schemas.datasets import LabelledInterval
from schemas.errors import InputError
from service.evaluation.datasets import read_dataset
from service.evaluation.image_sequences import open_as_video_files


def write_file(root, name, text=""):
    path = root / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def write_frames(root, directory, numbers, suffix):
    for number in numbers:
        cv2.imwrite(str(write_file(root, f"{directory}/{number}.{suffix}")), np.full((24, 36), 10 * number, np.uint8))


def list_videos(root):
    return {str(video.path.relative_to(root)): (video.split, *video.events) for video in read_dataset(root).videos}


def test_ucf_crime(tmp_path):
    expected = {
        "Part-3/RoadAccidents/RoadAccidents001_x264.mp4": (
            "test",
            LabelledInterval("road accident", 5, 14),
            LabelledInterval("road accident", 20, 30),
        ),
        "Testing_Normal_Videos_Anomaly/Normal_Videos_003_x264.mp4": ("test",),
        "Part-1/Abuse/Abuse001_x264.mp4": ("train", LabelledInterval("abuse")),
        "Training-Normal-Videos-Part-1/Normal_Videos001_x264.mp4": ("train",),
    }
    for name in [*expected, "z_Normal_Videos_for_Event_Recognition/Normal_Videos_003_x264.mp4"]:
        write_file(tmp_path, name)
    annotations = "RoadAccidents001_x264.mp4  RoadAccidents  150  420  600  900  \r\n"
    annotations += "Normal_Videos_003_x264.mp4  Normal  -1  -1  -1  -1  \r\n"
    write_file(tmp_path, "Temporal_Anomaly_Annotation_for_Testing_Videos.txt", annotations)
    train = "Abuse/Abuse001_x264.mp4\nTraining_Normal_Videos_Anomaly/Normal_Videos001_x264.mp4\n"
    write_file(tmp_path, "Anomaly_Train.txt", train)
    write_file(tmp_path, "splits/Anomaly_Train.txt")
    assert list_videos(tmp_path) == expected
    assert len(read_dataset(tmp_path).lists.abnormal) == 13


def test_xd_violence(tmp_path):
    expected = {
        "videos/v=a__#1_label_B4-0-0.mp4": ("test", LabelledInterval("riot", 0, 2), LabelledInterval("riot", 3, 4)),
        "videos/Film.2001__#00-01-00_label_B2-G-0.mp4": (
            "test",
            LabelledInterval("shooting", 1, 2),
            LabelledInterval("explosion", 1, 2),
        ),
        "videos/v=b__#1_label_A.mp4": ("test",),
        "1-1004/v=c__#1_label_B1-B6-0.mp4": ("train", LabelledInterval("fighting"), LabelledInterval("car accident")),
        "1-1004/v=d__#1_label_A.mp4": ("train",),
    }
    for name in expected:
        write_file(tmp_path, name)
    annotations = "v=a__#1_label_B4-0-0 0 48 72 96\nFilm.2001__#00-01-00_label_B2-G-0.mp4 24 48"
    write_file(tmp_path, "annotations.txt", annotations)
    assert list_videos(tmp_path) == expected
    write_file(tmp_path, "videos/v=e__#1_label_B1-0-0.mp4")
    with pytest.raises(InputError, match="keep the splits apart"):
        read_dataset(tmp_path)


def test_shanghaitech(tmp_path):
    write_file(tmp_path, "training/videos/01_001.avi")
    np.save(write_file(tmp_path, "testing/test_frame_mask/01_0014.npy"), np.repeat([1, 0, 1], 24))
    assert list_videos(tmp_path) == {
        "testing/frames/01_0014": ("test", LabelledInterval("anomaly", 0, 1), LabelledInterval("anomaly", 2, 3)),
        "training/videos/01_001.avi": ("train",),
    }


def test_avenue(tmp_path):
    for split in ("training", "testing"):
        write_file(tmp_path, f"Avenue Dataset/{split}_videos/02.avi")
    masks = np.empty((1, 75), object)
    for index in range(75):
        masks[0, index] = np.eye(4, dtype=np.uint8) * (25 <= index < 50)
    savemat(write_file(tmp_path, "ground_truth_demo/testing_label_mask/2_label.mat"), {"volLabel": masks})
    assert list_videos(tmp_path) == {
        "Avenue Dataset/testing_videos/02.avi": ("test", LabelledInterval("anomaly", 1, 2)),
        "Avenue Dataset/training_videos/02.avi": ("train",),
    }


@pytest.fixture
def ped2(tmp_path):
    root = tmp_path / "ped2"
    line = "TestVideoFile{end+1}.gt_frame = [%s];\n"
    write_file(root, "UCSDped2/Test/UCSDped2.m", "TestVideoFile = {};\n" + line % "6:12" + line % "1:2, 5:6")
    write_file(root, "UCSDped2/Test/Test001/.DS_Store")
    write_frames(root, "UCSDped2/Test/Test001", range(1, 13), "tif")
    write_frames(root, "UCSDped2/Test/Test001_gt", range(1, 13), "bmp")
    write_frames(root, "UCSDped2/Test/Test002", range(1, 13), "jpg")
    write_frames(root, "UCSDped2/Train/Train001", range(1, 4), "tif")
    return root


def test_ped2(ped2):
    assert list_videos(ped2) == {
        "UCSDped2/Test/Test001": ("test", LabelledInterval("anomaly", 0.5, 1.2)),
        "UCSDped2/Test/Test002": ("test", LabelledInterval("anomaly", 0, 0.2), LabelledInterval("anomaly", 0.4, 0.6)),
        "UCSDped2/Train/Train001": ("train",),
    }


def test_frame_directories_decode_in_numeric_order_at_the_dataset_frame_rate(ped2, tmp_path):
    with open_as_video_files(read_dataset(ped2).get_split("test"), tmp_path / "scratch") as paths:
        assert len(paths) == 2
        for path in paths:
            with av.open(str(path)) as container:
                decoded = [(frame.time, frame.to_ndarray(format="rgb24").mean()) for frame in container.decode(video=0)]
            assert np.array(decoded) == pytest.approx(np.array([(n / 10, 10 * n + 10) for n in range(12)]), rel=0.02)
    assert not any((tmp_path / "scratch").iterdir())


def test_a_missing_frame_is_reported(ped2, tmp_path):
    (ped2 / "UCSDped2/Test/Test001/7.tif").unlink()
    with (
        pytest.raises(InputError, match="lacks frame 7"),
        open_as_video_files(read_dataset(ped2).get_split("test"), tmp_path),
    ):
        pass


def test_malformed_annotations_are_reported(tmp_path):
    write_file(tmp_path, "Temporal_Anomaly_Annotation.txt", "Abuse028_x264.mp4 Abuse 165")
    with pytest.raises(InputError, match="annotations of UCF-Crime: an interval has no end"):
        read_dataset(tmp_path)
