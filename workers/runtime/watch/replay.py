"""Stores incidents whose lease is gone: those in spool files, and those that Redis rejected after a takeover.

No lease protects these writes. They are idempotent, and they skip an event that another worker has reported.
"""

import logging
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from datetime import timedelta
from functools import cache
from math import inf

from redis import RedisError

from schemas.events import IncidentRecord
from schemas.incidents import Incident
from schemas.sampling import GAP_S
from schemas.storage import Store
from schemas.storage.incident_index import IncidentQuery
from schemas.storage.leases import Lease
from schemas.storage.spool import SpoolContents, SpooledIncident, iter_abandoned_files
from workers.runtime.heartbeat import Heartbeat
from workers.runtime.watch import writes
from workers.runtime.watch.spooler import collect_contents
from workers.runtime.watch.storage_writer import StorageWriter

log = logging.getLogger(__name__)

TAKEOVER_DELAY_S = 10.0
"""The time that a camera's new owner has to report an event, before the previous owner's incident is stored."""
PROBLEM_TTL_S = 30.0


def _close_incident(incident: Incident) -> Incident:
    """Close an open incident at the last time at which it is known to have been active."""
    end_s = max(incident.peak_s, incident.alert_s)
    ended_at = incident.started_at and incident.started_at + timedelta(seconds=end_s - incident.start_s)
    return incident.model_copy(update={"end_s": end_s, "ended_at": ended_at})


def _is_same_event(incident: Incident, record: IncidentRecord) -> bool:
    end_s = max(incident.peak_s, incident.alert_s) + GAP_S if incident.end_s is None else incident.end_s
    record_end_s = inf if record.end_s is None else record.end_s
    return record.label == incident.label and record.start_s < end_s and incident.start_s < record_end_s


@dataclass
class Replayer:
    store: Store
    writer: StorageWriter
    heartbeat: Heartbeat

    def run_step(self) -> None:
        self.replay_spool_files()
        self.replay_rejected_incidents()

    def replay_spool_files(self) -> None:
        """Replay and clear the files of workers that have exited. A file that cannot be replayed is kept."""
        for file in iter_abandoned_files(self.store.settings.data_dir):
            with closing(file):
                try:
                    self._store_contents(file.read_contents())
                    file.clear_contents()
                except RedisError:
                    raise
                except Exception as error:
                    problem = f"The unsent alerts in spool/{file.path.name} cannot be stored: {error}."
                    self.heartbeat.report_problem(f"spool/{file.path.name}", problem, PROBLEM_TTL_S)

    def replay_rejected_incidents(self) -> None:
        """Store the rejected incidents of existing streams that are not in Redis. The new owner closed the others."""
        if rejected := self.writer.failed_writes.list_updates(TAKEOVER_DELAY_S):
            entries = collect_contents(rejected).incidents
            new_entries = [
                entry
                for entry in entries
                if self.store.streams.get(entry.incident.stream_id) and not self.store.incidents.get(entry.incident.id)
            ]
            self._store_contents(SpoolContents(incidents=new_entries))
            self.writer.failed_writes.discard_updates(rejected)

    def _store_contents(self, contents: SpoolContents) -> None:
        own_ids = {entry.incident.id for entry in contents.incidents}

        @cache
        def list_other_records(stream_id: str) -> list[IncidentRecord]:
            records = self.store.incidents.find_records(IncidentQuery(streams=[stream_id]))
            return [record for _, record in records if record.id not in own_ids]

        for entry in contents.incidents:
            self._store_incident(entry, list_other_records)
        for incident_id, mp4 in contents.clips.items():
            self.store.incidents.attach_evidence(incident_id, "clip", mp4)
        for score_file in contents.score_files:
            if self.store.streams.get(score_file.stream_id):
                target = _create_target(score_file.stream_id)
                self.writer.submit_write(writes.MergeScores(target, tuple(score_file.scores)))

    def _store_incident(self, entry: SpooledIncident, list_others: Callable[[str], list[IncidentRecord]]) -> None:
        incident, stored = entry.incident, self.store.incidents.get(entry.incident.id)
        if any(_is_same_event(incident, record) for record in list_others(incident.stream_id)):
            log.info("Another worker has already reported the event of this incident: %s", incident.model_dump_json())
            return
        if stored is None and incident.end_s is None:
            incident = _close_incident(incident)
        elif stored and stored.status != "suspected" and incident.status == "suspected":
            return  # The checkpoint is older than the stored verdict.
        if self.store.incidents.save_update(
            "updated" if incident.end_s is None else "closed", incident, entry.snapshot
        ):
            log.info("Stored the delayed incident %s: %r, score %.2f.", incident.id, incident.label, incident.score)
            self.writer.submit_write(writes.AttachObservations(_create_target(incident.stream_id), incident))


def _create_target(stream_id: str) -> writes.WriteTarget:
    """Return a target for the writes of files, which check no lease."""
    return writes.WriteTarget(Lease(stream_id, ""), stream_id, is_live=True)
