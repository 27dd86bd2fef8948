import numpy as np
import pytest
from pytest import approx

from service.evaluation.curves import DatasetSweep, build_curve_report
from service.evaluation.metrics import compute_metrics
from service.parsing.labels import read_label_file
from tests.support.scan_results import make_incident, make_result, make_video

SCORES = [{"fall": 0.1, "fire": 0.1}] * 10


def make_sweep(*pairs):
    return DatasetSweep("set", [video for video, _ in pairs], {0.5: [result for _, result in pairs]})


def compute_overall_point(*sweeps):
    return build_curve_report(sweeps, {}).overall[0]


@pytest.mark.parametrize("seed", range(3))
def test_point_of_a_timed_dataset_equals_the_metrics_of_eval(seed):
    rng = np.random.default_rng(seed)
    videos = [make_video(*[("fall", 3, 6)] * (index % 3 > 0), name=str(index)) for index in range(15)]
    starts_s = rng.uniform(0, 9, (15, 2))
    results = [
        make_result(rng.random(10), [make_incident(t, t + 1, label=rng.choice(["fall", "fire"])) for t in row])
        for row in starts_s
    ]
    report = build_curve_report([make_sweep(*zip(videos, results, strict=True))], {})
    point, auc, expected = report.overall[0], report.sets[0].auc, compute_metrics(videos, results)
    for name in ("event_recall", "event_recall_same_label", "median_delay_s", "normal_clips_with_incident"):
        assert getattr(point, name) == approx(getattr(expected, name))
        assert point.intervals.get(name) == approx(expected.intervals.get(name))
    assert point.false_incidents_per_day == approx(24 * expected.false_incidents_per_hour)
    assert point.false_incidents_per_day_upper == approx(24 * expected.false_incidents_per_hour_upper)
    assert (auc.kind, auc.value, auc.interval) == ("frame", expected.frame_auc, expected.intervals["frame_auc"])


def test_classes_count_their_own_events_and_false_incidents_where_they_are_scored():
    events = make_sweep(
        (make_video(("Fall", 2, 4)), make_result(SCORES, [make_incident(3, 4, label="fire"), make_incident(8, 9)])),
        (make_video(("fire",)), make_result(SCORES, [make_incident(7, 8, label="fire")])),
        (make_video(("anomaly",)), make_result(SCORES, [make_incident(7, 8)])),
    )
    normal = make_sweep((make_video(), make_result([{"fire": 0.1}] * 30, [make_incident(1, 2, label="fire")])))
    report = build_curve_report([events, normal], {})
    [overall], [fall], [fire] = report.overall, report.classes["fall"], report.classes["fire"]
    assert (overall.event_recall, overall.event_recall_same_label, overall.median_delay_s) == (1, 0.5, 1)
    assert (fall.events, fall.event_recall, fall.event_recall_same_label, fall.normal_clips) == (1, 1, 0, 0)
    assert (fire.event_recall_same_label, fire.median_delay_s, fire.normal_clips_with_incident) == (1, None, 1)
    assert [point.false_incidents_per_day for point in (overall, fall, fire)] == approx(
        [2 * 86_400 / 38, 86_400 / 8, 86_400 / 38]
    )
    assert report.sets_with_events == report.sets[0].points
    assert report.sets_without_events == report.sets[1].points
    assert report.sets[1].auc is None


def test_videos_of_one_scene_are_resampled_together():
    results = [make_result(SCORES, [make_incident(1, 2)] * (index < 10)) for index in range(20)]
    separate = compute_overall_point(make_sweep(*((make_video(), result) for result in results)))
    grouped = make_sweep(*((make_video(scene=str(index // 10)), result) for index, result in enumerate(results)))
    low, high = separate.intervals["false_incidents_per_day"]
    assert 0 < low < separate.false_incidents_per_day < high < 8640
    assert compute_overall_point(grouped).intervals["false_incidents_per_day"] == approx((0, 8640))
    assert (separate.scenes, compute_overall_point(grouped, grouped).scenes) == (20, 4)


def test_video_that_fails_at_one_sensitivity_is_excluded_at_all():
    results = {0.2: [make_result(SCORES)], 0.8: [make_result(SCORES, error="truncated")]}
    report = build_curve_report([DatasetSweep("set", [make_video()], results)], {})
    assert [excluded.error for excluded in report.sets[0].left_out] == ["truncated"]
    assert [(point.normal_clips, point.false_incidents_per_day_upper) for point in report.overall] == [(0, None)] * 2


def test_scene_column_is_optional_for_each_video(tmp_path):
    rows = [
        "a,test,fall,1,2,",
        "a,test,fall,3,4,Hall",
        "a,test,fall,5,6,yard",
        "b,test,normal,,,hall",
        "c,test,normal,,,-",
    ]
    (tmp_path / "labels.csv").write_text("\n".join(["video,split,label,start_s,end_s,Scene", *rows]))
    assert [video.scene for video in read_label_file(tmp_path / "labels.csv", [])] == ["hall", "hall", None]
