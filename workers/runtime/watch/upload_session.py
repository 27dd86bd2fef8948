"""An upload's session: adds progress, the end of the file, and restarts.

An upload restarts from its beginning after an interruption or a change of its rules. Updates of the incidents that may
already be stored are deferred until their final state is known.
"""

from pathlib import Path

from schemas.base import Float32Array
from schemas.events import IncidentRecord
from schemas.reviews import Verdict
from workers.detection.results import IncidentUpdate
from workers.pipeline.file_analysis import FileAnalysis
from workers.runtime.clock import Clock
from workers.runtime.watch import commands, writes
from workers.runtime.watch.assignment import MAX_UPLOAD_CRASHES
from workers.runtime.watch.effects import OpenSource, SourceAction
from workers.runtime.watch.session import CLIP_LEAD_IN_S, SessionConfig, SessionMessage, SessionState, StreamSession
from workers.runtime.watch.stored_incidents import StoredIncidents
from workers.types import Sample
from workers.video.pool.messages import FileEnded, FileOpened, FileSource

MAX_CLIP_S = 30.0
CLIP_LEAD_OUT_S = 2.0
PROGRESS_INTERVAL_S = 0.5
MIN_PROGRESS_S = 5.0
"""An upload that gets this far past the point where earlier workers died did not cause their crashes."""


class UploadSession(StreamSession):
    _analyzer: FileAnalysis

    def __init__(self, start: commands.StartUpload, config: SessionConfig, clock: Clock) -> None:
        analysis = FileAnalysis(
            start.stream.id, start.model, start.stream.rules, config.detection, start.stream.start_time
        )
        super().__init__(start, analysis, config, clock)
        self._stored_incidents = StoredIncidents(start.stored_incidents)
        self._analysed_s = start.stream.analysed_s or 0.0
        self._checkpoint_s = self._analysed_s
        self._next_progress_time = 0.0
        self._path = Path()

    @property
    def is_busy(self) -> bool:
        """Whether the file is still being read."""
        return self.state is SessionState.RUNNING

    def _dispatch_message(self, message: SessionMessage) -> None:
        match message:
            case commands.StartUpload(crash_count=count) if count >= MAX_UPLOAD_CRASHES:
                self._fail_upload(f"it is not retried, because {count} workers in a row stopped while reading it")
            case commands.StartUpload():
                self._set_status(state="running")
                self._effects.pool_requests.append(SourceAction.FETCH)
            case commands.OpenFile():
                self._path = message.path
                self._effects.pool_requests.append(OpenSource(FileSource(self._path), self._build_sampling_config()))
            case commands.Tick():
                self._report_progress(self._clock.monotonic())
            case commands.Fail():
                self._fail_upload(message.reason)
            case FileOpened(duration_s):
                self._set_status(duration_s=duration_s)
                self._add_writes(writes.DeleteHistory(self._target))
            case FileEnded():
                self.state = SessionState.DRAINING
                self._analysed_s = message.analysed_s
                self._add_writes(writes.ResetCrashCount(self._target))
                self._emit_result(self._analyzer.end_file(message))
                self._add_writes(*self._history.flush())
                self._finish_if_complete()
            case _:
                super()._dispatch_message(message)

    def _process_sample(self, sample: Sample, vectors: Float32Array) -> None:
        self._analysed_s = max(self._analysed_s, sample.t)
        super()._process_sample(sample, vectors)

    def _apply_verdict(self, verdict: Verdict) -> None:
        super()._apply_verdict(verdict)
        self._finish_if_complete()

    def _report_progress(self, now: float) -> None:
        if now >= self._next_progress_time:
            self._next_progress_time = now + PROGRESS_INTERVAL_S
            self._set_status(analysed_s=self._analysed_s, reviewed_share=self._get_reviewed_share())
            if self._analysed_s > self._checkpoint_s + MIN_PROGRESS_S:
                self._checkpoint_s = self._analysed_s
                self._add_writes(writes.ResetCrashCount(self._target))

    def _emit_update(self, update: IncidentUpdate) -> None:
        if not self._stored_incidents.defer_update(update):
            self._save_update(update)

    def _save_update(self, update: IncidentUpdate, record: IncidentRecord | None = None) -> None:
        super()._emit_update(update)
        incident = update.incident
        has_same_span = record and record.start_s == incident.start_s and record.end_s in (None, incident.end_s)
        if update.kind == "closed" and not (record and record.has_clip and has_same_span):
            from_s = max(incident.start_s - CLIP_LEAD_IN_S, incident.peak_s - MAX_CLIP_S + CLIP_LEAD_IN_S, 0)
            to_s = min((incident.end_s or incident.peak_s) + CLIP_LEAD_OUT_S, from_s + MAX_CLIP_S)
            rotation = self.stream.rules.rotation
            self._add_writes(writes.CutClip(self._target, incident.id, self._path, from_s, to_s, rotation))

    def _finish_if_complete(self) -> None:
        if (ended := self._analyzer.ended) is None or not self._analyzer.is_complete:
            return
        updates, obsolete_records = self._stored_incidents.match_updates()
        for update, record in updates:
            self._save_update(update, record)
        for record in obsolete_records:
            if not ended.error or record.start_s < ended.end_s:
                self._add_writes(writes.DeleteIncident(self._target, record.id))
        if self._stored_incidents.records:
            self._add_writes(writes.CloseOpenIncidents(self._target))
        elif ended.is_rejected:  # It may be a document with secrets, such as a camera list.
            self._add_writes(writes.DeleteUploadFile(self._target))
        self._finish_upload(ended)

    def _fail_upload(self, reason: str) -> None:
        self._add_writes(writes.CloseOpenIncidents(self._target, self._analysed_s))
        self._finish_upload(FileEnded(self.status.duration_s or self._analysed_s, self._analysed_s, reason))

    def _finish_upload(self, ended: FileEnded) -> None:
        self._add_writes(writes.DeleteTemporaryData(self._target))
        if self._analyzer.adjustments:
            self._add_writes(writes.AdjustScores(self._target, self._analyzer))
        changes = {"error": ended.error, "duration_s": ended.duration_s, "analysed_s": ended.analysed_s}
        status = self.status.model_copy(update=changes | {"reviewed_share": self._get_reviewed_share()})
        self._add_writes(writes.FinishUpload(self._target, self.stream, status))
        self._stop_session(SessionState.CLOSED)

    def _stop_session(self, state: SessionState) -> None:
        super()._stop_session(state)
        self._add_writes(writes.CloseUploadFile(self._target))
