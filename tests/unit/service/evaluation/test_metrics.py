import numpy as np
import pytest
from pytest import approx
from sklearn.metrics import average_precision_score, roc_auc_score

from service.evaluation.metrics import compute_metrics, evaluate_results
from tests.support.scan_results import make_incident, make_result, make_video


@pytest.mark.parametrize("seed", range(5))
def test_auc_and_ap_equal_scikit_learn_on_every_frame_with_scores_held(seed):
    rng = np.random.default_rng(seed)
    videos, results, truth, frame_scores = [], [], [], []
    for index in range(6):
        values = rng.random(rng.integers(8, 20)).round(1)
        start, end = sorted(rng.choice(len(values) * 4, 2, replace=False))
        frames = np.arange(len(values) * 4)
        videos.append(make_video(("fall", start / 8, end / 8)) if index % 3 else make_video())
        results.append(make_result(values, step_s=0.5))
        truth.append((frames >= start) & (frames < end) & bool(index % 3))
        frame_scores.append(values.repeat(4))
    metrics = compute_metrics(videos, results, resamples=0)
    assert metrics.frame_auc == approx(roc_auc_score(np.concatenate(truth), np.concatenate(frame_scores)))
    assert metrics.frame_ap == approx(average_precision_score(np.concatenate(truth), np.concatenate(frame_scores)))
    assert metrics.clip_auc == approx(
        roc_auc_score([i % 3 > 0 for i in range(6)], [max(scores) for scores in frame_scores])
    )


def test_a_late_score_gets_no_credit_for_the_frames_before_it():
    assert compute_metrics([make_video(("fall", 1.5, 3))], [make_result([0.1, 0.1, 0.9])]).frame_auc == approx(
        1 - 0.5 / 1.5 / 2
    )


def test_scores_are_not_rescaled_by_video():
    metrics = compute_metrics(
        [make_video(("fall", 1, 2)), make_video()], [make_result([0.1, 0.2]), make_result([0.3, 0.4])]
    )
    assert metrics.frame_auc == approx(1 / 3)


def test_class_auc_uses_the_class_score_one_vs_rest():
    low = {"Fall": 0.1, "fire": 0.1}
    videos = [make_video(("fall", 1, 2)), make_video(("fire", 1, 2))]
    results = [make_result([low, {"Fall": 0.9, "fire": 0.8}]), make_result([low, {"Fall": 0.1, "fire": 0.5}])]
    metrics = compute_metrics(videos, results)
    assert metrics.class_auc == approx({"fall": 1, "fire": 2 / 3})
    assert metrics.mauc == approx(5 / 6)


def test_a_label_that_no_class_scores_has_no_auc_unless_it_is_the_only_one():
    results = [make_result([0.1, 0.9])] * 2
    assert compute_metrics([make_video(("anomaly", 1, 2))] * 2, results).class_auc == {"anomaly": 1}
    metrics = compute_metrics([make_video(("fall", 1, 2)), make_video(("theft", 1, 2))], results)
    assert (metrics.class_auc["theft"], metrics.mauc) == (None, None)


def test_incidents_are_counted_after_review_and_as_first_emitted():
    videos = [
        make_video(("fall", 100, 200)),
        make_video(("fall", 100, 200)),
        make_video(("fall", 100, 200)),
        make_video(),
        make_video(),
    ]
    incidents = [
        [make_incident(100, 150, alert_s=103), make_incident(300, 310)],
        [make_incident(99, 150, alert_s=101, label="fire")],
        [make_incident(120, None, status="dismissed")],
        [make_incident(5, 9, status="dismissed")],
        [],
    ]
    results = [make_result([0.5] * 39, group, step_s=20) for group in incidents]
    first_emitted = [
        make_result([0.5] * 39, [incident.model_copy(update={"status": "suspected"}) for incident in group], step_s=20)
        for group in incidents
    ]
    after = evaluate_results(videos, results, first_emitted, resamples=0)
    assert (after.event_recall, after.event_recall_same_label) == approx((2 / 3, 1 / 3))
    assert (after.median_delay_s, after.true_incidents_dismissed) == approx((2, 1 / 3))
    assert (after.normal_clips_with_incident, after.false_incidents, after.false_incidents_opened) == (0, 1, 2)
    assert (after.normal_hours, after.false_incidents_per_hour) == approx((1, 1))
    assert after.false_incidents_per_hour_upper == approx(4.744, abs=1e-3)
    before = after.first_emitted
    assert (before.event_recall, before.median_delay_s, before.normal_clips_with_incident) == (1, 3, 0.5)


def test_no_false_incident_still_has_an_upper_bound():
    metrics = compute_metrics([make_video()], [make_result([0.0], step_s=1800)])
    assert (metrics.false_incidents_per_hour, metrics.frame_auc, metrics.event_recall) == (0, None, None)
    assert metrics.false_incidents_per_hour_upper == approx(2 * 2.996, abs=1e-2)


def test_an_interval_with_two_labels_is_one_event():
    metrics = compute_metrics(
        [make_video(("fall", 1, 2), ("fire", 1, 2))], [make_result([0.1, 0.9], [make_incident(1, 2)])]
    )
    assert (metrics.events, metrics.event_recall_same_label) == (1, 1)


def test_incomplete_videos_are_excluded_and_reported():
    videos = [
        make_video(),
        make_video(name="cut"),
        make_video(name="missing"),
        make_video(("fall", 165, 240), name="in-frames"),
    ]
    results = [
        make_result([0.1] * 36),
        make_result([0.1] * 9, error="ends early"),
        make_result([], error="gone"),
        make_result([0.1] * 9),
    ]
    evaluation = evaluate_results(videos, results, results)
    assert (evaluation.videos, evaluation.normal_clips, evaluation.normal_hours) == (1, 1, approx(0.01))
    assert [excluded.video for excluded in evaluation.left_out] == ["cut", "missing", "in-frames"]
    assert "starts at 165 s" in evaluation.left_out[2].error


def test_a_dataset_with_no_readable_video_has_no_metrics():
    evaluation = evaluate_results([make_video()], [make_result([], error="gone")], [make_result([], error="gone")])
    assert (evaluation.videos, evaluation.frame_auc, evaluation.false_incidents_per_hour) == (0, None, None)


def test_bootstrap_resamples_videos_and_is_deterministic():
    videos = [make_video(("fall", 50, 100))] * 10
    results = [make_result([0.1] * 50 + [0.9 if index % 2 else 0.0] * 50) for index in range(10)]
    metrics = compute_metrics(videos, results)
    assert metrics.frame_auc == 0.5
    assert metrics.intervals["frame_auc"] == approx((0.2, 0.8))  # Binomial over 10 videos, not over 1,000 frames.
    assert "event_recall" not in metrics.intervals
    assert metrics == compute_metrics(videos, results)
