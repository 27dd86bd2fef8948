"""`watchword scan`."""

from pathlib import Path
from typing import Annotated

import typer

from service.cli import options
lazy from schemas.definitions import DEFAULT_LISTS
lazy from schemas.settings import DetectionSettings, ModelSettings, TimezoneSettings
lazy from service.batch.model_provider import ModelProvider
lazy from service.batch.output_files import check_report_path, write_output_file
lazy from service.batch.scan import scan_videos
lazy from service.batch.scan_report import ScanReport
lazy from service.batch.scan_request import compile_lists, parse_start_time, read_rules, read_scan_request
lazy from service.batch.video_discovery import find_videos
lazy from service.cli.errors import exit_on_batch_error
lazy from service.cli.settings import load_settings
lazy from service.components import ComponentFactory
lazy from service.terminal import print_json, print_note


def run_scan(
    context: typer.Context,
    paths: Annotated[list[Path], typer.Argument(metavar="VIDEO_OR_DIR...", readable=False, show_default=False)],
    definitions_path: options.DefinitionsFile = None,
    is_partial: options.Partial = False,
    abnormal: options.Abnormal = None,
    normal: options.Normal = None,
    profile_path: options.ProfileFile = None,
    rules_path: Annotated[
        Path | None, options.create_option("rules", "A stream's rules as JSON: regions, lines, zones.", metavar="FILE")
    ] = None,
    start_time: Annotated[
        str | None,
        options.create_option("start-time", "When each video starts, so that schedules apply.", metavar="ISO8601"),
    ] = None,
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
    """Find incidents in video files and directories. Exits 1 if a video could not be read completely."""
    detection = load_settings(DetectionSettings, review=review, sensitivity=sensitivity)
    report = ScanReport()
    with exit_on_batch_error():
        request = read_scan_request(definitions_path, normal, abnormal, profile_path)
        rules, timezone = read_rules(rules_path), load_settings(TimezoneSettings).timezone
        start = parse_start_time(start_time, timezone) if start_time else None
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
        lists = compile_lists(
            request.resolve_lists(model_settings, is_partial) or DEFAULT_LISTS, timezone, rules, start
        )
        for scan in scan_videos(find_videos(paths), models, lists, request.profile, detection, rules, start):
            report.add_scan(scan)
            if json_output:
                print_json(scan.result)
        if not json_output:
            report.print_table()
        if report_path:
            write_output_file(report_path, report.render_page(lists))
            print_note(f"Wrote {report_path}")
    raise typer.Exit(1 if report.failed_videos else 0)
