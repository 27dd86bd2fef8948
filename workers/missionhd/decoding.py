"""MissionHD's decoding (Eq. 4-7): from an edited graph hypervector to edges. `nodes` is L ⊗ H, (nodes, D) per layer."""

from collections.abc import Sequence

import numpy as np

from schemas.base import Float32Array
from workers.missionhd.adjacency import compute_outflow
from workers.missionhd.encoding import D, HypervectorGraph


def compute_forward_contexts(nodes: Sequence[Float32Array]) -> list[Float32Array]:
    """Eq. 4: compute each layer's F, (D,): the bundle of every possible path to it, which all its nodes share.

    The paper's Norm is lossy, so the bundle is a plain sum and `decode_edges` rescales.
    """
    contexts = [np.ones(D, np.float32)]
    for layer in nodes[:-1]:
        contexts.append(contexts[-1] * layer.sum(axis=0))
    return contexts


def compute_backward_contexts(nodes: Sequence[Float32Array]) -> list[Float32Array]:
    """Eq. 5: compute each layer's B, (D,): the bundle of every possible path from it."""
    return compute_forward_contexts(nodes[::-1])[::-1]


def compute_probe_factors(nodes: Sequence[Float32Array]) -> list[tuple[Float32Array, Float32Array]]:
    """Factor the probes: FB(i, k, t) binds row k of L ⊗ F ⊗ H, (sources, D), to row t of L ⊗ B ⊗ H, (targets, D)."""
    forward, backward = compute_forward_contexts(nodes), compute_backward_contexts(nodes)
    return [(forward[i] * nodes[i], backward[i + 1] * nodes[i + 1]) for i in range(len(nodes) - 1)]


def compute_contribution_scores(strengths: Float32Array) -> Float32Array:
    """Eq. 6: scale (sources, targets) by the layer's best edge. The paper's softmax is too flat to threshold."""
    return np.clip(strengths / max(float(strengths.max()), 1e-6), 0, 1)


def select_refined_edges(scores: Float32Array, threshold: float) -> Float32Array:
    """Eq. 7: keep the (sources, targets) scores that exceed `threshold`, and set the rest to 0."""
    return np.where(scores > threshold, scores, 0).astype(np.float32)


def count_downstream_paths(edges: Sequence[Float32Array], node_count: int) -> Float32Array:
    """Sum the path weights from each node of a layer to the class, over the later `edges`. The minimum is 1."""
    return np.maximum(compute_outflow(edges)[0], 1) if edges else np.ones(node_count, np.float32)


def decode_edges(graph: HypervectorGraph, vector: Float32Array, threshold: float) -> list[Float32Array]:
    """Algorithm 3: decode H'_G, (D,), to a (sources, targets) matrix of edge scores for each pair of layers.

    δ(FB, H'_G) counts every path through an edge. Layers are therefore decoded in order, and each edge is credited
    only with what earlier edges do not explain, so that the decoded graph encodes to approximately `vector`.
    """
    decoded: list[Float32Array] = []
    inflow: np.ndarray = np.ones(len(graph.nodes[0]), np.float32)
    for depth, (sources, targets) in enumerate(compute_probe_factors(graph.nodes)):
        similarity: np.ndarray = (sources * vector) @ targets.T / D
        path_counts = np.outer(np.maximum(inflow, 1), count_downstream_paths(graph.edges[depth + 1 :], len(targets)))
        strengths = similarity / path_counts * (inflow > 0)[:, None]
        scores = compute_contribution_scores(strengths)
        decoded.append(select_refined_edges(scores, threshold))
        inflow = inflow @ (strengths * (scores > threshold))
        # Subtract the component of the rejected edges, so that they do not count in later layers.
        coefficients = similarity * (scores <= threshold) / (sources**2 @ (targets**2).T / D)
        vector = np.subtract(vector, (sources * (coefficients @ targets)).sum(axis=0))
    return decoded
