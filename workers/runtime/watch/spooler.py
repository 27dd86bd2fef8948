"""Saves the cameras' unsent writes in a spool file, so that they outlive the worker."""

import logging
import threading
from collections.abc import Callable, Iterable
from pathlib import Path

from schemas.storage.spool import SpoolContents, SpooledIncident, SpooledScores, SpoolFile, acquire_spool_file
from workers.runtime.heartbeat import Heartbeat
from workers.runtime.watch import writes
from workers.runtime.watch.write_queue import get_coalescing_key

log = logging.getLogger(__name__)


def collect_contents(unsent_writes: Iterable[writes.Write]) -> SpoolContents:
    """Reduce `unsent_writes`, oldest first, to the final state of each incident and score file.

    Uploads are omitted, because an interrupted upload is analysed again. So are statuses, windows and leases, which the
    next owner replaces.
    """
    incidents: dict[str, SpooledIncident] = {}
    clips: dict[str, bytes] = {}
    score_files: dict[object, SpooledScores] = {}
    for write in unsent_writes:
        match write:
            case writes.SaveIncident(target, update) if target.is_live:
                entry = incidents.setdefault(update.incident.id, SpooledIncident(incident=update.incident))
                entry.incident, entry.snapshot = update.incident, update.snapshot or entry.snapshot
            case writes.AttachClip(_, incident_id, mp4):
                clips[incident_id] = mp4
            case writes.WriteScores(target, scores) if target.is_live:
                score_file = SpooledScores(stream_id=target.lease.stream_id, scores=list(scores))
                score_files[get_coalescing_key(write)] = score_file
    return SpoolContents(incidents=list(incidents.values()), clips=clips, score_files=list(score_files.values()))


def _remove_snapshots(contents: SpoolContents) -> SpoolContents:
    return SpoolContents(incidents=[SpooledIncident(incident=entry.incident) for entry in contents.incidents])


class Spooler:
    def __init__(self, data_dir: Path, list_unsent: Callable[[], list[writes.Write]], heartbeat: Heartbeat) -> None:
        self._data_dir = data_dir
        self._list_unsent = list_unsent
        self._heartbeat = heartbeat
        self._file: SpoolFile | None = None
        self._saved_contents = SpoolContents()
        self._is_closed = False
        self._lock = threading.Lock()

    def save_checkpoint(self) -> None:
        """Reserve space, and save the unsent incidents without their evidence, in case the worker is killed."""
        updates = [write for write in self._list_unsent() if isinstance(write, writes.SaveIncident)]
        with self._lock:
            if self._is_closed:
                return
            try:
                self._save_contents(_remove_snapshots(collect_contents(updates)))
                self._get_file().reserve_space()
            except OSError as error:
                problem = f"No disk space is reserved for alerts that wait for Redis: {error.strerror}."
                self._heartbeat.report_problem("spool", problem)
            else:
                self._heartbeat.report_problem("spool", None)

    def save_and_close(self) -> bool:
        """Save as much as fits, incidents first. If an incident does not fit, log them all and return False."""
        contents = collect_contents(self._list_unsent())
        candidates = [
            contents,
            SpoolContents(incidents=contents.incidents, score_files=contents.score_files),
            SpoolContents(incidents=contents.incidents),
            _remove_snapshots(contents),
        ]
        with self._lock:
            self._is_closed = True
            error = self._save_first(candidates)
            if self._file:
                self._file.close()
        if error:
            for entry in contents.incidents:
                log.error(
                    "An incident was neither stored nor spooled (%s): %s", error, entry.incident.model_dump_json()
                )
        elif contents.incidents:
            log.warning("Spooled %d unsent incident(s), to be stored at the next start.", len(contents.incidents))
        return not (error and contents.incidents)

    def _save_first(self, candidates: list[SpoolContents]) -> str | None:
        """Save the first of `candidates` that fits. Return the last error if none does."""
        reason = None
        for contents in candidates:
            try:
                self._save_contents(contents)
            except OSError as error:
                reason = error.strerror or type(error).__name__
                continue
            if contents != candidates[0]:
                log.warning("Some unsent clips, scores or snapshots were not spooled: %s.", reason)
            return None
        return reason

    def _save_contents(self, contents: SpoolContents) -> None:
        if contents == self._saved_contents:
            return
        if contents == SpoolContents():
            self._get_file().clear_contents()
        else:
            self._get_file().write_contents(contents)
        self._saved_contents = contents

    def _get_file(self) -> SpoolFile:
        self._file = self._file or acquire_spool_file(self._data_dir)
        return self._file
