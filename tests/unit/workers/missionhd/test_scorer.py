import subprocess
import sys
from itertools import pairwise, product

import numpy as np
import pytest

from schemas.graphs import Edge, Graph
from tests.support.fakes import COLOURS, ColourEncoder
from workers.missionhd.adjacency import build_layered_graph
from workers.missionhd.library.lookup import find_graph
from workers.missionhd.scorer import GraphScorer

ENCODER = ColourEncoder()
NORMAL = ["a grey screen"]
ALARM = build_layered_graph("alarm", {"heat": ["a red glow"], "water": ["a blue pool"]})


def embed_colours(*names):
    return ENCODER.embed_images([np.full((32, 32, 3), COLOURS[name], np.uint8) for name in names])


def test_any_cue_raises_margin_and_normal_entry_lowers_it():
    red, blue, green, grey = GraphScorer(ENCODER, [ALARM], NORMAL).compute_margins(
        embed_colours("red", "blue", "green", "grey")
    )[:, 0]
    assert min(red, blue) > 0.05
    assert abs(green) < 0.01
    assert grey < -0.05


def test_a_margin_does_not_depend_on_the_other_classes():
    others = [find_graph(label, ENCODER) for label in ["fall", "no helmet", "a green screen"]]
    alone, combined = (
        GraphScorer(ENCODER, graphs, NORMAL).compute_margins(embed_colours(*COLOURS))
        for graphs in ([ALARM], [*others, ALARM])
    )
    np.testing.assert_allclose(combined[:, -1], alone[:, 0], atol=1e-6)


def test_normal_entry_that_equals_a_cue_overlaps_and_lowers_no_margin():
    frames = embed_colours("red", "blue")
    scorer = GraphScorer(ENCODER, [ALARM], [*NORMAL, "a red glow"])
    expected = GraphScorer(ENCODER, [ALARM], NORMAL).compute_margins(frames)
    np.testing.assert_allclose(scorer.compute_margins(frames), expected, atol=1e-4)
    assert scorer.find_overlaps() == {"alarm": ["a red glow"]}


def test_overlapping_entry_lowers_only_frames_that_match_it_better_than_every_cue():
    entry = "a red and yellow glow"
    frames = embed_colours("red", "yellow")
    frames[1] = frames.sum(axis=0) / np.linalg.norm(frames.sum(axis=0))
    before, after = (GraphScorer(ENCODER, [ALARM], normal).compute_margins(frames)[:, 0] for normal in ([], [entry]))
    assert after[0] == pytest.approx(before[0])
    assert after[1] < 0 < before[1]


def test_entry_that_paraphrases_a_lookalike_does_not_overlap_and_lowers_its_scene():
    graph = ALARM.model_copy(update={"lookalikes": ["a red and yellow sunset"]})
    before, after = (GraphScorer(ENCODER, [graph], normal) for normal in ([], ["the red and yellow sunset"]))
    assert after.find_overlaps() == {"alarm": []}
    assert after.compute_margins(embed_colours("yellow")) < before.compute_margins(embed_colours("yellow")) - 0.005


def test_a_longer_normal_list_never_raises_a_margin():
    longer = NORMAL + [f"thing number {n}" for n in range(150)]
    short, long = (
        GraphScorer(ENCODER, [ALARM], normal).compute_margins(embed_colours(*COLOURS)) for normal in (NORMAL, longer)
    )
    assert (long <= short + 1e-6).all()


def test_lookalike_lowers_margin_of_its_class():
    with_lookalike = ALARM.model_copy(update={"lookalikes": ["a red sunset"]})
    baseline_margin, lookalike_margin = GraphScorer(ENCODER, [ALARM, with_lookalike], NORMAL).compute_margins(
        embed_colours("red")
    )[0]
    assert lookalike_margin < baseline_margin - 0.05


def test_negated_label_scores_low_when_object_is_present():
    assert (
        GraphScorer(ENCODER, [find_graph("no yellow jacket", ENCODER)], NORMAL).compute_margins(
            embed_colours("yellow")
        )[0, 0]
        < 0.01
    )


def test_everyday_prompt_can_be_defined_as_abnormal():
    graph = find_graph("a person opening a door", ENCODER)
    frame = ENCODER.embed_texts(["cctv footage of a person opening a door"])
    assert GraphScorer(ENCODER, [graph], NORMAL).compute_margins(frame)[0, 0] > 0.05


def test_empty_lists_and_no_frames():
    assert GraphScorer(ENCODER, [ALARM], []).compute_margins(embed_colours("red"))[0, 0] > 0.05
    assert GraphScorer(ENCODER, [], NORMAL).compute_margins(embed_colours("red")).shape == (1, 0)
    assert GraphScorer(ENCODER, [ALARM], NORMAL).compute_margins(embed_colours()).shape == (0, 1)


def test_strongest_paths_start_at_activated_cue():
    scorer = GraphScorer(ENCODER, [find_graph("fall", ENCODER), ALARM, find_graph("a red screen", ENCODER)], NORMAL)
    assert scorer.get_strongest_paths(embed_colours("blue")[0], "alarm") == ["a blue pool → water → alarm"]
    assert scorer.get_strongest_paths(embed_colours("red")[0], "a red screen") == ["a red screen"]


def test_disconnected_cue_has_no_score_and_no_path():
    graph = Graph(
        label="x", layers=[["a red glow", "a blue pool"], ["x"]], edges=[Edge(source="a red glow", target="x")]
    )
    scorer = GraphScorer(ENCODER, [graph], NORMAL)
    assert scorer.compute_margins(embed_colours("blue"))[0, 0] < 0.01
    assert scorer.get_strongest_paths(embed_colours("blue")[0], "x") == ["a red glow → x"]


def test_graph_of_maximum_size_is_scored():
    layers = [[f"node {depth} {k}" for k in range(64)] for depth in range(5)] + [["x"]]
    layers[0][0] = "a red glow"
    edges = [Edge(source=source, target=target) for pair in pairwise(layers) for source, target in product(*pair)]
    red, grey = GraphScorer(ENCODER, [Graph(label="x", layers=layers, edges=edges)], NORMAL).compute_margins(
        embed_colours("red", "grey")
    )
    assert red[0] > 0.03 > 0 > grey[0]


def test_scoring_and_generating_never_import_torch():
    modules = "workers.missionhd.scorer, workers.missionhd.generation.generator"
    code = f"import sys, {modules}; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
