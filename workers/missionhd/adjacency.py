"""Graph construction, and conversion between a graph and its adjacency matrices."""

from collections.abc import Mapping, Sequence
from itertools import pairwise

import numpy as np

from schemas.base import Float32Array
from schemas.graphs import Edge, Graph

PATH_SEPARATOR = " → "


def build_layered_graph(label: str, cues_by_implication: Mapping[str, Sequence[str]], **fields: object) -> Graph:
    """Build a graph of three layers: the cues, their implications and the class."""
    pairs = [(cue, implication) for implication, cues in cues_by_implication.items() for cue in cues]
    layers = [list(dict.fromkeys(cue for cue, _ in pairs)), list(cues_by_implication), [label]]
    pairs += [(implication, label) for implication in cues_by_implication]
    edges = [Edge(source=source, target=target) for source, target in dict.fromkeys(pairs)]
    return Graph.model_validate({"label": label, "layers": layers, "edges": edges, **fields})


def build_adjacency(graph: Graph) -> list[Float32Array]:
    """Build a (sources, targets) matrix of edge scores for each pair of adjacent layers. A missing edge is 0."""
    scores = {(edge.source, edge.target): edge.score for edge in graph.edges}
    return [
        np.array([[scores.get((source, target), 0.0) for target in targets] for source in sources], np.float32)
        for sources, targets in pairwise(graph.layers)
    ]


def apply_adjacency(graph: Graph, matrices: Sequence[Float32Array]) -> Graph:
    """Copy `graph` with the edges of `matrices`. Disconnected nodes stay, so that an operator can reconnect them."""
    edges = [
        Edge(source=sources[row], target=targets[column], score=round(float(matrix[row, column]), 3))
        for (sources, targets), matrix in zip(pairwise(graph.layers), matrices, strict=True)
        for row, column in np.argwhere(matrix > 0)
    ]
    return graph.model_copy(update={"edges": edges})


def compute_outflow(matrices: Sequence[Float32Array]) -> list[Float32Array]:
    """Sum the weights of the paths from each node to the class. Return one (nodes,) array per layer."""
    outflows = [np.ones(matrices[-1].shape[1], np.float32)]
    for matrix in reversed(matrices):
        outflows.append(outflows[-1] @ matrix.T)
    return outflows[::-1]


def get_connected_cues(graph: Graph) -> list[str]:
    """Return the cues that have a path to the class."""
    cue_outflows = compute_outflow(build_adjacency(graph))[0]
    return [cue for cue, outflow in zip(graph.layers[0], cue_outflows, strict=True) if outflow > 0]


def format_strongest_paths(graph: Graph) -> list[str]:
    """Format each cue's highest-weight path to the class."""
    matrices = build_adjacency(graph)
    node_indices = np.arange(len(graph.layers[0]))
    paths = [[cue] for cue in graph.layers[0]]
    for matrix, outflow, layer in zip(matrices, compute_outflow(matrices)[1:], graph.layers[1:], strict=True):
        node_indices = (matrix[node_indices] * outflow).argmax(axis=1)
        for path, node_index in zip(paths, node_indices, strict=True):
            path.append(layer[node_index])
    return [PATH_SEPARATOR.join(dict.fromkeys(path)) for path in paths]
