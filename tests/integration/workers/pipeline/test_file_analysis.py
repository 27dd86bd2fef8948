import pytest

from schemas.reviews import Verdict
from schemas.rules import Rules
from schemas.settings import DetectionSettings
from tests.support.streams import BLUE, RED, build_colour_model, create_scene
from workers.pipeline.file_analysis import FileAnalysis, ResultCollector
from workers.types import Motion, Sample
from workers.video.pool.messages import FileEnded


@pytest.fixture
def analysis():
    return FileAnalysis("file", build_colour_model(), Rules(), DetectionSettings(review="all"))


@pytest.fixture
def collector():
    return ResultCollector()


def process_red_samples(analysis, collector, from_s, to_s):
    """Return the windows that need review."""
    image, jpeg, vectors = create_scene("red")
    windows = []
    for index in range(2 * from_s, 2 * to_s):
        result = analysis.process_sample(Sample(index / 2, 0, [image], jpeg, jpeg, Motion(0.1)), vectors)
        collector.add_result(result)
        windows += result.windows
    return windows


def answer_windows(analysis, collector, windows):
    for window in windows:
        evidence = dict.fromkeys(window.questions, -3.0)
        verdict = Verdict(window_id=window.id, stream_id="file", outcome="judged", evidence=evidence)
        collector.add_result(analysis.apply_verdict(verdict))


def test_analysis_completes_after_the_end_and_the_last_verdict(analysis, collector):
    assert not analysis.is_complete
    windows = process_red_samples(analysis, collector, 0, 4)
    windows += analysis.end_file(FileEnded(4, 4)).windows
    answer_windows(analysis, collector, windows[:-1])
    assert not analysis.is_complete
    answer_windows(analysis, collector, windows[-1:])
    assert analysis.is_complete


def test_incident_end_is_clamped_at_the_end_and_after_late_verdicts(analysis, collector):
    windows = process_red_samples(analysis, collector, 0, 4)
    assert [update.incident.end_s for update in analysis.end_file(FileEnded(3.6, 3.6)).updates] == [3.6]
    answer_windows(analysis, collector, windows)
    assert [incident.end_s for incident in collector.incidents.values()] == [3.6]


def test_lost_time_in_a_damaged_file_does_not_shorten_an_incident(analysis, collector):
    process_red_samples(analysis, collector, 4, 10)
    result = analysis.end_file(FileEnded(9.6, 6.6, "the file is damaged", lost_s=3))
    assert [update.incident.end_s for update in result.updates] == [9.6]


def test_scores_are_adjusted_in_batches_and_across_a_change_of_classes(analysis, collector):
    windows = process_red_samples(analysis, collector, 0, 4)
    analysis.reconfigure(build_colour_model((RED, BLUE)), Rules())
    windows += process_red_samples(analysis, collector, 4, 8)
    answer_windows(analysis, collector, windows + analysis.end_file(FileEnded(8, 8)).windows)
    scores = collector.scores
    adjusted = analysis.adjust_scores(scores)
    assert all(adjusted[index].classes[RED] < scores[index].classes[RED] for index in (0, -1))
    assert adjusted == analysis.adjust_scores(scores[:5]) + analysis.adjust_scores(scores[5:])
