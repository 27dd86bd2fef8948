"""Deletes data that exceeds its age or size limit.

The files of protected incidents are exempt, and do not count towards a size limit: otherwise enough of them would cause
every new file to be deleted. The training data from feedback is exempt too.
"""

import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from typing import Any

from schemas.background import start_loop
from schemas.storage import Store, keys
from schemas.storage.errors import UnavailableError
from schemas.storage.incident_index import IncidentQuery
from schemas.storage.leadership import LeaderLock
from schemas.storage.media_store import TEMPORARY_DIRECTORY
from schemas.storage.profiles import PROFILES_DIRECTORY, get_profile_file_name
from schemas.storage.stream_history import select_score_files
from schemas.storage.streams import get_upload_file_name
from schemas.streams import FINISHED_STATES

SWEEP_INTERVAL_S = 600
POLL_INTERVAL_S = 30
DAY_S = 24 * 3600
GB = 10**9
MIN_ORPHAN_AGE_S = 6 * 3600
"""An unreferenced file that is younger than this may still be being written."""
EXAMPLES_DIRECTORY = "examples"
PROTECTED_SCORE_MARGIN_S = 30
"""The scores this long before and after a protected incident are exempt, because its timeline shows them."""


@contextmanager
def run_retention(store: Store) -> Iterator[None]:
    """Sweep in a background thread. The lock is left to expire, so only one gateway sweeps in each interval."""
    stop = threading.Event()
    leader_lock = LeaderLock(store.redis, keys.RETENTION_LOCK, SWEEP_INTERVAL_S)

    def sweep_if_leader() -> None:
        if not stop.wait(POLL_INTERVAL_S):  # Waiting first keeps the sweep out of startup.
            with suppress(UnavailableError):
                store.media.list_names(PROFILES_DIRECTORY)  # Probes the media store, so that /readyz reports an outage.
                if leader_lock.try_acquire():
                    sweep_storage(store, time.time())

    start_loop("retention", sweep_if_leader, stop)
    try:
        yield
    finally:
        stop.set()


def sweep_storage(store: Store, now_s: float) -> None:
    limits, media = store.retention, store.media
    _expire_incidents(store, now_s)
    _expire_uploads(store, now_s)
    _trim_history(store, "scores", now_s - limits.score_days * DAY_S, limits.score_gb * GB)
    # Embeddings are the least valuable data, so they are deleted before a full disk stops evidence from being stored.
    deficit_bytes = max(0, media.get_reserve_bytes() - media.get_available_bytes()) if media.is_local else 0
    _trim_history(store, "observations", now_s - limits.embedding_days * DAY_S, limits.embedding_gb * GB, deficit_bytes)
    _delete_orphans(store, now_s - MIN_ORPHAN_AGE_S)


def _expire_incidents(store: Store, now_s: float) -> None:
    limits, incidents = store.retention, store.incidents

    def find_oldest_ids(min_age_days: float | None = None, **flags: bool) -> Iterator[str]:
        until = None if min_age_days is None else datetime.fromtimestamp(now_s - min_age_days * DAY_S, UTC)
        query = IncidentQuery(until=until, flags={"keep": False, **flags})
        return (record.id for _, record in incidents.find_records(query, oldest_first=True) if not record.true_label)

    for incident_id in find_oldest_ids(limits.incident_days, open=False, feedback=False):
        incidents.expire_incident(incident_id, delete_record=True)
    for kind in ("snapshot", "clip"):
        for incident_id in find_oldest_ids(limits.evidence_days, **{kind: True}):
            incidents.expire_incident(incident_id, delete_record=False)
    max_bytes = limits.evidence_gb * GB + incidents.sum_evidence_bytes(
        record.id for record in incidents.find_protected()
    )
    for kind in ("clip", "snapshot"):  # Clips use most of the space.
        for incident_id in find_oldest_ids(open=False, **{kind: True}):
            if incidents.get_evidence_bytes() <= max_bytes:
                return
            incidents.expire_incident(incident_id, delete_record=False)


def _expire_uploads(store: Store, now_s: float) -> None:
    limits, files = store.retention, store.media.list_entries("uploads")
    protected_names = {get_upload_file_name(record.stream_id) for record in store.incidents.find_protected()}
    total_bytes = sum(file["size"] for name, file in files.items() if name not in protected_names)
    for stream in store.streams.list_all():
        file = files.pop(get_upload_file_name(stream.id), None)
        if stream.kind != "upload" or stream.state not in FINISHED_STATES:
            continue
        age_days = (now_s - stream.created_at.timestamp()) / DAY_S
        is_over_limit = age_days > limits.upload_days or total_bytes > limits.upload_gb * GB
        # The incidents are read again, because one may have become protected during the sweep.
        if file and is_over_limit and not any(store.incidents.find_protected(stream.id)):
            store.media.delete_path(get_upload_file_name(stream.id))
            store.media.delete_path(f"observations/{stream.id}")
            total_bytes -= file["size"]
        query = IncidentQuery(streams=[stream.id])
        if age_days > limits.incident_days and not any(store.incidents.find_records(query, batch_size=1)):
            store.remove_stream(stream.id)
    _delete_files_before(store, files, now_s - MIN_ORPHAN_AGE_S)


def _trim_history(store: Store, root: str, cutoff_s: float, max_bytes: float, min_freed_bytes: int = 0) -> None:
    """Delete every camera's files under `root` up to one common cutoff. Only one listing is in memory at a time."""
    upload_ids = {stream.id for stream in store.streams.list_all() if stream.kind == "upload"}
    stream_ids = [name for name in store.media.list_names(root) if name not in upload_ids]
    bytes_by_minute: Counter[int] = Counter()
    for stream_id in stream_ids:
        for file in _list_expirable_history(store, root, stream_id).values():
            bytes_by_minute[int(_get_mtime_s(file) // 60)] += file["size"]
    total_bytes, max_bytes = 0, min(max_bytes, bytes_by_minute.total() - min_freed_bytes)
    for minute in sorted(bytes_by_minute, reverse=True):
        if (total_bytes := total_bytes + bytes_by_minute[minute]) > max_bytes:
            cutoff_s = max(cutoff_s, (minute + 1) * 60)
            break
    if bytes_by_minute and min(bytes_by_minute) * 60 < cutoff_s:
        for stream_id in stream_ids:
            _delete_files_before(store, _list_expirable_history(store, root, stream_id), cutoff_s)


def _list_expirable_history(store: Store, root: str, stream_id: str) -> dict[str, dict[str, Any]]:
    """List a camera's files under `root`, except the scores of protected incidents. Those have their own embeddings."""
    files = store.media.list_entries(f"{root}/{stream_id}")
    names = sorted(files)
    for record in store.incidents.find_protected(stream_id) if root == "scores" else ():
        to_s = (record.end_s or record.peak_s) + PROTECTED_SCORE_MARGIN_S
        for name in select_score_files(names, record.start_s - PROTECTED_SCORE_MARGIN_S, to_s):
            files.pop(name, None)
    return files


def _delete_orphans(store: Store, cutoff_s: float) -> None:
    profile_ids = (store.profiles.get_active_id(), *store.refinements.get_profile_ids())
    in_use = {get_profile_file_name(profile_id) for profile_id in profile_ids if profile_id}
    unused = {name: file for name, file in store.media.list_entries(PROFILES_DIRECTORY).items() if name not in in_use}
    _delete_files_before(store, unused | store.media.list_entries(EXAMPLES_DIRECTORY), cutoff_s)
    for path in (store.media.directory / TEMPORARY_DIRECTORY).glob("*"):
        with suppress(FileNotFoundError):
            if path.stat().st_mtime < cutoff_s:
                path.unlink()


def _delete_files_before(store: Store, files: dict[str, dict[str, Any]], cutoff_s: float) -> None:
    for name, file in files.items():
        if _get_mtime_s(file) < cutoff_s:
            store.media.delete_path(name)


def _get_mtime_s(file: dict[str, Any]) -> float:
    # fsspec's local and S3 listings use different keys.
    return file["mtime"] if "mtime" in file else file["LastModified"].timestamp()
