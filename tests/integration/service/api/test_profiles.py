import threading

import numpy as np
import pytest

from schemas.definitions import Definitions, Lists
from schemas.errors import InputError
from schemas.graphs import Graph
from schemas.profiles import Manifest, Profile
from schemas.storage import keys
from schemas.task_runner import run_next_task
from schemas.tasks import ClassGraphs, ProseRequest, RefineResult
from tests.support.gateway import run_scripted_worker
from tests.support.waiting import wait_until

LABEL = "Fire / smoke"
GRAPH = {"label": LABEL, "layers": [["flames"], [LABEL]], "edges": [{"source": "flames", "target": LABEL}]}
PROFILE = Profile(
    Manifest(
        encoder="colours", definitions=Definitions.from_subjects(Lists(abnormal=[LABEL])), graphs=[Graph(**GRAPH)]
    ),
    {"memory/vectors": np.eye(3, dtype=np.float32)},
)


def test_a_graph_is_edited_and_reverted(api, store):
    api.put("/definitions", json={"abnormal": [LABEL]})
    with run_scripted_worker(
        store, lambda _: ClassGraphs(graphs=store.graphs.list_all() or [Graph(**GRAPH, source="library")])
    ):
        graph = api.get("/graphs/fire %2F SMOKE").json()
        graph["edges"][0]["score"] = 0.5
        assert api.put(f"/graphs/{LABEL}", json=graph).json() == graph | {"source": "edited"}
        store.graphs.put_if_absent(Graph(**GRAPH, source="generated"))
        assert api.get("/graphs").json()["graphs"] == [graph | {"source": "edited"}]
        assert api.delete(f"/graphs/{LABEL}").status_code == 204
        assert api.get(f"/graphs/{LABEL}").json()["source"] == "library"
        assert api.get("/graphs/flood").status_code == 404


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"label": "flood"}, "flood"),
        ({"layers": [["flames", "flames"], [LABEL]]}, "twice"),
        ({"layers": [["flames"], []]}, "at least 1"),
        ({"edges": [{"source": "sparks", "target": LABEL}]}, "sparks"),
        ({"edges": [{"source": "flames", "target": LABEL, "score": 0}]}, "no path"),
    ],
)
def test_a_graph_that_cannot_be_scored_is_rejected(api, store, change, cause):
    api.put("/definitions", json={"abnormal": [LABEL]})
    response = api.put(f"/graphs/{LABEL}", json=GRAPH | change)
    assert response.status_code == 422 and cause in response.text and not store.graphs.list_all()


def test_a_profile_round_trips_unchanged(api, store):
    assert Profile.from_bytes(api.get("/profile").content).manifest.definitions.abnormal[0] == "fall"
    with run_scripted_worker(store, lambda request: store.profiles.load_profile(request.profile_id).manifest):
        assert "not a Watchword profile" in api.put("/profile", content=b"nonsense").json()["detail"]
        assert not store.media.list_names("profiles")
        assert api.put("/profile", content=PROFILE.to_bytes()).status_code == 200
    assert api.get("/profile").content == PROFILE.to_bytes()
    assert api.get("/definitions").json()["abnormal"] == [LABEL]
    assert api.delete("/profile").status_code == 204 and store.profiles.load_active() is None


def wait_for_refinement(api, path):
    return wait_until(lambda: (body := api.get(path).json())["state"] not in ("queued", "running") and body)


def test_refinements_roll_back_newest_first(api, store):
    proceed = threading.Event()

    def refine_graphs(_):
        proceed.wait(60)
        before, after = store.profiles.get_active_id(), store.profiles.save_profile(PROFILE)
        store.profiles.activate_profile(after, expected_id=before)
        return RefineResult(accepted=True, profile_id=after, previous_profile_id=before)

    with run_scripted_worker(store, refine_graphs):
        first = f"/refinements/{api.post('/refinements').json()['id']}"
        assert api.post("/refinements").status_code == 409
        proceed.set()
        assert wait_for_refinement(api, first)["in_force"]
        second = f"/refinements/{api.post('/refinements').json()['id']}"
        assert wait_for_refinement(api, second)["state"] == "accepted"
    assert [api.delete(path).status_code for path in (first, second, second, first)] == [409, 204, 204, 204]
    assert [item["state"] for item in api.get("/refinements").json()["refinements"]] == ["rolled_back"] * 2
    assert store.profiles.get_active_id() is None


def test_insufficient_feedback_is_reported_with_the_workers_message(api, store):
    def refine_graphs(_):
        raise InputError("mark 3 more incidents")

    with run_scripted_worker(store, refine_graphs):
        refinement = wait_for_refinement(api, f"/refinements/{api.post('/refinements').json()['id']}")
    assert (refinement["state"], refinement["error"]) == ("failed", "mark 3 more incidents")


@pytest.mark.parametrize(("crash_count", "state"), [(1, "done"), (3, "failed")])
def test_an_abandoned_task_is_reclaimed_until_it_has_crashed_three_workers(store, monkeypatch, crash_count, state):
    monkeypatch.setattr("schemas.storage.task_queue.ABANDONED_AFTER_S", 0.0005)
    task = store.tasks.submit_request(ProseRequest(text="x"))

    def simulate_crash(request, progress):
        raise SystemExit

    for _ in range(crash_count):
        with pytest.raises(SystemExit):
            run_next_task(store.tasks, "review", simulate_crash)
    assert run_next_task(store.tasks, "review", lambda request, progress: Lists(normal=["x"]))
    assert store.tasks.get(task.id).state == state and store.redis.xlen(keys.build_task_queue_key("review")) == 0
