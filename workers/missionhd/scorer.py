"""Scores frames against every class's graph, without torch."""

from collections.abc import Mapping, Sequence
from itertools import compress

import numpy as np

from schemas.base import Float32Array
from schemas.errors import InputError
from schemas.graphs import Graph
from workers.inference.protocols import Encoder
from workers.missionhd.adjacency import build_adjacency, format_strongest_paths
from workers.missionhd.class_parameters import ClassParameters
from workers.missionhd.cue_activation import CueMargins, to_activation, to_margin
from workers.missionhd.encoding import HypervectorGraph, bind_nodes, embed_nodes
from workers.missionhd.temporal_head_state import TemporalHeadState

MAX_PATHS = 3


def compute_cue_weights(encoder: Encoder, graph: Graph) -> Float32Array:
    """Compute each cue's weight in the class's score, as (cues,) with a sum of 1."""
    nodes = bind_nodes(embed_nodes(encoder, graph))
    weights = HypervectorGraph(nodes, build_adjacency(graph)).compute_cue_similarities()
    if not weights.any():
        raise InputError(f"the graph of {graph.label!r} has no path from a cue to the class")
    return weights / weights.sum()


class GraphScorer:
    def __init__(
        self,
        encoder: Encoder,
        graphs: Sequence[Graph],
        normal: Sequence[str],
        refinement: Mapping[str, np.ndarray] | None = None,
        labels: Sequence[str] = (),
    ) -> None:
        """`refinement` holds the arrays from `refine_graphs`. They do not apply to graphs added or edited later.

        `labels` names the classes in the results. It defaults to the graphs' labels, and does not affect a score.
        """
        self.labels = list(labels) or [graph.label for graph in graphs]
        self._normal = list(normal)
        self._parameters: dict[int, ClassParameters] = {}
        if not graphs:
            return
        self._cue_margins = CueMargins(encoder, graphs, normal)
        self._cue_weights = np.concatenate([compute_cue_weights(encoder, graph) for graph in graphs])
        self._cue_offsets = np.cumsum([0] + [len(graph.layers[0]) for graph in graphs])
        self._paths = [*format_strongest_paths(graph) for graph in graphs]
        for index, graph in enumerate(graphs):
            if parameters := ClassParameters.from_arrays(refinement or {}, graph, self._cue_margins.dimensions):
                self._parameters[index] = parameters

    def compute_margins(self, vectors: Float32Array) -> Float32Array:
        """Map (frames, dimensions) to (frames, classes): each class's margin over normal, in cosine units."""
        if not self.labels or not len(vectors):
            return np.zeros((len(vectors), len(self.labels)), np.float32)
        return to_margin(np.add.reduceat(self._compute_contributions(vectors), self._cue_offsets[:-1], axis=1))

    def get_strongest_paths(self, vector: Float32Array, label: str) -> list[str]:
        """Return the paths that contribute most to the frame's score for `label`, in descending order."""
        if label not in self.labels:
            return []
        cues = self._get_cue_slice(self.labels.index(label))
        contributions = self._compute_contributions(vector[None])[0, cues]
        top_indices = np.argsort(-contributions, kind="stable")[:MAX_PATHS]
        return [self._paths[cues][index] for index in top_indices if contributions[index] >= contributions.max() / 3]

    def find_overlaps(self) -> dict[str, list[str]]:
        """Map each label to the normal entries that the encoder cannot distinguish from the class's cues."""
        rows = self._cue_margins.overlaps if self.labels else []
        return {label: list(compress(self._normal, row)) for label, row in zip(self.labels, rows, strict=True)}

    def create_temporal_state(self) -> TemporalHeadState:
        return TemporalHeadState(self._parameters, self._normal)

    def _compute_contributions(self, vectors: Float32Array) -> Float32Array:
        """Compute each cue's term in δ(activated paths, H_G), as (frames, cues)."""
        activations = to_activation(self._cue_margins(vectors))
        contributions = activations * self._cue_weights
        for index, parameters in self._parameters.items():
            cues = self._get_cue_slice(index)
            unfamiliarity = 1 - parameters.compute_familiarity(vectors)[:, None]
            weights = (1 - unfamiliarity) * self._cue_weights[cues] + unfamiliarity * parameters.unseen_weights
            contributions[:, cues] = activations[:, cues] * weights
        return contributions

    def _get_cue_slice(self, class_index: int) -> slice:
        return slice(self._cue_offsets[class_index], self._cue_offsets[class_index + 1])
