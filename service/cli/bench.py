"""`watchword bench`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from service.cli import options
from service.cli.options import create_option
lazy from schemas.settings import DetectionSettings
lazy from service.cli.errors import exit_on_batch_error
lazy from service.cli.settings import load_settings
lazy from service.components import ComponentFactory
lazy from service.loadtest.report import print_report
lazy from service.loadtest.runner import LoadTestConfig, run_load_test
lazy from service.terminal import print_json

TRIAL_S = 60
SOAK_S = 1800
SOAK_CAMERA_COUNT = 8


class ResolutionChoice(StrEnum):
    low = "360p"
    high = "1080p"


Videos = Annotated[
    list[Path] | None,
    typer.Argument(metavar="[VIDEO_OR_DIR]...", help="Normal footage for the cameras. By default, the demo scene."),
]
EventDataset = Annotated[
    Path | None, create_option("events", "A labelled dataset, whose events some cameras play.", metavar="SET_DIR")
]
Cameras = Annotated[int | None, create_option("cameras", "Test only this count, and exit 1 if it is not held.", min=1)]
Resolution = Annotated[ResolutionChoice, create_option("resolution", "The cameras' resolution, at 15 frames/s.")]
Motion = Annotated[float, create_option("motion", "The fraction of the time with motion.", min=0, max=1)]
Duration = Annotated[float | None, create_option("duration", f"Seconds for each trial; {TRIAL_S} by default.", min=1)]
EventRate = Annotated[float, create_option("events-per-minute", "The event rate across all cameras.", min=0, max=60)]
AddedRules = Annotated[
    list[str] | None,
    typer.Option("--abnormal", metavar="TEXT", help="A rule to add on every camera, such as 'a person'. Repeatable."),
]
Soak = Annotated[
    bool, create_option("soak", "Track memory, file handles and Redis: 8 cameras for 30 minutes by default.")
]


def run_bench(
    context: typer.Context,
    videos: Videos = None,
    event_dataset: EventDataset = None,
    camera_count: Cameras = None,
    resolution: Resolution = ResolutionChoice.low,
    motion: Motion = 1.0,
    duration_s: Duration = None,
    events_per_minute: EventRate = 1.0,
    soak: Soak = False,
    abnormal: AddedRules = None,
    profile_path: options.ProfileFile = None,
    json_output: options.JsonOutput = False,
    review: options.Review = None,
    sensitivity: options.Sensitivity = None,
    encoder: options.Encoder = None,
    detector: options.Detector = None,
    video_encoder: options.VideoEncoder = None,
    vlm_model: options.VlmModel = None,
    vlm_url: options.VlmUrl = None,
) -> None:
    """Measure how many cameras this machine holds, by playing video through a temporary service."""
    detection = load_settings(DetectionSettings, review=review, sensitivity=sensitivity)
    config = LoadTestConfig(
        videos=videos or [],
        event_dataset=event_dataset,
        profile_path=profile_path,
        added_entries=abnormal or [],
        camera_count=camera_count or (SOAK_CAMERA_COUNT if soak else None),
        resolution=resolution.value,
        motion_fraction=motion,
        duration_s=duration_s or (SOAK_S if soak else TRIAL_S),
        events_per_minute=events_per_minute,
        review_enabled=detection.review != "off",
        watchword_command=context.ensure_object(ComponentFactory).get_command(),
        serve_options=detection.model_dump()
        | {
            "encoder": encoder,
            "detector": detector,
            "video_encoder": video_encoder,
            "vlm_model": vlm_model,
            "vlm_url": vlm_url,
        },
    )
    with exit_on_batch_error():
        report = run_load_test(config)
    if json_output:
        print_json(report)
    else:
        print_report(report, searched=config.camera_count is None, soak=soak)
    raise typer.Exit(0 if report.cameras_held else 1)
