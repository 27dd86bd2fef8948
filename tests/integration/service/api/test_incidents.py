import csv
import io
import random
import threading

import pytest

from schemas.storage import keys
from schemas.storage.incident_index import BLOCK_SIZE
from tests.support.gateway import create_incident
from tests.support.waiting import wait_until


def list_incident_ids(api, **query):
    incident_ids, cursor = [], {}
    while cursor is not None:
        page = api.get("/incidents", params=query | cursor).json()
        incident_ids += [record["id"] for record in page["incidents"]]
        cursor = page["next"] and {"cursor": page["next"]}
    return incident_ids


def test_a_video_analysed_twice_reports_its_incident_once(store):
    changes = [
        ("opened", create_incident(), b"first"),
        ("updated", create_incident(score=0.9, status="confirmed"), b"peak"),
        ("closed", create_incident(score=0.9, status="confirmed", end_s=5), None),
    ]
    assert [store.incidents.save_update(*change) for change in changes * 2] == [True] * 3 + [False] * 3
    assert [event.type for event in store.events.read()] == ["incident.opened", "incident.updated", "incident.closed"]
    assert [path.read_bytes() for path in store.media.directory.rglob("*.jpg")] == [b"peak"]
    assert store.incidents.get_evidence_bytes() == 4


def test_a_slow_media_store_does_not_delay_the_alert(store, monkeypatch):
    proceed, put = threading.Event(), store.media.put
    monkeypatch.setattr("schemas.storage.incidents.SNAPSHOT_WAIT_S", 0.01)
    monkeypatch.setattr(store.media, "put", lambda *args, **kwargs: proceed.wait(60) and put(*args, **kwargs))
    store.incidents.save_update("opened", create_incident(), b"jpeg")
    assert [event.incident.has_snapshot for event in store.events.read()] == [False]
    proceed.set()
    assert wait_until(lambda: store.events.read()[1:])[0].incident.has_snapshot
    assert store.incidents.read_evidence("one", "snapshot") == b"jpeg"


def test_a_worker_never_overwrites_operator_annotations(api, store):
    store.incidents.save_update("opened", create_incident())
    api.patch("/incidents/one", json={"acknowledged": True, "keep": True})
    api.post("/incidents/one/feedback", json={"correct": False, "label": "FIGHTING"})
    store.incidents.save_update("closed", create_incident(end_s=5))
    record = api.patch("/incidents/one", json={"keep": False}).json()
    assert (record["acknowledged"], record["keep"], record["end_s"]) == (True, False, 5)
    assert [record.true_label for record in store.incidents.list_with_feedback()] == ["fighting"]
    api.post("/incidents/one/feedback", json={"correct": False, "label": "fall"})
    assert [record.true_label for record in store.incidents.list_with_feedback()] == [None]
    assert api.patch("/incidents/none", json={"keep": True}).status_code == 404


def test_filters_and_pages_equal_a_linear_scan(api, store):
    rng, records = random.Random(0), []
    for number in range(120):
        if number % 40 == 20:  # Across the index's blocks, and over empty ones.
            store.redis.incrby(keys.INCIDENT_COUNT, 2 * BLOCK_SIZE - 45)
        fields = {"stream_id": rng.choice("abc"), "label": rng.choice(["Fall", "fire"]), "score": rng.random()}
        store.incidents.save_update("opened", create_incident(str(number), **fields))
        fields |= {
            "status": rng.choice(["confirmed", "dismissed"]),
            "score": rng.random(),
            "end_s": rng.choice([None, 5]),
        }
        store.incidents.save_update("updated", create_incident(str(number), **fields))
        records.insert(0, store.incidents.set_annotations(str(number), acknowledged=rng.random() < 0.5))
    since, until = records[90].created_at, records[10].created_at
    for query, predicate in [
        ({}, lambda item: True),
        ({"stream": ["a", "c"], "label": "FALL"}, lambda item: item.stream_id != "b" and item.label == "Fall"),
        ({"status": "confirmed", "min_score": 0.555}, lambda item: item.status == "confirmed" and item.score >= 0.555),
        ({"open": True, "acknowledged": False}, lambda item: item.end_s is None and not item.acknowledged),
        ({"since": since.isoformat(), "until": until.isoformat()}, lambda item: since <= item.created_at < until),
    ]:
        assert list_incident_ids(api, limit=17, **query) == [item.id for item in records if predicate(item)] != []
    assert list_incident_ids(api, status="suspected") == []


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("the man falls", ["man"]),
        ("CAFE ladders", ["man"]),
        ("ladd", ["man"]),
        ("car", ["car"]),
        ("front door", ["fire", "car", "man"]),
        ("火", ["fire"]),
        ("man car", []),
        ("graph", []),
    ],
)
def test_text_search_finds_matching_incidents(api, store, camera, words, expected):
    texts = {"man": "A man falling off a ladder, carrying a café sign", "car": "Many cars", "fire": "仓库起火了"}
    for name, text in texts.items():
        store.incidents.save_update(
            "opened", create_incident(name, stream_id=camera, label="other", explanation="graph alert")
        )
        store.incidents.save_update("updated", create_incident(name, stream_id=camera, label="other", explanation=text))
    assert list_incident_ids(api, q=words) == expected


def test_an_export_escapes_spreadsheet_formulas(api, store):
    texts = ["=1+1", " +SUM(A1)", "@x", "-2", 'a;=1+1;"=2', "b\t=1", "c\n=1", 'Café, "left"']
    for number, text in enumerate(texts):
        store.incidents.save_update("opened", create_incident(str(number), label=text, explanation=text, paths=[text]))
    content = api.get("/incidents/export").content
    assert content.startswith(b"\xef\xbb\xbf")
    for delimiter in ",;\t":
        cells = [cell for row in csv.reader(io.StringIO(content.decode()), delimiter=delimiter) for cell in row]
        assert not [cell for cell in cells if cell.strip().startswith(tuple("=+-@"))]
    rows = list(csv.DictReader(io.StringIO(content.decode("utf-8-sig"))))
    assert [row["label"].replace("'", "") for row in rows] == texts[::-1]
    assert api.get("/incidents/export?format=json").json()["incidents"] == api.get("/incidents").json()["incidents"]
    assert api.get("/incidents/export?format=json&label=none").json() == {"incidents": []}


def test_a_clip_is_announced_and_served_in_ranges(api, store):
    store.incidents.save_update("opened", create_incident())
    assert [api.get(f"/incidents/one/{kind}").status_code for kind in ("snapshot", "clip")] == [404, 404]
    store.incidents.attach_evidence("one", "clip", b"0123456789")
    assert store.events.read()[-1].incident.has_clip
    response = api.get("/incidents/one/clip", headers={"Range": "bytes=2-4"})
    assert (response.status_code, response.content, response.headers["content-type"]) == (206, b"234", "video/mp4")
