"""Runs files through watch and review, without Redis."""

import logging
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path

from schemas.incidents import Incident, ScanResult
from schemas.reviews import Frame, Verdict, Window
from schemas.rules import Rules
from schemas.settings import DetectionSettings
from workers.detection.detection_model import DetectionModel
from workers.detection.incidents.state import create_stable_id
from workers.inference.protocols import VisionModels
from workers.pipeline.file_analysis import FileAnalysis, ResultCollector
from workers.pipeline.file_embedding import embed_files
from workers.pipeline.sample_format import CachedFileOpened, FileMessage
from workers.pipeline.verifier import Verifier
from workers.suvad.reviewer import Reviewer
from workers.types import SamplingConfig, VerificationRequest
from workers.video.clips.frame_extractor import FRAME_REFERENCE, FileChangedError, FrameExtractor
from workers.video.pool.messages import FileEnded, FileOpened

log = logging.getLogger(__name__)

MAX_REVIEW_THREADS = 64

type FileProgressCallback = Callable[[Path, float, float | None], None]
"""Takes the file, the seconds analysed, and the file's duration in seconds if it is known."""


@dataclass(frozen=True)
class FileScanOutput:
    result: ScanResult
    """The result after review."""
    unreviewed: ScanResult
    """The result before review, as a live viewer would first have seen it."""
    snapshots: dict[str, bytes]
    """JPEGs by incident id."""
    is_reviewed: bool = False
    """Whether any verdict contributed to `result`."""
    verification_models: set[str] = field(default_factory=set)
    """The attributes of `VisionModels` that verification used."""
    verification_error: str | None = None
    """Why a candidate was not verified."""


class _FileJob:
    """One file's analysis and results. If its samples are cached, it extracts the JPEGs that they refer to."""

    def __init__(
        self,
        path: Path,
        analysis: FileAnalysis,
        rules: Rules,
        verifier: Verifier,
        progress: FileProgressCallback | None,
    ) -> None:
        self.analysis = analysis
        self._path = path
        self._rules = rules
        self._verifier = verifier
        self._verification_models: set[str] = set()
        self._verification_error: str | None = None
        self._progress = progress
        self._results = ResultCollector()
        self._duration_s: float | None = None
        self._frame_extractor: FrameExtractor | None = None
        self._extraction_error: str | None = None

    def process_message(self, message: FileMessage) -> list[Window]:
        """Pass `message` to the analysis, and return the windows that need review."""
        if isinstance(message, FileOpened):
            self._duration_s = message.duration_s
            if isinstance(message, CachedFileOpened):
                self._frame_extractor = FrameExtractor(self._path, self._rules)
            return []
        if isinstance(message, FileEnded):
            result = self.analysis.end_file(message)
        else:
            if self._progress:
                self._progress(self._path, message.sample.t, self._duration_s)
            result = self.analysis.process_sample(message.sample, message.vectors)
            if result.verification_request and not self._extraction_error:
                self._verify_candidate(result.verification_request)
        self._results.add_result(result)
        return result.windows

    def apply_verdict(self, verdict: Verdict) -> None:
        self._results.add_result(self.analysis.apply_verdict(verdict))

    def load_frames(self, window: Window) -> Window | None:
        """Replace the window's frame references with JPEGs. Return None if the file has changed."""

        def load_jpegs(frames: list[Frame]) -> list[Frame]:
            return [frame.model_copy(update={"jpeg": self._load_jpeg(frame.jpeg)}) for frame in frames]

        window = window.model_copy(update={"earlier": load_jpegs(window.earlier), "frames": load_jpegs(window.frames)})
        return None if self._extraction_error else window

    def build_scan(self) -> FileScanOutput:
        ended, snapshots = self.analysis.ended, self._results.snapshots
        assert ended is not None
        if self._frame_extractor:
            references = sorted(snapshots.items(), key=lambda item: FRAME_REFERENCE.unpack(item[1]))
            snapshots = {key: jpeg for key, reference in references if (jpeg := self._load_jpeg(reference))}
        incidents = [self.analysis.clamp_incident(incident) for incident in self._results.incidents.values()]
        incidents.sort(key=lambda incident: (incident.start_s, incident.label))
        unreviewed = ScanResult(
            video=str(self._path).encode(errors="replace").decode(),
            duration_s=ended.duration_s,
            analysed_s=ended.analysed_s,
            error=ended.error or self._extraction_error,
            scores=self._results.scores,
            incidents=[self._restore_first_alert(incident) for incident in incidents if incident.source == "watch"],
        )
        scores = self.analysis.adjust_scores(self._results.scores)
        reviewed = unreviewed.model_copy(update={"scores": scores, "incidents": incidents})
        is_reviewed = bool(self.analysis.adjustments)
        return FileScanOutput(
            reviewed, unreviewed, snapshots, is_reviewed, self._verification_models, self._verification_error
        )

    def _verify_candidate(self, request: VerificationRequest) -> None:
        try:
            verification = self._verifier.verify_candidate(request, self._rules, self._frame_extractor)
        except FileChangedError as error:
            self._extraction_error = str(error)
            return
        if verification is None:
            self._verification_error = self._verification_error or self._verifier.error
            return
        self.analysis.apply_verification(verification)
        if request.prompts:
            self._verification_models.add("video_encoder")
        if request.object_classes:
            self._verification_models.add("detector")

    def _restore_first_alert(self, incident: Incident) -> Incident:
        """Return `incident` as first reported, but with its final time range, by which it is matched to labels."""
        alert = self._results.alerts[incident.id].model_dump(include={"score", "explanation", "peak_s", "paths"})
        return incident.model_copy(update={**alert, "status": "suspected", "review": None})

    def _load_jpeg(self, jpeg_or_reference: bytes) -> bytes:
        if self._frame_extractor and not self._extraction_error:
            try:
                return self._frame_extractor.extract_jpeg(jpeg_or_reference)
            except FileChangedError as error:
                self._extraction_error = str(error)
        return b"" if self._extraction_error else jpeg_or_reference


class FileScanner:
    """Scans video files. Given `cache_dir`, it stores their samples there for later scans."""

    def __init__(
        self,
        models: VisionModels,
        reviewer: Reviewer | None,
        model: DetectionModel,
        settings: DetectionSettings,
        cache_dir: Path | None = None,
        rules: Rules | None = None,
        start_time: datetime | None = None,
    ) -> None:
        self.review_errors: list[str] = []
        self._models = models
        self._rules = rules or Rules()
        self._start_time = start_time
        self._reviewer = reviewer
        self._model = model
        self._settings = settings if reviewer else settings.model_copy(update={"review": "off"})
        self._cache_dir = cache_dir
        self._verifier = Verifier(models, cache_dir)
        self._pending_reviews: deque[tuple[_FileJob, Future[Verdict]]] = deque()

    def scan_files(
        self, paths: Iterable[Path], progress: FileProgressCallback | None = None
    ) -> Iterator[FileScanOutput]:
        """Yield scans in the order of `paths`, each as soon as it and those before it have all their verdicts."""
        paths = list(paths)
        jobs: dict[int, _FileJob] = {}
        ended_count = next_index = 0
        config = SamplingConfig.from_rules(self._models.encoder.input_px, self._rules, self._model.inference_plan)
        with ThreadPoolExecutor(MAX_REVIEW_THREADS) as executor:
            for index, message in embed_files(self._models, paths, self._cache_dir, config):
                if index not in jobs:
                    stream_id = create_stable_id(paths[index].resolve())
                    analysis = FileAnalysis(stream_id, self._model, self._rules, self._settings, self._start_time)
                    jobs[index] = _FileJob(paths[index], analysis, self._rules, self._verifier, progress)
                for window in jobs[index].process_message(message):
                    self._submit_window(jobs[index], window, executor)
                ended_count += isinstance(message, FileEnded)
                self._collect_verdicts(max_pending=0 if ended_count == len(paths) else len(self._pending_reviews))
                while next_index in jobs and jobs[next_index].analysis.is_complete:
                    yield jobs.pop(next_index).build_scan()
                    next_index += 1

    def _submit_window(self, job: _FileJob, window: Window, executor: Executor) -> None:
        """Review `window`: concurrently with the encoder on a remote VLM, and synchronously on a local one."""
        assert self._reviewer is not None
        if (loaded_window := job.load_frames(window)) is None:
            job.apply_verdict(_create_unknown_verdict(window, "the file changed"))
        elif self._reviewer.concurrency == 1:
            job.apply_verdict(self._review_window(self._reviewer, loaded_window))
        else:
            self._pending_reviews.append((job, executor.submit(self._review_window, self._reviewer, loaded_window)))
            self._collect_verdicts(max_pending=self._reviewer.concurrency)

    def _review_window(self, reviewer: Reviewer, window: Window) -> Verdict:
        try:
            verdict = reviewer.review_window(window)
        except Exception as error:
            log.exception("Review of window %s failed", window.id)
            verdict = _create_unknown_verdict(window, f"the reviewer broke down ({type(error).__name__})")
        if verdict.outcome == "unknown":
            self.review_errors.append(verdict.error or "no verdict")
        return verdict

    def _collect_verdicts(self, max_pending: int) -> None:
        """Apply finished reviews in order of submission, blocking while more than `max_pending` remain."""
        pending = self._pending_reviews
        while pending and (len(pending) > max_pending or pending[0][1].done()):
            job, future = pending.popleft()
            job.apply_verdict(future.result())


def _create_unknown_verdict(window: Window, error: str) -> Verdict:
    return Verdict(window_id=window.id, stream_id=window.stream_id, error=error)
