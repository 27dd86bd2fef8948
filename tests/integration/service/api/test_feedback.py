"""The effects of feedback in the gateway and in storage, with the tasks of workers run in process."""

import pytest

from schemas.incidents import IncidentReview
from schemas.profiles import Profile
from schemas.streams import StreamConfig
from schemas.task_runner import run_next_task
from tests.support.gateway import create_incident
from tests.support.streams import ENCODER, create_scene
from workers.detection.observations import Observation
from workers.pipeline.observation_format import serialize_observations
from workers.runtime.review.feedback_training import refine_from_feedback
from workers.runtime.review.fit_loader import create_review_fit_loader
from workers.runtime.stored_marks import load_marks
from workers.runtime.watch.task_handlers import WatchTaskHandler
from workers.types import Motion


@pytest.fixture
def submit_feedback(api, store):
    def submit_feedback(incident_id, stream_id, has_observations=True, **feedback):
        incident = create_incident(incident_id, stream_id=stream_id)
        store.incidents.save_update("opened", incident)
        if has_observations:
            observation = Observation(incident.peak_s, create_scene("red")[2], Motion())
            store.history.write_observations(stream_id, 0, serialize_observations([observation], ENCODER.name))
        api.post(f"/incidents/{incident_id}/feedback", json={"correct": False, **feedback}).raise_for_status()

    return submit_feedback


def run_tasks(store):
    while run_next_task(store.tasks, "watch", WatchTaskHandler(store, ENCODER), 0.001):
        pass


def list_marks(api, stream_id):
    return [(mark["incident_id"], mark["state"]) for mark in api.get(f"/streams/{stream_id}/marks").json()["marks"]]


def test_mark_becomes_active_and_outlives_the_history(api, store, camera, submit_feedback):
    submit_feedback("one", camera)
    assert list_marks(api, camera) == [("one", "pending")]
    run_tasks(store)
    store.history.delete_stream_data(camera)
    store.incidents.expire_incident("one", delete_record=True)
    assert list_marks(api, camera) == [("one", "active")]
    assert [mark.true_label for mark in load_marks(store, ENCODER.name, camera)] == [None]


def test_mark_is_deleted_alone_or_with_its_feedback(api, store, camera, submit_feedback):
    submit_feedback("one", camera)
    submit_feedback("two", camera, correct=True)
    run_tasks(store)
    statuses = [api.delete(f"/streams/{camera}/marks/one").status_code for _ in range(2)]
    assert (statuses, api.get("/incidents/one").json()["feedback"]["correct"]) == ([204, 404], False)
    assert api.delete("/incidents/two/feedback").json()["feedback"] is None
    assert (list_marks(api, camera), load_marks(store, ENCODER.name, camera)) == ([], ())
    assert [record.id for record in store.incidents.list_with_feedback()] == ["one"]


def test_late_task_does_not_restore_a_deleted_mark(api, store, camera, submit_feedback):
    submit_feedback("one", camera)
    api.delete("/incidents/one/feedback").raise_for_status()
    run_tasks(store)
    assert (list_marks(api, camera), load_marks(store, ENCODER.name, camera)) == ([], ())


def test_mark_without_embeddings_is_inactive_with_a_reason(api, store, camera, submit_feedback, monkeypatch):
    monkeypatch.setattr("workers.runtime.stored_marks.WRITE_TIMEOUT_S", 0)
    submit_feedback("one", camera, has_observations=False)
    run_tasks(store)
    [mark] = api.get(f"/streams/{camera}/marks").json()["marks"]
    assert (mark["state"], "expired" in mark["reason"]) == ("inactive", True)
    assert load_marks(store, ENCODER.name, camera) == ()


def test_uploads_share_marks_and_a_stream_deletes_only_its_own(api, store, camera, submit_feedback):
    first, second = (store.streams.add(StreamConfig(kind="upload", name=name)).id for name in ("a", "b"))
    for incident_id, stream_id in {"one": first, "two": second, "three": camera}.items():
        submit_feedback(incident_id, stream_id)
    assert [incident_id for incident_id, _ in list_marks(api, second)] == ["two", "one"]
    api.delete(f"/streams/{first}").raise_for_status()
    assert (list_marks(api, second), list_marks(api, camera)) == ([("two", "pending")], [("three", "pending")])
    api.delete(f"/streams/{camera}").raise_for_status()
    assert store.redis.keys(f"*marks*{camera}") == []


def test_oldest_mark_is_deleted_at_the_limit(api, camera, submit_feedback, monkeypatch):
    monkeypatch.setattr("schemas.storage.marks.MAX_MARKS", 2)
    for incident_id in ("one", "two", "three"):
        submit_feedback(incident_id, camera)
    assert [incident_id for incident_id, _ in list_marks(api, camera)] == ["three", "two"]


def test_refinement_fits_review_from_feedback_even_without_embeddings(api, store):
    for index in range(8):
        review = IncidentReview(model="vlm", evidence=0, default_evidence=3 if index % 2 else 1)
        store.incidents.save_update("closed", create_incident(str(index), end_s=4, review=review))
        api.post(f"/incidents/{index}/feedback", json={"correct": bool(index % 2)}).raise_for_status()
    get_fits = create_review_fit_loader(store)
    assert get_fits() == []
    assert refine_from_feedback(store, ENCODER, lambda *_: None).accepted
    [fit] = get_fits()
    assert (fit.model, fit.example_count, fit.offset < -0.5) == ("vlm", 8, True)
    assert Profile.from_bytes(api.get("/profile").content).manifest.review_fits == [fit]
