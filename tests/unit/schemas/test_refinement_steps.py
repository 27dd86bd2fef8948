import pytest

from schemas.graphs import Edge, Graph
from schemas.refinement_steps import RefinementStep, revert_steps


def create_graph(**scores):
    """Each keyword is a cue with its edge's score. None leaves the cue without an edge."""
    edges = [Edge(source=cue, target="spill", score=score) for cue, score in scores.items() if score is not None]
    return Graph(label="spill", layers=[list(scores), ["spill"]], edges=edges)


def get_scores(graph):
    return {edge.source: edge.score for edge in graph.edges}


ORIGINAL = create_graph(puddle=1, stain=0.9, mop=1, sign=None)
REFINED = create_graph(puddle=0.8, stain=0.3, mop=None, sign=0.6)
STEP = RefinementStep(before=ORIGINAL, after=REFINED)


@pytest.mark.parametrize(
    ("edited", "expected"),
    [
        (REFINED, {"puddle": 1, "stain": 0.9, "mop": 1}),
        (create_graph(puddle=0.5, stain=None, mop=None, sign=0.6, drip=1), {"puddle": 0.5, "mop": 1, "drip": 1}),
        (create_graph(puddle=0.8, blot=0.3, mop=0.2, sign=0.6), {"puddle": 1, "blot": 0.9, "mop": 0.2}),
        (create_graph(stain=0.3, puddle=0.8), {"puddle": 1, "stain": 0.9}),
        (create_graph(sign=0.6), {"sign": 1}),
    ],
    ids=["unedited", "scores-and-new-cue", "renamed", "reordered-and-removed", "only-an-added-edge"],
)
def test_learned_scores_are_reverted_and_edits_are_retained(edited, expected):
    reverted = revert_steps(edited, [STEP])
    assert (get_scores(reverted), reverted.layers) == (expected, edited.layers)


def test_steps_are_reverted_newest_first():
    latest = create_graph(puddle=0.7, stain=None, mop=None, sign=0.6)
    steps = [STEP, RefinementStep(before=REFINED, after=latest)]
    assert get_scores(revert_steps(latest, steps[1:])) == get_scores(REFINED)
    assert get_scores(revert_steps(latest, steps)) == get_scores(ORIGINAL)
