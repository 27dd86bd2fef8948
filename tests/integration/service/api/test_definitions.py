from concurrent.futures import ThreadPoolExecutor

import pytest

from schemas.definitions import DEFAULT_LISTS, Lists, ParsedProse
from schemas.errors import InputError
from schemas.tasks import Proposal, Trial
from service.api.routes.definitions import MAX_GATEWAY_PROSE_CHARS
from service.parsing.prose import parse_text
from tests.support.gateway import create_incident, run_scripted_worker

TEXT_HEADERS = {"Content-Type": "text/plain"}


def test_versions_history_and_undo(api, store):
    first = api.get("/definitions")
    assert (first.json()["abnormal"], first.headers["etag"]) == (DEFAULT_LISTS.abnormal, '"1"')
    second = api.put(
        "/definitions", content="Normal: walking\r\nAbnormal: Fire", headers=TEXT_HEADERS | {"If-Match": '"1"'}
    )
    assert second.json().items() >= {"normal": ["walking"], "abnormal": ["Fire"], "version": 2}.items()
    assert api.put("/definitions", json=first.json(), headers={"If-Match": "2"}).json() == first.json() | {"version": 3}
    history = api.get("/definitions/history").json()["history"]
    assert [(past["version"], past["abnormal"][0]) for past in history] == [(3, "fall"), (2, "Fire"), (1, "fall")]
    assert [(e.type, e.definitions.version) for e in store.events.read()] == [
        ("definitions.changed", v) for v in (2, 3)
    ]


def fetch_pages(api, path):
    pages = [api.get(path).json()]
    while pages[-1]["next"]:
        pages.append(api.get(path, params={"cursor": pages[-1]["next"]}).json())
    return pages


def test_history_and_overrides_are_paged_by_size(api, store):
    lists = Lists(abnormal=[f"{index} {'🔥' * 490}" for index in range(200)])
    stream_ids = [f"stream-{index:02}" for index in range(25)]
    for stream_id in stream_ids:
        store.definitions.put(lists)
        store.definitions.put(lists, stream_id)
    for path in ("/definitions/history", "/definitions/streams"):
        assert len(api.get(path).content) <= 8 * 2**20
    history = [past["version"] for page in fetch_pages(api, "/definitions/history") for past in page["history"]]
    assert history == [*range(50, 0, -2), 1]
    assert [key for page in fetch_pages(api, "/definitions/streams") for key in page["streams"]] == stream_ids


def test_only_one_concurrent_write_of_a_version_succeeds(api):
    def put_definitions(number):
        return api.put("/definitions", json={"abnormal": [f"class {number}"]}, headers={"If-Match": '"1"'}).status_code

    with ThreadPoolExecutor(8) as pool:
        assert sorted(pool.map(put_definitions, range(8))) == [200] + [412] * 7
    assert api.put("/definitions", json={"abnormal": ["x"]}, headers={"If-Match": "nonsense"}).status_code == 412


def test_a_stream_override_replaces_the_global_definitions(api, camera):
    path = f"/streams/{camera}/definitions"
    assert api.put(path, json={"abnormal": ["smoke"]}).json()["version"] == 2
    assert api.put("/definitions", json={"abnormal": ["flood"]}).json()["version"] == 3
    assert api.get(path).json().items() >= {"normal": [], "abnormal": ["smoke"], "version": 2, "own": True}.items()
    assert list(api.get("/definitions/streams").json()["streams"]) == [camera]
    assert api.delete(path, headers={"If-Match": '"3"'}).status_code == 412
    assert api.delete(path).status_code == 204
    assert api.get(path).json().items() >= {"normal": [], "abnormal": ["flood"], "version": 3, "own": False}.items()


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ({}, "empty"),
        ("tell me about fires", "text/plain"),
        ({"normal": ["Fire"], "abnormal": ["fire"]}, "both"),
        ({"abnormal": ["x" * 501]}, "500"),
        ({"abnormal": [f"class {n}" for n in range(201)]}, "200"),
    ],
)
def test_invalid_definitions_name_the_cause_and_change_nothing(api, body, cause):
    response = api.put("/definitions", json=body)
    assert response.status_code == 422 and cause in response.text
    assert api.get("/definitions").json()["version"] == 1


def test_explicit_prose_needs_no_worker(api):
    prose = "Alert me if someone falls."
    assert api.post("/definitions/understand", content=prose).json()["abnormal"] == ["someone falls"]
    assert api.put("/definitions", content=prose, headers=TEXT_HEADERS).json()["abnormal"] == ["someone falls"]
    rejected = api.put("/definitions", content="Tell me if:", headers=TEXT_HEADERS)
    assert rejected.status_code == 422 and "nothing follows" in rejected.text


def test_long_prose_goes_to_a_worker(api, store):
    prose = "Alert me if someone falls." + " " * MAX_GATEWAY_PROSE_CHARS
    assert "review worker" in api.post("/definitions/understand", content=prose).json()["detail"]
    with run_scripted_worker(store, lambda request: parse_text(request.text)):
        assert api.post("/definitions/understand", content=prose).json()["abnormal"] == ["someone falls"]


def test_partial_returns_unresolved_sentences_instead_of_rejecting_the_text(api):
    remark = "Thieves often climb the fence"
    prose = f"{remark}. From 6pm to 6am no vans are allowed."
    for response in (api.put("/definitions", content=prose), api.post("/definitions/understand", content=prose)):
        assert response.status_code == 422 and remark in response.text
    preview = api.post("/definitions/understand?partial=true", content=prose).json()
    assert (preview["normal"], preview["abnormal"]) == ([], ["vans from 6pm to 6am"])
    assert preview["conditions"]["vans from 6pm to 6am"]["schedule"]["periods"][0]["start"].startswith("18:00")
    assert [sentence["text"] for sentence in preview["unresolved"]] == [remark]
    assert api.put("/definitions", json=preview).json()["abnormal"] == preview["abnormal"]
    empty = api.post("/definitions/understand?partial=true", content=remark).json()
    assert (empty["normal"], empty["abnormal"], empty["unresolved"]) == ([], [], preview["unresolved"])


def test_unresolved_prose_goes_to_a_worker_if_one_is_running(api, store):
    prose = "Climbing the fence drives me up the wall."

    def parse_prose(request):
        if request.text != prose:
            raise InputError("unsure about the first sentence")
        return ParsedProse(lists=Lists(abnormal=["climbing the fence"]))

    with run_scripted_worker(store, parse_prose):
        assert api.post("/definitions/understand", content=prose).json()["abnormal"] == ["climbing the fence"]
        rejected = api.put("/definitions", content="Skateboarding drives me up the wall.", headers=TEXT_HEADERS)
        assert (rejected.status_code, rejected.json()["detail"]) == (422, "unsure about the first sentence")
        assert api.put("/definitions", content=prose, headers=TEXT_HEADERS).json()["version"] == 2


def test_an_example_reaches_the_worker_and_is_then_deleted(api, store):
    with run_scripted_worker(
        store, lambda request: Proposal(side=request.side, entries=[store.media.get(request.file).decode()])
    ):
        response = api.post("/definitions/examples", files={"file": b"a cat"}, data={"side": "normal"})
        assert response.json() == {"side": "normal", "entries": ["a cat"]}
        assert api.post("/definitions/examples", files={"file": b"a cat"}).status_code == 422
    assert not store.media.list_names("examples")


def test_trying_lists_saves_nothing(api, store, camera):
    def run_trial(request):
        return Trial(
            incidents=[create_incident(stream_id=request.stream_ids[0], label=request.lists.abnormal[0])], analysed_s=5
        )

    with run_scripted_worker(store, run_trial):
        (flagged,) = api.post("/definitions/try", json={"abnormal": ["a dog"]}).json()["incidents"]
    assert (flagged["stream_id"], flagged["label"]) == (camera, "a dog")
    assert not store.events.read()
