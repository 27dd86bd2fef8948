"""Performs each kind of write on the store."""

import logging
from math import inf

from schemas.errors import InputError
from schemas.storage import Store
from schemas.storage.leases import Lease, LeaseLostError
from schemas.storage.stream_history import SCORE_FILE_DURATION_S
from schemas.storage.streams import get_upload_file_name
from workers.pipeline.observation_format import serialize_observations
from workers.runtime.stored_observations import read_incident_observations
from workers.runtime.watch import writes
from workers.runtime.watch.upload_files import UploadFiles
from workers.video.clips.muxing import cut_clip, rotate_clip

log = logging.getLogger(__name__)

LEASED_UPLOAD_WRITES = (
    writes.WriteScores,
    writes.WriteObservations,
    writes.AdjustScores,
    writes.DeleteHistory,
    writes.DeleteIncident,
    writes.DeleteTemporaryData,
    writes.DeleteUploadFile,
)
"""The store checks no lease for these. After a change of rules, they would alter the results of the next analysis."""


class WriteExecutor:
    """Thread-safe. A write that uses Redis must be idempotent, because it is repeated after a `RedisError`."""

    def __init__(self, store: Store, encoder_name: str, upload_files: UploadFiles) -> None:
        self._store = store
        self._encoder_name = encoder_name
        self._upload_files = upload_files
        self._upload_errors: dict[Lease, str] = {}
        self._adjusted_until_s: dict[Lease, float] = {}

    def record_failure(self, write: writes.Write, reason: str) -> None:
        """Make an upload end as failed if one of its score files was lost, or was not adjusted."""
        if isinstance(write, writes.WriteScores | writes.AdjustScores) and not write.target.is_live:
            self._upload_errors[write.target.lease] = f"its scores could not be stored: {reason}"

    def execute_write(self, write: writes.Write) -> None:
        store = self._store
        if isinstance(write, writes.AppendScores):
            store.history.append_scores(write.scores)
            return
        lease = write.target.lease
        stream_id = lease.stream_id
        if isinstance(write, LEASED_UPLOAD_WRITES) and not write.target.is_live and not store.leases.is_held(lease):
            raise LeaseLostError
        match write:
            case writes.SaveIncident(target, update):
                incident = update.incident
                is_new = store.incidents.save_update(update.kind, incident, update.snapshot, lease.token)
                if is_new and update.kind == "opened":
                    log.info("Incident on %r: %r, score %.2f.", target.stream_name, incident.label, incident.score)
            case writes.SetStatus():
                store.streams.set_status(write.stream, write.status, lease.token)
            case writes.SubmitWindow():
                store.reviews.submit_window(lease, write.window, write.target.is_live, write.is_patrol)
            case writes.CloseOpenIncidents():
                store.incidents.close_open(stream_id, write.end_s, lease.token)
            case writes.DeleteIncident():
                store.incidents.delete_unannotated(write.incident_id)
            case writes.ResetCrashCount():
                store.leases.reset_crash_count(stream_id)
            case writes.ReleaseLease():
                store.leases.release_lease(lease)
            case writes.MergeScores(_, scores):
                end_s = scores[0].t + SCORE_FILE_DURATION_S
                stored = store.history.read_scores(stream_id, scores[0].t, end_s)
                by_time = {score.t: score for score in (*stored, *scores) if score.t < end_s}
                store.history.write_scores(stream_id, [by_time[t] for t in sorted(by_time)])
            case writes.WriteScores():
                store.history.write_scores(stream_id, list(write.scores))
            case writes.WriteObservations():
                data = serialize_observations(write.observations, self._encoder_name)
                store.history.write_observations(stream_id, write.observations[0].t, data)
            case writes.WriteLatestImage():
                store.history.write_latest_image(stream_id, write.jpeg)
            case writes.WriteCalibration():
                store.history.write_calibration(stream_id, write.calibration)
            case writes.DeleteHistory():
                for directory in ("scores", "observations"):
                    store.media.delete_path(f"{directory}/{stream_id}")
            case writes.DeleteUploadFile():
                store.media.delete_path(get_upload_file_name(stream_id))
            case writes.DeleteOrphanedHistory():
                if store.streams.get(stream_id) is None:
                    store.history.delete_stream_data(stream_id)
            case writes.AttachClip():
                store.incidents.attach_evidence(write.incident_id, "clip", write.mp4)
            case writes.AttachObservations():
                if observations := read_incident_observations(store.history, write.incident, self._encoder_name):
                    data = serialize_observations(observations, self._encoder_name)
                    store.incidents.attach_evidence(write.incident.id, "observations", data)
            case writes.CutClip(target, incident_id, path, from_s, to_s, rotation):
                try:
                    clip = rotate_clip(cut_clip(path, from_s, to_s), rotation)
                    store.incidents.attach_evidence(incident_id, "clip", clip)
                except InputError as error:
                    log.warning("An incident in %r has no clip: %s.", target.stream_name, error)
            case writes.AdjustScores():
                self._adjust_scores(write, lease)
            case writes.DeleteTemporaryData():
                store.history.delete_recent_scores(stream_id)
                store.media.delete_path(f"windows/{stream_id}")
            case writes.FinishUpload():
                self._finish_upload(write, lease)
            case writes.CloseUploadFile():
                self._upload_errors.pop(lease, None)
                self._adjusted_until_s.pop(lease, None)
                self._upload_files.close_file(lease)
            case _:
                raise NotImplementedError(type(write).__name__)

    def _adjust_scores(self, write: writes.AdjustScores, lease: Lease) -> None:
        """A retry skips the files that are already adjusted, because an adjustment is not idempotent."""
        for scores in self._store.history.read_score_files(lease.stream_id):
            if scores[0].t > self._adjusted_until_s.get(lease, -inf):
                self._store.history.write_scores(lease.stream_id, write.analysis.adjust_scores(scores))
                self._adjusted_until_s[lease] = scores[0].t

    def _finish_upload(self, write: writes.FinishUpload, lease: Lease) -> None:
        error = write.status.error or self._upload_errors.get(lease)
        status = write.status.model_copy(update={"state": "failed" if error else "done", "error": error})
        self._store.streams.set_status(write.stream, status, lease.token)
        self._store.leases.release_lease(lease)
        if error:
            log.warning("%r failed: %s.", write.stream.name, error)
        else:
            log.info("%r is done: %.0f s analysed.", write.stream.name, status.analysed_s)
