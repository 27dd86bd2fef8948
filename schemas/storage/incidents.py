"""Storage of incidents and their evidence files."""

import hashlib
import logging
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from datetime import timedelta
from itertools import batched
from typing import Literal

from schemas.events import Feedback, IncidentRecord
from schemas.incidents import Incident
from schemas.storage import incident_scripts, keys
from schemas.storage.connection import RedisClient, decode_fields, decode_optional
from schemas.storage.errors import DiskFullError, UnavailableError
from schemas.storage.incident_index import IncidentIndex, IncidentQuery, extract_terms
from schemas.storage.incident_records import parse_record
from schemas.storage.leases import LeaseLostError
from schemas.storage.media_store import MediaStore
from schemas.storage.search_terms import extract_name_terms, extract_pair_terms
from schemas.storage.text_search import TextSearch
from schemas.streams import StreamConfig

log = logging.getLogger(__name__)

EvidenceKind = Literal["snapshot", "clip", "observations"]
SNAPSHOT_WAIT_S = 0.25
UPGRADE_BATCH_SIZE = 500
FILE_EXTENSIONS = {"snapshot": "jpg", "clip": "mp4", "observations": "bin"}


class IncidentRepository:
    def __init__(self, redis: RedisClient, media: MediaStore) -> None:
        self._redis = redis
        self._media = media
        self._index = IncidentIndex(redis)
        self._file_executor = ThreadPoolExecutor(1, "snapshots")
        self._save = redis.register_script(incident_scripts.SAVE)
        self._attach = redis.register_script(incident_scripts.ATTACH)
        self._annotate = redis.register_script(incident_scripts.ANNOTATE)
        self._expire = redis.register_script(incident_scripts.EXPIRE)
        self._delete_unannotated = redis.register_script(incident_scripts.DELETE_UNANNOTATED)
        self._add_terms = redis.register_script(incident_scripts.ADD_TERMS)

    def save_update(
        self,
        kind: Literal["opened", "updated", "closed"],
        incident: Incident,
        snapshot: bytes | None = None,
        token: str | None = None,
    ) -> bool:
        """Store an update and emit its event. Return False for a duplicate, and raise LeaseLostError for a stale token.

        An incident opens once and closes once, even if its video is analysed again. A snapshot that takes longer than
        SNAPSHOT_WAIT_S to store is attached after the event, and one that cannot be stored is omitted.
        """
        write = self._file_executor.submit(self._store_file, incident.id, "snapshot", snapshot) if snapshot else None
        is_written = write is not None and bool(wait([write], SNAPSHOT_WAIT_S).done)
        file_name = write.result() if write and is_written else ""
        stream_name = self._get_stream_name(incident)
        body = incident.model_dump_json(include=set(Incident.model_fields))
        terms = "\n".join(extract_terms(incident, stream_name))
        args = [incident.id, incident.stream_id, token or "", kind, body, terms, stream_name]
        args += [file_name, str(len(snapshot or b"")), str(int(incident.end_s is None))]
        outcome, unused_file = self._save([keys.build_incident_key(incident.id)], args)
        if unused_file:
            wait([self._file_executor.submit(self._delete_files, [unused_file])], SNAPSHOT_WAIT_S)
        if write and snapshot and not is_written:
            size = len(snapshot) if outcome == b"saved" else None
            write.add_done_callback(lambda future: self._attach_late_snapshot(incident.id, future.result(), size))
        if outcome == b"lease_lost":
            raise LeaseLostError(incident.stream_id)
        return outcome == b"saved"

    def attach_evidence(self, incident_id: str, kind: EvidenceKind, data: bytes) -> bool:
        """Store an evidence file, and return whether that succeeded. Refinement trains on `observations`."""
        if file_name := self._store_file(incident_id, kind, data):
            self._delete_files([self._attach([keys.build_incident_key(incident_id)], [kind, file_name, len(data)])])
        return bool(file_name)

    def set_annotations(
        self,
        incident_id: str,
        acknowledged: bool | None = None,
        keep: bool | None = None,
        feedback: Feedback | None = None,
        clear_feedback: bool = False,
    ) -> IncidentRecord | None:
        """Set the operator's fields that are not None."""
        flags = {"acknowledged": acknowledged, "keep": keep}
        fields = {name: "1" if value else "" for name, value in flags.items() if value is not None}
        if feedback or clear_feedback:
            fields["feedback"] = feedback.model_dump_json() if feedback else ""
        self._annotate([keys.build_incident_key(incident_id)], [*field for field in fields.items()])
        return self.get(incident_id)

    def close_open(self, stream_id: str, end_s: float | None = None, token: str | None = None) -> None:
        """Close the stream's open incidents, each at the latest of `end_s`, its peak time and its alert time."""
        for _, record in list(self.find_records(IncidentQuery(streams=[stream_id], flags={"open": True}))):
            close_s = max(record.peak_s, record.alert_s, end_s or 0.0)
            ended_at = record.started_at and record.started_at + timedelta(seconds=close_s - record.start_s)
            self.save_update("closed", record.model_copy(update={"end_s": close_s, "ended_at": ended_at}), token=token)

    def expire_incident(self, incident_id: str, delete_record: bool) -> None:
        """Delete the evidence, and with `delete_record` the record too.

        A protected incident is exempt. So are the record and the observations of a false alarm: they are training data.
        """
        self._delete_files(self._expire([keys.build_incident_key(incident_id)], [incident_id, int(delete_record)]))

    def delete_unannotated(self, incident_id: str) -> None:
        """Delete the record and its evidence, unless it is acknowledged or has `keep` or feedback."""
        self._delete_files(self._delete_unannotated([keys.build_incident_key(incident_id)], [incident_id, 1]))

    def upgrade_index(self) -> None:
        """Add the search terms that format 1 lacks. This is idempotent, and safe while incidents are being saved."""
        for rows in batched(self.find_records(IncidentQuery()), UPGRADE_BATCH_SIZE, strict=False):
            pipeline = self._redis.pipeline(transaction=False)
            for _, record in rows:
                terms = extract_pair_terms(record.label) | extract_name_terms(record.stream_name)
                self._add_terms([keys.build_incident_key(record.id)], list(terms), pipeline)
            pipeline.execute()

    def get(self, incident_id: str) -> IncidentRecord | None:
        fields = self._redis.hgetall(keys.build_incident_key(incident_id))
        return parse_record(decode_fields(fields)) if fields else None

    def get_evidence_name(self, incident_id: str, kind: EvidenceKind) -> str | None:
        return decode_optional(self._redis.hget(keys.build_incident_key(incident_id), kind))

    def read_evidence(self, incident_id: str, kind: EvidenceKind) -> bytes | None:
        for _ in range(2):  # A newer snapshot may replace the file between the two reads.
            if (file_name := self.get_evidence_name(incident_id, kind)) and (data := self._media.get(file_name)):
                return data
        return None

    def get_evidence_bytes(self) -> int:
        return int(self._redis.get(keys.EVIDENCE_BYTES) or 0)

    def sum_evidence_bytes(self, incident_ids: Iterable[str]) -> int:
        pipeline = self._redis.pipeline(transaction=False)
        for incident_id in incident_ids:
            pipeline.hmget(keys.build_incident_key(incident_id), [f"{kind}_bytes" for kind in FILE_EXTENSIONS])
        return sum(int(size or 0) for sizes in pipeline.execute() for size in sizes)

    def get_count(self) -> int:
        return int(self._redis.zcard(keys.INCIDENT_NUMBERS))

    def list_with_feedback(self) -> list[IncidentRecord]:
        return [record for _, record in self.find_records(IncidentQuery(flags={"feedback": True}), oldest_first=True)]

    def find_protected(self, stream_id: str | None = None) -> Iterator[IncidentRecord]:
        """Yield the incidents that retention exempts: those with `keep`, and those that feedback gives a class."""
        streams = [stream_id] if stream_id else []
        for flags in ({"keep": True}, {"keep": False, "feedback": True}):
            for _, record in self.find_records(IncidentQuery(streams=streams, flags=flags)):
                if record.keep or record.true_label:
                    yield record

    def find_records(
        self, query: IncidentQuery, before: int | None = None, oldest_first: bool = False, batch_size: int = 200
    ) -> Iterator[tuple[int, IncidentRecord]]:
        """Yield (number, record) for each matching incident, newest first by default, fetching lazily in batches."""
        search = TextSearch(self._redis, query.words)
        candidates = self._index.find_numbers(query, search.term_groups, before, oldest_first)
        for numbers in batched(candidates, batch_size, strict=False):
            pipeline = self._redis.pipeline(transaction=False)
            for number in numbers:
                pipeline.zrangebyscore(keys.INCIDENT_NUMBERS, number, number)
            for incident_ids in filter(None, pipeline.execute()):
                pipeline.hgetall(keys.build_incident_key(incident_ids[0].decode()))
            for fields in map(decode_fields, filter(None, pipeline.execute())):
                if (record := parse_record(fields)).score >= query.min_score and search.matches_one_name(record):
                    yield int(fields["number"]), record

    def _attach_late_snapshot(self, incident_id: str, name: str, size: int | None) -> None:
        """Attach a snapshot file. If its update was not saved, `size` is None, and an unused file is deleted."""
        if name and size is not None:
            self._delete_files([self._attach([keys.build_incident_key(incident_id)], ["snapshot", name, size])])
        elif name != self.get_evidence_name(incident_id, "snapshot"):
            self._delete_files([name.encode()])

    def _get_stream_name(self, incident: Incident) -> str:
        pipeline = self._redis.pipeline(transaction=False).hget(keys.build_incident_key(incident.id), "stream_name")
        name, config = pipeline.hget(keys.STREAMS, incident.stream_id).execute()
        if name:
            return str(name.decode())
        return StreamConfig.model_validate_json(config).name if config else incident.stream_id

    def _store_file(self, incident_id: str, kind: EvidenceKind, data: bytes) -> str:
        """Return the file's name, or '' on failure. It is a content hash, so a stale owner cannot overwrite a file."""
        digest = hashlib.sha256(incident_id.encode() + data).hexdigest()
        name = f"evidence/{digest[:2]}/{digest[:32]}.{FILE_EXTENSIONS[kind]}"
        try:
            self._media.put(name, data, durable=False)
        except DiskFullError:
            return ""
        except (OSError, UnavailableError) as error:
            log.warning("The %s of incident %s was not stored: %s.", kind, incident_id, error)
            return ""
        return name

    def _delete_files(self, names: list[bytes]) -> None:
        for name in filter(None, names):
            with suppress(OSError, UnavailableError):  # An orphaned file must not fail an update that is saved.
                self._media.delete_path(name.decode())
