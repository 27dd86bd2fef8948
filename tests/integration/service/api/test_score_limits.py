import pytest

from schemas.incidents import Score
from schemas.storage.worker_registry import WorkerStatus
from schemas.streams import StreamConfig

MAX_REPLY_BYTES = 9 * 2**20


def create_scores(times, label_length=30):
    classes = {str(index).ljust(label_length, "x"): 0.125 for index in range(200)}
    return [Score(t=t, score=0.125, classes=classes) for t in times]


def fetch_pages(api, camera, **query):
    pages = [api.get(f"/streams/{camera}/scores", params=query).json()]
    while pages[0]["truncated"]:
        pages.insert(0, api.get(f"/streams/{camera}/scores", params=query | {"to_s": pages[0]["next_to_s"]}).json())
    return pages


def test_the_files_read_and_the_reply_size_do_not_grow_with_history(api, store, camera, monkeypatch):
    for start_s in range(0, 3000, 300):
        store.history.write_scores(camera, create_scores(start_s + index / 2 for index in range(600)))
    read_names, read_file = [], store.media.get
    monkeypatch.setattr(store.media, "get", lambda name: read_names.append(name) or read_file(name))
    response = api.get(f"/streams/{camera}/scores")
    assert len(response.content) < MAX_REPLY_BYTES and len(read_names) <= 3
    assert response.json()["truncated"] and response.json()["scores"][-1]["t"] == 2999.5


def test_long_labels_count_towards_the_reply_size(api, store, camera):
    store.history.write_scores(camera, create_scores(range(200), label_length=500))
    assert len(api.get(f"/streams/{camera}/scores").content) < MAX_REPLY_BYTES
    assert [score["t"] for page in fetch_pages(api, camera) for score in page["scores"]] == list(range(200))


@pytest.mark.parametrize("limit", [1, 2, 3, 6])
def test_pages_contain_each_score_and_each_gap_once(api, store, camera, limit):
    for times in ([0, 1, 30], [2, 31], [400]):  # The files of two owners can overlap.
        store.history.write_scores(camera, create_scores(times))
    pages = fetch_pages(api, camera, limit=limit)
    assert [score["t"] for page in pages for score in page["scores"]] == [0, 1, 2, 30, 31, 400]
    assert [gap for page in pages for gap in page["gaps"]] == [[2, 30], [31, 400]]
    assert pages[0]["next_to_s"] is None


def test_the_wall_shortens_its_span_for_many_classes(api, store):
    stream_ids = [store.streams.add(StreamConfig(kind="camera", name="Camera")).id for _ in range(12)]
    store.workers.send_heartbeat(WorkerStatus(id="worker", role="watch"))
    leases = store.leases.claim_streams("worker", stream_ids)
    scores = create_scores(index / 2 for index in range(121))
    store.history.append_scores([(lease, score) for lease in leases for score in scores])
    response = api.get("/wall")
    assert len(response.content) < MAX_REPLY_BYTES and response.json()["last_s"] < 60
    assert [tile["scores"][-1]["t"] for tile in response.json()["streams"]] == [60] * 12
    single = api.get("/wall", params={"stream": stream_ids[0]}).json()
    assert (single["last_s"], len(single["streams"][0]["scores"])) == (60, 121)
