import pytest

from schemas.storage import keys
from schemas.storage.incident_index import extract_terms
from schemas.streams import StreamConfig
from tests.support.gateway import create_incident

EXPLANATIONS = {
    "Hall A": "A man struggling with a door",
    "Hall B": "A man lying in a corridor",
    "A-Wing": "A woman running by the stairs",
    "B-Wing": "A car at the gate",
    "Gate In": "Smoke",
    "Gate Out": "A fire in a bin",
    "Camera 10": "Vandalism, then a struggle",
}


def search_incidents(api, text):
    return sorted(record["id"] for record in api.get("/incidents", params={"q": text}).json()["incidents"])


@pytest.fixture
def incidents(store):
    """Add one incident to each stream, with the stream's name as its id."""
    for index, (name, explanation) in enumerate(EXPLANATIONS.items()):
        store.streams.add(StreamConfig(id=str(index), kind="upload", name=name))
        incident = create_incident(name, stream_id=str(index), label="other", explanation=explanation)
        store.incidents.save_update("opened", incident)


@pytest.mark.parametrize("are_streams_deleted", [False, True])
def test_search_distinguishes_streams_with_similar_names(api, store, incidents, are_streams_deleted):
    for stream in store.streams.list_all() if are_streams_deleted else []:
        store.remove_stream(stream.id)
    expected = {name: [name] for name in EXPLANATIONS} | {
        "hall a": ["Hall A"],
        "a man in Hall A": ["Hall A"],
        "a man in the hall": ["Hall A", "Hall B"],
        "man in": ["Hall A", "Hall B"],
        "at the gate": ["B-Wing", "Gate In", "Gate Out"],
        "Hall C": [],
        "Camera 1": [],
        "Corridor A": [],
    }
    assert {text: search_incidents(api, text) for text in expected} == expected


def test_search_distinguishes_labels_that_differ_by_a_letter(api, store):
    for label in ("a person in zone A", "a person in zone B"):
        store.incidents.save_update("opened", create_incident(label[-1], label=label))
    store.incidents.save_update("opened", create_incident("other"))
    assert search_incidents(api, "zone a") == ["A"]
    assert search_incidents(api, "a person") == ["A", "B", "other"]


def test_a_renamed_stream_is_found_by_both_names(api, incidents):
    api.patch("/streams/1", json={"name": "Loading Dock A"}).raise_for_status()
    api.patch("/streams/0", json={"name": "Dock 2"}).raise_for_status()
    for text in ("loading dock", "dock a", "load", "loadi", "man dock lying", "Hall B"):
        assert search_incidents(api, text) == ["Hall B"], text
    assert search_incidents(api, "loading struggling") == []


def test_search_does_not_combine_the_old_and_the_current_name(api, incidents):
    api.patch("/streams/0", json={"name": "Dock B"}).raise_for_status()
    expected = {"Hall B": ["Hall B"], "hall dock": [], "Hall A": ["Hall A"], "Dock B struggli": ["Hall A"]}
    assert {text: search_incidents(api, text) for text in expected} == expected


@pytest.mark.parametrize(
    ("word", "expected"),
    [
        ("struggling", ["Camera 10", "Hall A"]),
        ("running", ["A-Wing"]),
        ("vandalism", ["Camera 10"]),
        ("smoking", ["Gate In"]),
        ("lying", ["Hall B"]),
    ],
)
def test_every_prefix_of_a_word_finds_its_incidents(api, incidents, word, expected):
    prefixes = [word[:length] for length in range(3, len(word) + 1)]
    assert {prefix: search_incidents(api, prefix) for prefix in prefixes} == dict.fromkeys(prefixes, expected)


@pytest.mark.parametrize("text", ["???", "*", "🔥", "_", "of the"])
def test_a_query_without_an_indexed_word_matches_nothing(api, incidents, text):
    assert search_incidents(api, text) == []
    assert api.get("/incidents/export", params={"q": text, "format": "json"}).json() == {"incidents": []}


def test_a_blank_query_matches_everything(api, incidents):
    assert search_incidents(api, " ") == sorted(EXPLANATIONS)


def test_the_migration_adds_the_terms_that_format_1_lacks(api, store, monkeypatch):
    def extract_format_1_terms(incident, stream_name):
        return [term for term in extract_terms(incident, stream_name) if " " not in term]

    with monkeypatch.context() as patch:
        patch.setattr("schemas.storage.incidents.extract_terms", extract_format_1_terms)
        for name in ("Hall A", "Hall B"):
            store.streams.add(StreamConfig(id=name[-1], kind="upload", name=name))
            store.incidents.save_update("closed", create_incident(name, stream_id=name[-1], end_s=5))
            store.remove_stream(name[-1])
    assert search_incidents(api, "Hall A") == []
    store.redis.set(keys.FORMAT, 1)
    store.initialize_format()
    assert search_incidents(api, "Hall A") == ["Hall A"]
    for name in ("Hall A", "Hall B"):
        store.incidents.expire_incident(name, delete_record=True)
    assert store.redis.keys(f"{keys.INDEX_PREFIX}*") == []
