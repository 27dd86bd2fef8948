"""Trains one class: encode its graph, train the edit, decode, then train the temporal head on the result."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import torch

from schemas.base import Float32Array
from schemas.graphs import Graph
from workers.inference.protocols import Encoder
from workers.missionhd.adjacency import apply_adjacency, build_adjacency, compute_outflow
from workers.missionhd.class_parameters import ClassParameters, hash_phrases
from workers.missionhd.cue_activation import CueMargins
from workers.missionhd.decoding import decode_edges
from workers.missionhd.encoding import HypervectorGraph, bind_nodes, embed_nodes
from workers.missionhd.library.loader import load_library
from workers.missionhd.scorer import GraphScorer, compute_cue_weights
from workers.missionhd.training.dataset import TrainingDataset
from workers.missionhd.training.optimization import train_edit, train_head


@dataclass(frozen=True)
class TrainingConfig:
    edge_threshold: float = 0.2
    rounds: int = 1
    seed: int = 0
    device: str = field(default_factory=lambda: "cuda" if torch.cuda.is_available() else "cpu")


class ClassTrainer:
    def __init__(self, encoder: Encoder, graph: Graph, normal: Sequence[str], config: TrainingConfig) -> None:
        self.graph = graph
        self.config = config
        self._encoder = encoder
        self._normal = normal
        features = embed_nodes(encoder, graph)
        self._nodes = bind_nodes(features)
        # To add edges, each disconnected cue gets a candidate edge to its most similar node in the next layer.
        similarity = (features[0] - features[0].mean(axis=0)) @ features[1].T
        self._candidate_edges = np.eye(len(features[1]), dtype=bool)[similarity.argmax(axis=1)]
        self._cue_margins = CueMargins(encoder, [graph], normal)

    def train_class(self, dataset: TrainingDataset) -> tuple[Graph, ClassParameters]:
        graph = self._refine_graph(dataset)
        scenes, radius = dataset.fit_scenes(self.config.seed)
        scores = self.build_scorer(graph).compute_margins(dataset.vectors)[:, 0]
        head = train_head(scores, dataset, self.config.seed, self.config.device)
        unseen_weights = self._compute_unseen_weights(graph)
        return graph, ClassParameters(scenes, radius, unseen_weights, hash_phrases(self._normal), head)

    def build_scorer(self, graph: Graph, arrays: dict[str, np.ndarray] | None = None) -> GraphScorer:
        return GraphScorer(self._encoder, [graph], self._normal, arrays)

    def _refine_graph(self, dataset: TrainingDataset) -> Graph:
        # A gate raises all of a class's margins when one cue matches, so irrelevant cues would predict the label.
        margins = self._cue_margins(dataset.vectors, use_gates=False)
        graph = HypervectorGraph(self._nodes, build_adjacency(self.graph))
        for _ in range(self.config.rounds):
            has_edge = graph.edges[0] > 0
            active_edges = np.where(has_edge.any(axis=1, keepdims=True), has_edge, self._candidate_edges)
            edit = train_edit(graph, active_edges, margins, dataset, self.config.seed, self.config.device)
            edges = decode_edges(graph, graph.encode_paths() + edit, self.config.edge_threshold)
            if compute_outflow(edges)[0].any():  # A dataset that contradicts every cue must not disconnect the class.
                graph = replace(graph, edges=edges)
        return apply_adjacency(self.graph, graph.edges).model_copy(update={"refined": True})

    def _compute_unseen_weights(self, refined: Graph) -> Float32Array:
        """Compute the cue weights for unseen scenes. Library cues suit any scene, so they keep full weight there."""
        weights = compute_cue_weights(self._encoder, refined)
        if refined.source == "generated":
            return weights
        is_library_cue = np.isin(refined.layers[0], [*entry.all_cues for entry in load_library()])
        is_removed_manually = (compute_cue_weights(self._encoder, self.graph) == 0) & (not self.graph.refined)
        weights = np.where(is_library_cue & ~is_removed_manually, weights.max(), weights)
        return weights / weights.sum()
