"""`watchword eval`."""

from enum import StrEnum
from typing import Annotated

import typer

from service.cli import options
lazy from schemas.definitions import DEFAULT_LISTS
lazy from schemas.settings import DetectionSettings, ModelSettings, TimezoneSettings
lazy from service.batch import evaluation_report
lazy from service.batch.model_provider import ModelProvider
lazy from service.batch.output_files import check_report_path, write_output_file
lazy from service.batch.scan import scan_videos
lazy from service.batch.scan_request import compile_lists, read_scan_request, warn_about_unlisted_labels
lazy from service.cli.errors import exit_on_batch_error
lazy from service.cli.settings import load_settings
lazy from service.components import ComponentFactory
lazy from service.evaluation.datasets import read_dataset
lazy from service.evaluation.image_sequences import open_as_video_files
lazy from service.evaluation.metrics import evaluate_results
lazy from service.terminal import print_json, print_note, print_warning


class Split(StrEnum):
    train = "train"
    test = "test"


def run_eval(
    context: typer.Context,
    dataset_directory: options.DatasetDirectory,
    profile_path: options.ProfileFile = None,
    split: Annotated[Split, options.create_option("split", "Tune on train, and report on test.")] = Split.test,
    definitions_path: options.DefinitionsFile = None,
    is_partial: options.Partial = False,
    abnormal: options.Abnormal = None,
    normal: options.Normal = None,
    json_output: options.JsonOutput = False,
    report_path: options.ReportFile = None,
    review: options.Review = None,
    sensitivity: options.Sensitivity = None,
    encoder: options.Encoder = None,
    detector: options.Detector = None,
    video_encoder: options.VideoEncoder = None,
    vlm_model: options.VlmModel = None,
    vlm_url: options.VlmUrl = None,
) -> None:
    """Measure detection accuracy on a labelled dataset. Exits 1 if a video had to be excluded."""
    detection = load_settings(DetectionSettings, review=review, sensitivity=sensitivity)
    with exit_on_batch_error():
        dataset = read_dataset(dataset_directory)
        videos = dataset.get_split(split.value)
        request = read_scan_request(definitions_path, normal, abnormal, profile_path)
        check_report_path(report_path)
        model_settings = load_settings(
            ModelSettings,
            encoder=encoder,
            detector=detector,
            video_encoder=video_encoder,
            vlm_model=vlm_model,
            vlm_url=vlm_url,
        )
        models = ModelProvider(context.ensure_object(ComponentFactory), model_settings)
        lists = request.resolve_lists(model_settings, is_partial) or dataset.lists or DEFAULT_LISTS
        lists = compile_lists(lists, load_settings(TimezoneSettings).timezone)
        warn_about_unlisted_labels({label for video in videos for label in video.labels}, lists)
        with open_as_video_files(videos, model_settings.cache_dir) as paths:
            scans = scan_videos(paths, models, lists, request.profile, detection)
            results, unreviewed = zip(*((scan.result, scan.unreviewed) for scan in scans), strict=True)
        evaluation = evaluate_results(videos, results, unreviewed)
        title = f"{dataset.name}, {split} split, review {detection.review}"
        if json_output:
            print_json(evaluation)
        else:
            evaluation_report.print_metrics(title, evaluation)
        for excluded in evaluation.left_out:
            print_warning(f"{excluded.video} is left out of every figure: {excluded.error}")
        if report_path:
            page = evaluation_report.render_page(title, evaluation, lists, videos, (results, unreviewed))
            write_output_file(report_path, page)
            print_note(f"Wrote {report_path}")
    raise typer.Exit(1 if evaluation.left_out else 0)
