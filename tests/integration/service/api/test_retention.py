import os
import time

import pytest

from schemas.events import Feedback
from schemas.incidents import Score
from schemas.profiles import Manifest, Profile
from schemas.settings import RetentionSettings
from schemas.storage import keys
from schemas.storage.streams import get_upload_file_name
from schemas.streams import StreamConfig, StreamStatus
from service.retention import DAY_S, GB, run_retention, sweep_storage
from tests.support.gateway import create_incident
from tests.support.waiting import wait_until


@pytest.fixture
def limits(store, monkeypatch):
    monkeypatch.setattr(store, "retention", RetentionSettings())
    monkeypatch.setattr(store.media, "reserve_bytes", 0)
    return store.retention


def list_evidence(store):
    return {
        name: [kind for kind in ("snapshot", "clip", "observations") if store.incidents.read_evidence(name, kind)]
        for name in ("kept", "judged", "old", "new")
        if store.incidents.get(name)
    }


@pytest.fixture
def incidents(store):
    for name in ("kept", "judged", "old", "new"):
        store.incidents.save_update("closed", create_incident(name, end_s=5), bytes(100))
        store.incidents.attach_evidence(name, "clip", bytes(1000))
        store.incidents.attach_evidence(name, "observations", bytes(10))
    store.incidents.set_annotations("kept", keep=True, acknowledged=True)
    store.incidents.set_annotations("old", acknowledged=True)
    store.incidents.set_annotations("judged", feedback=Feedback(correct=False))


ALL_EVIDENCE = ["snapshot", "clip", "observations"]


def test_the_age_limit_exempts_kept_incidents_and_feedback_data(store, limits, incidents):
    sweep_storage(store, time.time() + 29 * DAY_S)
    assert list(list_evidence(store).values()) == [ALL_EVIDENCE] * 4
    sweep_storage(store, time.time() + 31 * DAY_S)
    assert list_evidence(store) == {"kept": ALL_EVIDENCE, "judged": ["observations"], "old": [], "new": []}
    sweep_storage(store, time.time() + 91 * DAY_S)
    assert list_evidence(store) == {"kept": ALL_EVIDENCE, "judged": ["observations"]}
    disk_bytes = sum(path.stat().st_size for path in store.media.directory.rglob("*") if path.is_file())
    assert store.incidents.get_evidence_bytes() == disk_bytes == 1120


def test_the_size_limit_deletes_the_oldest_first(store, limits, incidents):
    limits.evidence_gb = 1400 / GB
    sweep_storage(store, time.time())
    assert list_evidence(store) == {"kept": ALL_EVIDENCE, "judged": ["observations"], "old": [], "new": ALL_EVIDENCE}


def test_an_expired_incident_leaves_no_key_behind(store, limits):
    store.incidents.save_update("closed", create_incident(end_s=5), b"jpeg")
    store.incidents.set_annotations("one", acknowledged=True)
    sweep_storage(store, time.time() + 91 * DAY_S)
    counters = {keys.EVENTS, keys.INCIDENT_COUNT, keys.EVIDENCE_BYTES, keys.VOCABULARY}
    assert {key.decode() for key in store.redis.scan_iter()} == counters


def test_only_analysed_uploads_expire(store, limits):
    for name, state in {"waiting": "queued", "done": "done", "kept": "done"}.items():
        store.media.put(get_upload_file_name(name), b"video")
        store.media.put(f"scores/{name}/0", b"scores")
        stream = store.streams.add(StreamConfig(id=name, kind="upload", name=name))
        store.streams.set_status(stream, StreamStatus(state=state), None)
    store.media.put(get_upload_file_name("orphan"), b"video")
    store.incidents.save_update("closed", create_incident(stream_id="kept", end_s=5))
    store.incidents.set_annotations("one", keep=True)
    sweep_storage(store, time.time())
    assert len(store.media.list_names("uploads")) == 4
    sweep_storage(store, time.time() + 40 * DAY_S)
    assert sorted(store.media.list_names("uploads")) == ["kept", "waiting"] and store.media.has_file("scores/done/0")
    sweep_storage(store, time.time() + 91 * DAY_S)
    assert [stream.id for stream in store.streams.list_all()] == ["waiting", "kept"]


PROTECTING_ANNOTATIONS = {
    "keep": {"keep": True},
    "correct": {"feedback": Feedback(correct=True)},
    "relabelled": {"feedback": Feedback(correct=False, label="fighting")},
}


def add_analysed_upload(store, name, size_bytes):
    store.media.put(get_upload_file_name(name), bytes(size_bytes))
    stream = store.streams.add(StreamConfig(id=name, kind="upload", name=name))
    store.streams.set_status(stream, StreamStatus(state="done"), None)


@pytest.mark.parametrize("annotations", PROTECTING_ANNOTATIONS.values(), ids=PROTECTING_ANNOTATIONS)
@pytest.mark.parametrize(("age_days", "max_gb"), [(1000, 1), (0, 1 / GB)], ids=["age", "size"])
def test_no_limit_deletes_the_files_of_a_protected_incident(store, limits, annotations, age_days, max_gb):
    limits.upload_gb = limits.evidence_gb = max_gb
    for name in ("kept", "judged"):
        add_analysed_upload(store, name, 100)
        store.incidents.save_update("closed", create_incident(name, stream_id=name, end_s=5), bytes(100))
        store.incidents.attach_evidence(name, "clip", bytes(1000))
    store.incidents.set_annotations("kept", **annotations)
    store.incidents.set_annotations("judged", feedback=Feedback(correct=False))
    sweep_storage(store, time.time() + age_days * DAY_S)
    assert store.media.list_names("uploads") == ["kept"]
    assert list_evidence(store) == {"kept": ["snapshot", "clip"], "judged": []}
    store.incidents.expire_incident("kept", delete_record=True)  # The annotation may arrive during a sweep.
    assert list_evidence(store)["kept"] == ["snapshot", "clip"]
    store.incidents.set_annotations("kept", keep=False, feedback=Feedback(correct=False))
    sweep_storage(store, time.time() + age_days * DAY_S)
    assert (store.media.list_names("uploads"), list_evidence(store)["kept"]) == ([], [])


def test_protected_files_do_not_count_towards_the_size_limits(store, limits):
    limits.upload_gb = limits.evidence_gb = 500 / GB
    for name, size_bytes in {"old": 100, "kept": 1000, "new": 100}.items():
        add_analysed_upload(store, name, size_bytes)
        store.incidents.save_update("closed", create_incident(name, stream_id=name, end_s=5), bytes(size_bytes))
    store.incidents.set_annotations("kept", keep=True, feedback=Feedback(correct=True))
    sweep_storage(store, time.time())
    assert sorted(store.media.list_names("uploads")) == ["kept", "new", "old"]
    assert list(list_evidence(store).values()) == [["snapshot"]] * 3


@pytest.mark.parametrize(("age_days", "max_gb"), [(1000, 1), (0, 1 / GB)], ids=["age", "size"])
def test_the_scores_around_a_protected_incident_are_not_deleted(store, limits, age_days, max_gb):
    limits.score_gb = max_gb
    for camera in ("door", "yard"):
        for t in (0, 300, 600, 900):
            store.history.write_scores(camera, [Score(t=t, score=0, classes={})])
    store.incidents.save_update("closed", create_incident(start_s=580, end_s=590))
    store.incidents.set_annotations("one", keep=True)
    sweep_storage(store, time.time() + age_days * DAY_S)
    assert [[score.t for score in store.history.read_scores(name)] for name in ("door", "yard")] == [[300, 600], []]


def test_cameras_share_the_size_limit_on_history(store, limits):
    for camera in "ab":
        for hours in (1, 2, 3, 30):
            store.media.put(name := f"observations/{camera}/{hours}", bytes(100))
            os.utime(store.media.get_path(name), (mtime_s := time.time() // 60 * 60 - hours * 3600, mtime_s))
    sweep_storage(store, time.time())
    assert sorted(store.media.list_names("observations/a")) == ["1", "2", "3"]
    limits.embedding_gb = 450 / GB
    sweep_storage(store, time.time())
    assert [sorted(store.media.list_names(f"observations/{camera}")) for camera in "ab"] == [["1", "2"]] * 2


def test_orphaned_files_are_deleted_but_not_the_active_profile(store, limits):
    active_id, _ = (store.profiles.save_profile(Profile(Manifest(encoder="colours"))) for _ in range(2))
    store.profiles.activate_profile(active_id, expected_id=None)
    (store.media.directory / "partial" / "killed").write_bytes(b"half")
    sweep_storage(store, time.time() + DAY_S)
    assert [path.stem for path in store.media.directory.rglob("*") if path.is_file()] == [active_id]


def test_one_gateway_sweeps_in_each_interval(store, monkeypatch):
    sweep_times, probes = [], []
    monkeypatch.setattr("service.retention.POLL_INTERVAL_S", 0.01)
    monkeypatch.setattr("service.retention.sweep_storage", lambda _, now_s: sweep_times.append(now_s))
    monkeypatch.setattr(store.media, "list_names", probes.append)
    with run_retention(store), run_retention(store):
        wait_until(lambda: sweep_times and len(probes) >= 10)
        assert len(sweep_times) == 1
        store.redis.delete(keys.RETENTION_LOCK)
        wait_until(lambda: len(sweep_times) == 2)
