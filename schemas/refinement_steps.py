"""What refinement changed in a graph, and how to revert that in a graph that was edited afterwards."""

from collections.abc import Sequence
from difflib import SequenceMatcher
from itertools import pairwise, product

from pydantic import ValidationError

from schemas.base import Model
from schemas.definitions import normalize_phrase
from schemas.graphs import Edge, Graph

type EdgeScores = dict[tuple[str, str], float]


class RefinementStep(Model):
    before: Graph
    after: Graph


def revert_steps(graph: Graph, steps: Sequence[RefinementStep]) -> Graph:
    """Revert the edge scores that `steps` (oldest first) set, except those that an edit has changed since."""
    for step in reversed(steps):
        if normalize_phrase(step.after.label) == normalize_phrase(graph.label):
            graph = _revert_step(graph, step)
    return graph.model_copy(update={"refined": False})


def _revert_step(graph: Graph, step: RefinementStep) -> Graph:
    """Merge three ways. A missing edge is a value too, so pruned edges return and added edges are removed."""
    names = _match_nodes(step.after, graph)
    before, after = _get_scores(step.before, names), _get_scores(step.after, names)
    edited = {(edge.source, edge.target): edge.score for edge in graph.edges}
    overrides = {pair: edited.get(pair) for pair in after | edited if edited.get(pair) != after.get(pair)}
    pairs = {*product(sources, targets) for sources, targets in pairwise(graph.layers)}
    scores = {pair: score for pair, score in (before | overrides).items() if score is not None and pair in pairs}
    if scores == edited:
        return graph
    try:
        return _replace_scores(graph, scores)
    except ValidationError:  # The edit depends on an edge that refinement added, so those stay, unweighted.
        return _replace_scores(graph, scores | {pair: 1.0 for pair in edited if edited[pair] and not scores.get(pair)})


def _match_nodes(original: Graph, edited: Graph) -> dict[str, str]:
    """Map each node of `original` to its text in `edited`. A node replaced at the same index counts as renamed."""
    names: dict[str, str] = {}
    for old, new in zip(original.layers, edited.layers, strict=False):
        for _, old_start, old_end, new_start, new_end in SequenceMatcher(a=old, b=new).get_opcodes():
            pairs = zip(old[old_start:old_end], new[new_start:new_end], strict=False)
            names |= {old_text: new_text for old_text, new_text in pairs if new_text not in old}
        names |= {text: text for text in old if text in new}
    return names


def _get_scores(graph: Graph, names: dict[str, str]) -> EdgeScores:
    edges = (edge for edge in graph.edges if edge.source in names and edge.target in names)
    return {(names[edge.source], names[edge.target]): edge.score for edge in edges}


def _replace_scores(graph: Graph, scores: EdgeScores) -> Graph:
    edges = [Edge(source=source, target=target, score=score) for (source, target), score in scores.items()]
    return Graph.model_validate(dict(graph) | {"edges": edges})
