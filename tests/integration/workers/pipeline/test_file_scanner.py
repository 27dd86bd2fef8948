from schemas.settings import DetectionSettings
from tests.support.fakes import ScriptedVlm, create_vision_models
from tests.support.streams import ENCODER, build_colour_model
from tests.support.videos import write_video
from workers.pipeline.file_scanner import FileScanner
from workers.suvad.reviewer import Reviewer


def test_concurrent_review_gives_the_same_results_as_sequential_review(tmp_path):
    paths = [tmp_path / f"{index}.mp4" for index in range(6)]
    for path, fps in zip(paths, [10, 1, 4, 2, 10], strict=False):
        write_video(path, [("grey", 2), ("red", 3), ("grey", 1)], fps=fps)
    paths[-1].write_bytes(b"not a video")

    def scan_files(concurrency):
        vlm = ScriptedVlm(delay_s=0.01 * (concurrency > 1))
        vlm.concurrency = concurrency
        scanner = FileScanner(
            create_vision_models(),
            Reviewer(vlm, lambda: ENCODER),
            build_colour_model(),
            DetectionSettings(review="all"),
        )
        return [scan.result for scan in scanner.scan_files(paths)]

    results = scan_files(4)
    assert [[incident.status for incident in result.incidents] for result in results] == [["confirmed"]] * 5 + [[]]
    assert results[-1].error and results == scan_files(1)


def test_unreviewed_result_has_each_incident_as_first_reported(tmp_path):
    path = write_video(tmp_path / "a.mp4", [("grey", 2), ("red", 3), ("grey", 1)])
    [scan] = FileScanner(
        create_vision_models(), Reviewer(ScriptedVlm(), lambda: ENCODER), build_colour_model(), DetectionSettings()
    ).scan_files([path])
    [first], [final] = scan.unreviewed.incidents, scan.result.incidents
    assert (first.status, first.end_s, first.peak_s) == ("suspected", final.end_s, final.alert_s)
    assert first.score == round(next(score.score for score in scan.unreviewed.scores if score.t == first.alert_s), 4)
    assert "not been reviewed" in first.explanation and "Review saw it too" in final.explanation
