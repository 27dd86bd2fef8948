import pytest

from workers.missionhd.library.loader import load_library
from workers.missionhd.library.lookup import find_graph
from workers.missionhd.scorer import GraphScorer

pytestmark = pytest.mark.models


def test_real_encoders_match_by_meaning_and_reject_related_phrases(encoder):
    expected = dict.fromkeys(["a person suddenly drops to the ground", "老人摔倒了", "ktoś upadł"], "fall")
    expected |= dict.fromkeys(["people beat the hell out of each other", "zwei Männer schlagen sich"], "fighting")
    expected |= dict.fromkeys(["falling leaves", "a fire extinguisher is missing", "a waterfall", "kein Feuer"])
    names_by_question = {entry.question: entry.name for entry in load_library()}
    assert {phrase: names_by_question.get(find_graph(phrase, encoder).question) for phrase in expected} == expected


def test_real_encoder_finds_only_the_overlapping_normal_entry(encoder):
    normal = ["someone lying down to rest", "a person resting on a bed or sofa"]
    assert GraphScorer(encoder, [find_graph("fall", encoder)], normal).find_overlaps() == {"fall": normal[:1]}
