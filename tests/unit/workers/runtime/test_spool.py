"""Spooling and replay, on a real Redis. The writer has no threads, so its writes stay unsent."""

import errno
import os
import zlib
from unittest.mock import Mock

import pytest
from redis import RedisError

from schemas.incidents import Score
from schemas.storage import spool
from schemas.streams import StreamConfig
from tests.support.gateway import create_incident
from tests.unit.workers.runtime.support import LEASE
from tests.unit.workers.runtime.test_storage_writer import CAMERA, UPLOAD, process_queues
from workers.detection.results import IncidentUpdate
from workers.runtime.watch import writes
from workers.runtime.watch.replay import TAKEOVER_DELAY_S, Replayer
from workers.runtime.watch.spooler import Spooler
from workers.runtime.watch.storage_writer import StorageWriter
from workers.runtime.watch.write_executor import WriteExecutor

SCORES = tuple(Score(t=t, score=0.5, classes={"fall": 0.5}) for t in (1, 1.5))
FORMAT_1_BODY = b"""{
  "incidents": [{"snapshot": "anBlZw==", "incident": {
    "id": "one", "stream_id": "door", "label": "fall", "start_s": 1, "end_s": 9, "alert_s": 2, "peak_s": 3,
    "score": 0.8, "status": "confirmed", "explanation": "a fall", "paths": [], "source": "watch",
    "definitions_version": 1, "started_at": null, "ended_at": null}}],
  "clips": {"one": "bXA0"},
  "score_files": [{"stream_id": "door", "scores": [{"t": 1, "score": 0.5, "classes": {"fall": 0.5}, "at": null}]}]
}"""


class Worker:
    def __init__(self, store, inbox, heartbeat, clock):
        self.writer = StorageWriter(WriteExecutor(store, "encoder", Mock()), inbox, heartbeat, clock)
        self.spooler = Spooler(store.settings.data_dir, self.writer.list_unsent_writes, heartbeat)
        self.replayer = Replayer(store, self.writer, heartbeat)
        self.replayer.replay_spool_files()
        self.spooler.save_checkpoint()

    def submit_update(self, kind, incident_id="one", snapshot=None, target=CAMERA, **fields):
        update = IncidentUpdate(kind, create_incident(incident_id, **fields), snapshot)
        self.writer.submit_write(writes.SaveIncident(target, update))

    def kill(self):
        self.spooler._file.close()


@pytest.fixture
def start_worker(store, inbox, heartbeat, clock):
    store.streams.add(StreamConfig(id=LEASE.stream_id, kind="camera", name="Door"))
    workers = []
    yield lambda: workers.append(Worker(store, inbox, heartbeat, clock)) or workers[-1]
    for worker in workers:
        worker.kill()


def list_events(store):
    return [
        (event.type.removeprefix("incident."), event.incident.id) for event in store.events.read() if event.incident
    ]


def list_spool_paths(store):
    return sorted((store.settings.data_dir / "spool").iterdir())


def write_spool_file(store, version, body):
    (directory := store.settings.data_dir / "spool").mkdir(parents=True)
    (path := directory / "0.spool").write_bytes(b"WWSPOOL\n" + version.to_bytes(4) + len(body).to_bytes(8) + body)
    return path


def limit_file_size(monkeypatch, max_bytes):
    """Simulate a full disk, on which a spool file can be overwritten but cannot grow beyond `max_bytes`."""
    write_synced = spool.SpoolFile._write_synced

    def write_within_limit(file, offset, data):
        if offset + len(data) > max_bytes:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        write_synced(file, offset, data)

    monkeypatch.setattr(spool, "MAX_RESERVED_BYTES", max_bytes)
    monkeypatch.setattr(spool.SpoolFile, "_write_synced", write_within_limit)


def test_unsent_writes_are_stored_at_the_next_start_without_a_lease(start_worker, store):
    worker = start_worker()
    worker.submit_update("opened", snapshot=b"jpeg")
    worker.submit_update("closed", end_s=9, status="confirmed")
    worker.submit_update("opened", "from an upload", target=UPLOAD)
    worker.writer.submit_write(writes.AttachClip(CAMERA, "one", b"mp4"))
    worker.writer.submit_write(writes.WriteScores(CAMERA, SCORES))
    assert worker.spooler.save_and_close()

    process_queues(start_worker().writer)
    record = store.incidents.get("one")
    assert (record.end_s, record.status, record.stream_name, store.incidents.get_count()) == (9, "confirmed", "Door", 1)
    assert store.incidents.read_evidence("one", "clip") == b"mp4"
    assert store.history.read_scores("door") == list(SCORES)
    [path] = list_spool_paths(store)
    assert path.read_bytes() == bytes(spool.MAX_RESERVED_BYTES)
    assert path.stat().st_mode & 0o077 == 0


def test_scores_recovered_from_redis_do_not_truncate_the_previous_owners_file(start_worker, store):
    store.history.write_scores("door", list(SCORES))
    writer = start_worker().writer
    writer.submit_write(writes.MergeScores(CAMERA, SCORES[:1]))
    process_queues(writer)
    assert store.history.read_scores("door") == list(SCORES)


def test_interrupted_replay_emits_each_event_once(start_worker, store, monkeypatch):
    worker = start_worker()
    for incident_id, start_s in (("one", 1), ("two", 20)):
        worker.submit_update("opened", incident_id, start_s=start_s)
        worker.submit_update("updated", incident_id, start_s=start_s, score=0.9)
        worker.submit_update("closed", incident_id, start_s=start_s, end_s=start_s + 5)
    worker.spooler.save_and_close()
    with monkeypatch.context() as patch, pytest.raises(RedisError):
        patch.setattr(spool.SpoolFile, "clear_contents", Mock(side_effect=RedisError))
        start_worker()
    start_worker()
    assert list_events(store) == [("opened", "one"), ("closed", "one"), ("opened", "two"), ("closed", "two")]


def test_replay_corrects_the_end_that_a_new_owner_estimated(start_worker, store):
    store.incidents.save_update("opened", create_incident())
    worker = start_worker()
    worker.submit_update("closed", end_s=9)
    worker.spooler.save_and_close()
    store.incidents.close_open("door")
    start_worker()
    assert store.incidents.get("one").end_s == 9
    assert list_events(store) == [("opened", "one"), ("closed", "one"), ("updated", "one")]


def test_workers_on_one_data_directory_replay_only_the_files_of_exited_workers(start_worker, store):
    workers = [start_worker() for _ in range(3)]
    for index, worker in enumerate(workers):
        worker.submit_update("opened", str(index), label=f"label {index}")
        worker.spooler.save_checkpoint()
    workers[0].spooler.save_and_close()
    workers[1].kill()
    workers[2].replayer.run_step()
    assert list_events(store) == [("opened", "0"), ("closed", "0"), ("opened", "1"), ("closed", "1")]
    start_worker()
    assert len(list_spool_paths(store)) == 3


def test_stale_checkpoint_does_not_undo_a_verdict(start_worker, store):
    worker = start_worker()
    worker.submit_update("closed", end_s=9)
    worker.spooler.save_checkpoint()
    store.incidents.save_update("closed", create_incident(end_s=9, status="confirmed"))
    worker.kill()
    start_worker()
    assert store.incidents.get("one").status == "confirmed"


def test_takeover_loses_no_incident_and_doubles_none(start_worker, store, clock):
    worker = start_worker()
    worker.submit_update("closed", "before the takeover", end_s=5)
    worker.submit_update("opened", "seen by both", start_s=20, alert_s=21, peak_s=21)
    process_queues(worker.writer)
    worker.replayer.run_step()
    assert list_events(store) == []
    store.incidents.save_update("opened", create_incident("new owner", start_s=22))
    clock.now += TAKEOVER_DELAY_S
    worker.replayer.run_step()
    process_queues(worker.writer)
    assert [incident_id for kind, incident_id in list_events(store) if kind == "opened"] == [
        "new owner",
        "before the takeover",
    ]
    assert worker.writer.list_unsent_writes() == []


def test_evidence_is_omitted_if_only_the_incidents_fit(start_worker, store, monkeypatch):
    limit_file_size(monkeypatch, 2000)
    worker = start_worker()
    worker.submit_update("closed", snapshot=os.urandom(5000), end_s=9)
    assert worker.spooler.save_and_close()
    start_worker()
    assert (store.incidents.get("one").end_s, store.incidents.get("one").has_snapshot) == (9, False)


def test_each_incident_is_logged_if_spooling_fails(start_worker, monkeypatch, caplog, heartbeat):
    limit_file_size(monkeypatch, 0)
    worker = start_worker()
    for incident_id in ("one", "two"):
        worker.submit_update("opened", incident_id)
    worker.spooler.save_checkpoint()
    assert "No space left" in heartbeat.get_status().problems[0]
    assert not worker.spooler.save_and_close()
    assert all(create_incident(incident_id).model_dump_json() in caplog.text for incident_id in ("one", "two"))


def test_format_1_is_read_whole(start_worker, store):
    write_spool_file(store, 1, zlib.compress(FORMAT_1_BODY))
    process_queues(start_worker().writer)
    assert store.incidents.get("one").status == "confirmed"
    assert store.incidents.read_evidence("one", "clip") == b"mp4"
    assert store.history.read_scores("door") == [SCORES[0]]


@pytest.mark.parametrize(("version", "expected_text"), [(2, "format 2"), (1, "corrupt")])
def test_unreadable_file_is_kept_and_reported(start_worker, store, heartbeat, version, expected_text):
    path = write_spool_file(store, version, b"not zlib")
    original_bytes = path.read_bytes()
    worker = start_worker()
    worker.submit_update("opened")
    assert worker.spooler.save_and_close()
    assert path.read_bytes() == original_bytes
    assert expected_text in heartbeat.get_status().problems[0]
