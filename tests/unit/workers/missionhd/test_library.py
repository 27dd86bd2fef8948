import pytest

from schemas.definitions import DEFAULT_LISTS
from schemas.limits import MAX_ENTRY_CHARS
from tests.support.fakes import ColourEncoder
from workers.missionhd.adjacency import get_connected_cues
from workers.missionhd.library.loader import load_library, load_wordings
from workers.missionhd.library.lookup import find_graph
from workers.missionhd.library.matching import match_by_terms

ENCODER = ColourEncoder()
UCF_CRIME = "Abuse Arrest Arson Assault Burglary Explosion Fighting RoadAccidents Robbery Shooting Shoplifting Stealing"
XD_VIOLENCE = "Abuse CarAccident Explosion Fighting Riot Shooting"


def test_every_entry_is_complete_and_matches_each_of_its_names():
    assert len(load_library()) >= 40
    for entry in load_library():
        assert 8 <= len(get_connected_cues(entry.build_graph(entry.name))) <= 16, entry.name
        assert entry.lookalikes
        assert entry.question.endswith("?")
        assert [name for name in entry.names if match_by_terms(name, load_library()) is not entry] == []


def test_public_dataset_labels_match_verbatim():
    for label in f"{UCF_CRIME} Vandalism {XD_VIOLENCE}".split():
        graph = find_graph(label, ENCODER)
        assert (graph.source, graph.label, graph.layers[-1]) == ("library", label, [label])


@pytest.mark.parametrize(
    ("phrase", "name"),
    [
        ("A resident has fallen!", "fall"),
        ("someone collapses to the ground", "fall"),
        ("a lady falls and can't get up", "fall"),
        ("a brawl breaks out", "fighting"),
        ("two people punching one another", "fighting"),
        ("kids having a fight", "fighting"),
        ("mum trips", "fall"),
        ("someone falls", "fall"),
        ("STURZ", "fall"),
        ("an elderly resident hits the deck", "fall"),
        ("a fire starts", "fire"),
        ("someone starts a fire", "arson"),
        ("break ins", "burglary"),
        ("workers do not wear helmets", "no helmet"),
        ("someone cannot get up", "person lying down"),
        ("smoke or fire", "fire or smoke"),
        ("someone smoking", "smoking"),
        ("worker without a hard hat", "no helmet"),
        ("isn’t wearing a helmet", "no helmet"),
    ],
)
def test_paraphrase_matches_class(phrase, name):
    assert match_by_terms(phrase, load_library()).name == name


@pytest.mark.parametrize(
    "phrase",
    [
        "smoking near the pumps",
        "no fire",
        "helmet",
        "wearing a helmet",
        "no gloves",
        "fire truck",
        "falling rocks",
        "dogs fighting",
        "play fighting",
        "graffiti removal",
        "two people",
        "a van",
        "a person opening a door",
        "a child running",
        "something breaks",
        "someone breaks out",
        "a mask",
        "a laundry chute",
        "not without a helmet",
    ],
)
def test_qualified_or_negated_phrase_matches_no_class(phrase):
    assert find_graph(phrase, ENCODER).source == "words"


def test_location_qualifier_is_appended_to_every_cue():
    graph = find_graph("smoking near the pumps", ENCODER)
    assert "a person holding a lit cigarette near the pumps" in graph.layers[0]
    assert all(cue.endswith("near the pumps") for cue in graph.layers[0])
    assert graph.question == "Is a person smoking near the pumps?"


def test_negated_phrase_gets_affirmative_form_as_lookalike():
    assert find_graph("a cook without gloves", ENCODER).lookalikes == ["a cook with gloves"]


def test_each_paraphrase_matches_its_class_and_no_unmatched_example_matches():
    wordings = load_wordings()
    for name, phrases in wordings.paraphrases.items():
        assert {match_by_terms(phrase, load_library()).name for phrase in phrases} == {name}
    assert [phrase for phrase in wordings.unmatched if match_by_terms(phrase, load_library())] == []


def test_default_lists_do_not_use_the_sentence_encoder():
    assert {find_graph(label, None).source for label in DEFAULT_LISTS.abnormal} == {"library"}


@pytest.mark.parametrize(
    ("phrase", "example", "source"),
    [
        ("verekedés", "fighting", "library"),
        ("a pillow fight", "pretending to fight", "words"),
        ("Lieferwagen", "vehicle", "words"),
    ],
)
def test_unlisted_phrase_gets_the_class_of_the_example_with_its_meaning(phrase, example, source):
    class SynonymEncoder(ColourEncoder):
        def embed_sentences(self, texts):
            return super().embed_sentences([example if text == phrase else text for text in texts])

    graph = find_graph(phrase, SynonymEncoder())
    assert graph.source == source
    assert (graph.layers[0] == find_graph(example, ENCODER).layers[0]) == (source == "library")


@pytest.mark.parametrize(
    "phrase",
    ["no", "not", "the", "摔倒", "7", "{label}", "running in " + "x" * (MAX_ENTRY_CHARS - 11), "no " * 166 + "x"],
)
def test_any_phrase_gets_a_graph(phrase):
    assert get_connected_cues(find_graph(phrase, ENCODER))
