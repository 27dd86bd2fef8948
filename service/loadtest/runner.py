"""Selects the footage, starts the service, and runs trials until the camera capacity is known."""

import os
import resource
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from schemas.definitions import DEFAULT_LISTS, DefinitionsRequest, Lists
from schemas.errors import InputError
from schemas.limits import MAX_STREAMS
from service.batch.video_discovery import find_videos
from service.evaluation.datasets import read_dataset
from service.loadtest.load_trial import TrialPlan, TrialRunner
from service.loadtest.report import summarize_trial
from service.loadtest.results import LoadTestReport, TrialResult, choose_camera_count
from service.loadtest.rtsp_server import RtspTestServer
from service.loadtest.service_process import READY_TIMEOUT_S, ServiceProcess, run_service
from service.loadtest.video_fixtures import FORMATS, create_demo_footage, load_event_footage, load_normal_footage
from service.terminal import print_note
from workers.video.sources.demo import DEMO_DEFINITIONS

MAX_NORMAL_VIDEOS = 6
"""Each is encoded before the run, and cameras share them at different phases."""
INITIAL_CAMERA_COUNT = 4
CORE_COUNT = os.process_cpu_count() or 1


@dataclass(frozen=True)
class LoadTestConfig:
    videos: Sequence[Path]
    event_dataset: Path | None
    profile_path: Path | None
    camera_count: int | None
    """None searches for the largest count that is held."""
    resolution: str
    motion_fraction: float
    duration_s: float
    events_per_minute: float
    review_enabled: bool
    watchword_command: Sequence[str]
    serve_options: Mapping[str, object]
    added_entries: Sequence[str] = ()
    """Abnormal entries for every camera, in addition to those of its footage."""


def run_load_test(config: LoadTestConfig) -> LoadTestReport:
    plan, lists, description = _build_plan(config)
    print_note("Encoding the cameras' footage.")
    distinct_count = len(plan.event_times_s) + MAX_NORMAL_VIDEOS
    for footage in plan.assign_footage(config.camera_count or MAX_STREAMS)[:distinct_count]:
        _ = footage.loop_video, footage.event_video
    with suppress(ValueError, OSError):  # Each camera needs one socket here, and another in the service.
        resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    print_note("Starting the service.")
    started_at = time.monotonic()
    with run_service(config.watchword_command, config.serve_options) as service, RtspTestServer() as rtsp:
        ready_s = time.monotonic() - started_at
        _prepare_service(service, config, lists)
        trials = _run_trials(TrialRunner(service, rtsp, plan), config)
        models = sorted({worker.model for worker in service.list_workers() if worker.model})
    workload = {"resolution": config.resolution, "motion": config.motion_fraction, "footage": description}
    return LoadTestReport(cores=CORE_COUNT, models=models, ready_s=ready_s, trials=trials, **workload)


def _run_trials(runner: TrialRunner, config: LoadTestConfig) -> list[TrialResult]:
    trials: list[TrialResult] = []
    count: int | None = config.camera_count or INITIAL_CAMERA_COUNT
    while count:
        print_note(f"Trying {count} for {config.duration_s:.0f} s.")
        trials.append(runner.run_trial(count, abort_early=config.camera_count is None))
        print_note(f"{summarize_trial(trials[-1])}.")
        count = None if config.camera_count else choose_camera_count(trials, CORE_COUNT, MAX_STREAMS)
    return trials


def _build_plan(config: LoadTestConfig) -> tuple[TrialPlan, Lists, str]:
    """Return the plan, its definitions and a description. Normal footage is `videos`, the dataset's, or the demo."""
    if config.profile_path and config.added_entries:
        raise InputError("--abnormal cannot be combined with --profile, which has its own definitions")
    encoding = FORMATS[config.resolution], config.motion_fraction
    dataset = read_dataset(config.event_dataset) if config.event_dataset else None
    videos = [video for video in dataset.get_split("test") if video.frame_rate is None] if dataset else []
    paths = find_videos(config.videos) if config.videos else [video.path for video in videos if not video.events]
    paths = paths[:: max(1, len(paths) // MAX_NORMAL_VIDEOS)][:MAX_NORMAL_VIDEOS]
    demo = create_demo_footage(*encoding)
    normal = [load_normal_footage(*encoding, path) for path in paths] or [demo]
    events = [load_event_footage(*encoding, video.path, video.events[0], normal[0]) for video in videos if video.events]
    if dataset and not events:
        raise InputError(f"the test split of {dataset.name} has no video file with an event")
    lists = (dataset and dataset.lists) or (DEFAULT_LISTS if paths or dataset else DEMO_DEFINITIONS)
    override_demo = lists is not DEMO_DEFINITIONS or config.profile_path is not None
    demo_lists = _add_entries(DEMO_DEFINITIONS, config.added_entries) if override_demo else None
    plan = TrialPlan(
        normal, events or [demo], config.duration_s, config.events_per_minute, config.review_enabled, demo_lists
    )
    source = f"{len(paths)} videos" if paths else "the demo scene"
    description = f"{source}, with events from {dataset.name if dataset else 'the demo'}"
    return plan, _add_entries(lists, config.added_entries), description


def _add_entries(lists: Lists, entries: Sequence[str]) -> Lists:
    return lists.model_copy(update={"abnormal": list(dict.fromkeys([*lists.abnormal, *entries]))})


def _prepare_service(service: ServiceProcess, config: LoadTestConfig, lists: Lists) -> None:
    """Generate graphs and wait for the VLM to load, so that these one-time costs are not measured."""
    if config.profile_path:
        service.call_api("PUT", "/profile", content=config.profile_path.read_bytes())
    else:
        service.call_api(
            "PUT",
            "/definitions",
            json=lists.model_dump(mode="json", exclude_unset=isinstance(lists, DefinitionsRequest)),
        )

    def is_vlm_loaded_or_failed() -> bool:
        return any(worker.role == "review" and (worker.ready or worker.problems) for worker in service.list_workers())

    if config.review_enabled:
        service.wait_until(is_vlm_loaded_or_failed, READY_TIMEOUT_S)
    for problem in [*worker.problems for worker in service.list_workers()]:
        print_note(problem)
