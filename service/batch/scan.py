"""Runs files through the pipeline, for `scan` and `eval`."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from pathlib import Path

from schemas.conditions import build_overlap_warnings
from schemas.definitions import Lists
from schemas.incidents import ScanResult
from schemas.profiles import Profile
from schemas.rules import Rules
from schemas.settings import DetectionSettings
from service.batch.model_provider import ModelProvider
from service.batch.result_cache import ScanResultCache
from service.batch.video_discovery import format_path, get_path_error
from service.terminal import ProgressBar, print_note, print_warning
from workers.pipeline.file_scanner import FileScanner, FileScanOutput
from workers.suvad.reviewer import Reviewer


def scan_videos(
    paths: Sequence[Path],
    models: ModelProvider,
    lists: Lists,
    profile: Profile | None,
    settings: DetectionSettings,
    rules: Rules | None = None,
    start_time: datetime | None = None,
) -> Iterator[FileScanOutput]:
    """Yield one scan for each path, in order. No model is loaded unless a file is readable."""
    errors = {path: error for path in paths if (error := get_path_error(path))}
    scans = _scan_readable_files(
        [path for path in paths if path not in errors], models, lists, profile, settings, rules or Rules(), start_time
    )
    for path in paths:
        scan = _create_failed_scan(errors[path]) if path in errors else next(scans)
        name = {"video": format_path(path)}
        yield FileScanOutput(
            scan.result.model_copy(update=name), scan.unreviewed.model_copy(update=name), scan.snapshots
        )
    if len(errors) < len(paths):
        next(scans, None)  # Runs the generator to its end, which closes the progress bar and prints any warning.


def _scan_readable_files(
    paths: Sequence[Path],
    models: ModelProvider,
    lists: Lists,
    profile: Profile | None,
    settings: DetectionSettings,
    rules: Rules,
    start_time: datetime | None,
) -> Iterator[FileScanOutput]:
    model = models.build_detection_model(lists, profile)
    for warning in build_overlap_warnings(model.scorer.find_overlaps()):
        print_warning(f"'{warning.label}': {warning.message} ({warning.code})")
    inputs = [model.definitions, *model.graphs.values(), settings, models.settings, rules]
    context = "".join(part.model_dump_json(exclude={"threads", "cache_dir"}) for part in inputs).encode()
    context += models.vision_models.compute_fingerprint(model.inference_plan).encode()
    context += str(start_time).encode()
    context += profile.to_bytes() if profile else b""
    cache = ScanResultCache(models.settings.cache_dir, context, models.vlm, models.vision_models)
    entry_paths = {path: cache.locate_entry(path) for path in paths}
    cached_paths = {path for path, entry_path in entry_paths.items() if entry_path and cache.load_scan(entry_path)}
    if cached_paths:
        print_note(f"Resuming: {len(cached_paths)} of {len(paths)} videos were already scanned in this way.")
    fits = profile.manifest.review_fits if profile else []
    reviewer = None if settings.review == "off" else Reviewer(models.vlm, lambda: models.encoder, get_fits=fits.copy)
    scanner = FileScanner(models.vision_models, reviewer, model, settings, models.settings.cache_dir, rules, start_time)
    verification_errors = []
    with ProgressBar(len(paths)) as progress_bar:
        new_scans = scanner.scan_files([path for path in paths if path not in cached_paths], progress_bar.update_video)
        for path, entry_path in entry_paths.items():
            if entry_path and path in cached_paths:
                scan = cache.load_scan(entry_path) or _create_failed_scan("its cached result was deleted: scan again")
            else:
                scan = next(new_scans)
                if scan.verification_error:
                    verification_errors.append(scan.verification_error)
                elif entry_path and not scan.result.error and not scanner.review_errors:
                    cache.save_scan(entry_path, scan)
            progress_bar.finish_video(path)
            yield scan
    if errors := verification_errors:
        print_warning(f"Verification failed in {len(errors)} videos, so false incidents are more likely: {errors[0]}")
    if errors := scanner.review_errors:
        print_warning(f"{len(errors)} reviews failed, so their incidents stay suspected: {errors[0]}")


def _create_failed_scan(error: str) -> FileScanOutput:
    result = ScanResult(video="", duration_s=None, analysed_s=0, error=error)
    return FileScanOutput(result, result, {})
