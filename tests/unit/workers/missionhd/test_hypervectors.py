from itertools import pairwise, product

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from schemas.graphs import Edge, Graph
from tests.support.fakes import ColourEncoder
from workers.missionhd.adjacency import build_adjacency
from workers.missionhd.cue_activation import CueMargins, to_activation, to_margin
from workers.missionhd.decoding import compute_backward_contexts, compute_forward_contexts, decode_edges
from workers.missionhd.encoding import HypervectorGraph, bind_nodes, compute_similarity, embed_nodes
from workers.missionhd.library.loader import load_library
from workers.missionhd.scorer import GraphScorer

ENCODER = ColourEncoder()
COLOURS = ["red", "green", "blue", "yellow"]
THRESHOLD = 0.2
deterministic = settings(derandomize=True, max_examples=25, deadline=None)


@st.composite
def generate_graphs(draw, min_score=1.0):
    """Draw a graph in which every node lies on a path from a cue to the class."""
    sizes = [*draw(st.lists(st.integers(1, 4), min_size=1, max_size=3)), 1]
    layers = [[f"a {COLOURS[k]} thing {depth}" for k in range(size)] for depth, size in enumerate(sizes)]
    edges = []
    for sources, targets in pairwise(layers):
        pairs = {(source, draw(st.sampled_from(targets))) for source in sources}
        pairs |= {(draw(st.sampled_from(sources)), target) for target in targets}
        edges += [
            Edge(source=source, target=target, score=draw(st.floats(min_score, 1))) for source, target in sorted(pairs)
        ]
    return Graph(label=layers[-1][0], layers=layers, edges=edges)


def build_hypervector_graph(graph):
    return HypervectorGraph(bind_nodes(embed_nodes(ENCODER, graph)), build_adjacency(graph))


def enumerate_paths(graph):
    """Yield (cue index, weight, hypervector) for every path."""
    for path in product(*(range(len(layer)) for layer in graph.nodes)):
        weight = np.prod([edges[k, t] for edges, (k, t) in zip(graph.edges, pairwise(path), strict=True)])
        yield path[0], weight, np.prod([layer[k] for layer, k in zip(graph.nodes, path, strict=True)], axis=0)


@deterministic
@given(generate_graphs(min_score=0.1))
def test_dynamic_programming_equals_sum_over_paths(graph):
    encoded = build_hypervector_graph(graph)
    explicit = sum(weight * vector for _, weight, vector in enumerate_paths(encoded))
    np.testing.assert_allclose(encoded.encode_paths(), explicit, atol=1e-4)


@deterministic
@given(generate_graphs())
def test_forward_and_backward_contexts_bundle_every_possible_path(graph):
    encoded = build_hypervector_graph(graph)
    all_paths = sum(vector for _, _, vector in enumerate_paths(encoded))
    contexts = zip(compute_forward_contexts(encoded.nodes), compute_backward_contexts(encoded.nodes), strict=True)
    for nodes, (forward_context, backward_context) in zip(encoded.nodes, contexts, strict=True):
        np.testing.assert_allclose(forward_context * nodes.sum(axis=0) * backward_context, all_paths, atol=1e-4)


@deterministic
@given(generate_graphs())
def test_untrained_graph_decodes_to_original_edges(graph):
    encoded = build_hypervector_graph(graph)
    for decoded, original in zip(decode_edges(encoded, encoded.encode_paths(), THRESHOLD), encoded.edges, strict=True):
        np.testing.assert_array_equal(decoded > 0, original > 0)


def test_every_library_graph_decodes_to_itself():
    for entry in load_library():
        encoded = build_hypervector_graph(entry.build_graph(entry.name))
        for decoded, original in zip(
            decode_edges(encoded, encoded.encode_paths(), THRESHOLD), encoded.edges, strict=True
        ):
            np.testing.assert_array_equal(decoded > 0, original > 0, entry.name)


def test_an_edit_removes_one_edge_and_adds_another():
    encoded = build_hypervector_graph(load_library()[0].build_graph("x"))
    cues, implications, (label,) = encoded.nodes
    edit = cues[0] * (implications[1] - implications[0]) * label
    expected = encoded.edges[0].copy()
    expected[0, :2] = [0, 1]
    np.testing.assert_array_equal(decode_edges(encoded, encoded.encode_paths() + edit, THRESHOLD)[0] > 0, expected > 0)


def test_nodes_with_similar_embeddings_get_orthogonal_hypervectors():
    (nodes,) = bind_nodes([ENCODER.embed_texts(["a red door", "a red door.", "A red door", "a red gate"])])
    assert np.abs(np.stack([compute_similarity(nodes, node) for node in nodes]) - np.eye(4)).max() < 0.05


@deterministic
@given(generate_graphs(min_score=0.5), st.tuples(*[st.integers(0, 255)] * 3))
def test_folded_scorer_equals_explicit_hypervector_similarity(graph, colour):
    frame = ENCODER.embed_images([np.full((32, 32, 3), colour, np.uint8)])
    activations = to_activation(CueMargins(ENCODER, [graph], ["a grey screen"])(frame))[0]
    encoded = build_hypervector_graph(graph)
    paths = [(cue, vector) for cue, weight, vector in enumerate_paths(encoded) if weight]
    activated = sum(activations[cue] * vector for cue, vector in paths)
    unfolded = compute_similarity(activated, encoded.encode_paths()) / compute_similarity(
        sum(vector for _, vector in paths), encoded.encode_paths()
    )
    folded = GraphScorer(ENCODER, [graph], ["a grey screen"]).compute_margins(frame)[0, 0]
    np.testing.assert_allclose(folded, to_margin(unfolded), atol=1e-6)
