"""MissionHD's encoding (Eq. 1): a graph as one hypervector, the bundle of its paths.

Binding (⊗) is the element-wise product and bundling (⊕) is the sum. Node hypervectors are bipolar, of length D.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from schemas.base import Float32Array
from schemas.graphs import Graph
from workers.inference.protocols import Encoder
from workers.missionhd.cue_activation import embed_prompts

D = 10_000
IDENTITY_WEIGHT = 0.05
"""The weight of each node's random component, which separates nodes that have nearly equal embeddings."""


def _sample_gaussian(seed: int | Sequence[int], row_count: int) -> Float32Array:
    return np.random.default_rng(seed).standard_normal((row_count, D), np.float32)


@cache
def _get_projection_matrix(dimensions: int) -> Float32Array:
    return _sample_gaussian(0, dimensions)


def compute_projection(features: Float32Array) -> Float32Array:
    """φ: project (nodes, dimensions) to (nodes, D)."""
    return features @ _get_projection_matrix(features.shape[1])


def compute_similarity(probes: Float32Array, vector: Float32Array) -> Float32Array:
    """δ: compare (..., D) with (D,). The result is 1 for a path and itself, and about 0 for different paths."""
    return probes @ vector / np.float32(D)


def compute_path_memory(memory: Float32Array, nodes: Float32Array, edges: Float32Array) -> Float32Array:
    """Eq. 1: compute a layer's M, (targets, D), from the previous layer's M and L ⊗ H, both (sources, D)."""
    return edges.T @ (memory * nodes)


def orthogonalize_rows(vectors: Float32Array) -> Float32Array:
    """Return the orthogonal rows nearest to `vectors` (Löwdin). Raw text embeddings are too correlated to decode."""
    eigenvalues, eigenvectors = np.linalg.eigh(vectors @ vectors.T)
    return (eigenvectors / np.sqrt(eigenvalues)) @ eigenvectors.T @ vectors


def embed_nodes(encoder: Encoder, graph: Graph) -> list[Float32Array]:
    """Embed each layer as (nodes, dimensions). The prompts are the scorer's, so that each cue is embedded once."""
    vectors = embed_prompts(encoder, [*layer for layer in graph.layers])
    return np.split(vectors, np.cumsum([len(layer) for layer in graph.layers])[:-1])


def bind_nodes(features: Sequence[Float32Array]) -> list[Float32Array]:
    """Compute L ⊗ H: map each layer's (nodes, dimensions) features to its (nodes, D) hypervectors."""
    layers = []
    for depth, layer in enumerate(features):
        projected = compute_projection(layer) + IDENTITY_WEIGHT * _sample_gaussian([1, depth], len(layer))
        # Each layer has its own permutation. Otherwise a phrase that occurs in two layers would unbind itself.
        nodes = np.roll(np.sign(orthogonalize_rows(projected)), depth, axis=1)
        layers.append(np.sign(_sample_gaussian([2, depth], 1)) * nodes)
    return layers


@dataclass(frozen=True)
class HypervectorGraph:
    nodes: list[Float32Array]
    """L ⊗ H: (nodes, D) for each layer."""
    edges: list[Float32Array]
    """Edge scores: (sources, targets) for each pair of adjacent layers."""

    def encode_paths(self) -> Float32Array:
        """Algorithm 1: compute the graph hypervector H_G, (D,), in one pass over the edges."""
        memory = np.ones((len(self.nodes[0]), 1), np.float32)
        for nodes, edges in zip(self.nodes, self.edges, strict=False):
            memory = compute_path_memory(memory, nodes, edges)
        return (memory * self.nodes[-1]).sum(axis=0)

    def compute_cue_similarities(self) -> Float32Array:
        """Compute δ between H_G and the unweighted bundle of the paths from each cue, as (cues,).

        δ(activated paths, H_G) is linear in the activations, so these weights replace all per-frame work of size D.
        """
        bundles = self.nodes[-1]
        for nodes, edges in zip(self.nodes[-2::-1], self.edges[::-1], strict=True):
            bundles = nodes * ((edges > 0).astype(np.float32) @ bundles)
        return np.maximum(compute_similarity(bundles, self.encode_paths()), 0)
