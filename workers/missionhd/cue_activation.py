"""Cue activations from a frame's embedding: the sensor node, which the paper's formulas omit."""

from collections.abc import Sequence

import numpy as np
from scipy.sparse import block_diag, csr_array

from schemas.base import Float32Array
from schemas.graphs import Graph
from workers.inference.protocols import Encoder
from workers.missionhd.background_prompts import EVERYDAY_PROMPTS, OCCASIONAL_PROMPTS
from workers.missionhd.phrase_analysis import extract_terms

PROMPT_TEMPLATE = "cctv footage of {}"

# Each negative has a fixed weight, so a longer normal list can only lower a margin.
EVERYDAY_WEIGHT = 0.03
OCCASIONAL_WEIGHT = 0.01
LOOKALIKE_WEIGHT = 0.045
NORMAL_WEIGHT = 0.12
NORMAL_SIMILARITY_RANGE = (0.4, 0.75)
"""Across this range of similarity to a cue, a normal entry's weight rises to 1: the cue must then outscore it."""
MIN_GATED_AFFINITY = -0.15
"""A normal entry with a higher affinity to a class is gated: it applies only to frames that match it better than every
cue of the class. The other entries paraphrase an everyday prompt or a look-alike, and apply to all frames."""
GATE_WIDTH = 0.01
"""In cosine units: the lead over the class's best cue at which gated entries reach their full weight."""
GATE_TEMPERATURE = 0.002
MAX_EVERYDAY_SIMILARITY = 0.9
"""An everyday prompt this similar to a cue is not a negative for it, because the operator defined it as abnormal."""
MAX_OCCASIONAL_SIMILARITY = 0.75
"""The same for an occasional prompt, which is more likely to be what an operator asks about."""
NEGATIVE_TEMPERATURE = 0.01
CUE_TEMPERATURE = 0.007
"""In cosine units. Cues within about this much of the best one share the class's score."""
TYPICAL_CUE_DISTANCE = 0.4
"""From the mean everyday prompt. More distant cues vary more on any footage, so their margins are scaled down."""


def embed_prompts(encoder: Encoder, phrases: Sequence[str]) -> Float32Array:
    return encoder.embed_texts([PROMPT_TEMPLATE.format(phrase) for phrase in phrases])


class CueMargins:
    """Computes each cue's similarity to a frame minus the weighted log-sum-exp of its negatives' similarities.

    A cue's negatives are the background prompts, the normal list and its class's look-alikes, but no other class.
    """

    def __init__(self, encoder: Encoder, graphs: Sequence[Graph], normal: Sequence[str]) -> None:
        shared = embed_prompts(encoder, [*EVERYDAY_PROMPTS, *OCCASIONAL_PROMPTS, *normal])
        per_graph = [embed_prompts(encoder, [*graph.layers[0], *graph.lookalikes]) for graph in graphs]
        cues = [vectors[: len(graph.layers[0])] for graph, vectors in zip(graphs, per_graph, strict=True)]
        lookalikes = [vectors[len(graph.layers[0]) :] for graph, vectors in zip(graphs, per_graph, strict=True)]
        self._cues = np.concatenate(cues)
        self._negatives = np.concatenate([shared, *lookalikes])
        self.dimensions = self._cues.shape[1]
        self._normal_rows = slice(len(shared) - len(normal), len(shared))
        everyday, occasional, normal_vectors = np.split(shared, [len(EVERYDAY_PROMPTS), self._normal_rows.start])
        centre = everyday.mean(axis=0)
        distances = np.linalg.norm(self._cues - centre, axis=1)
        self._scale = TYPICAL_CUE_DISTANCE / np.maximum(distances, TYPICAL_CUE_DISTANCE * 0.75)
        is_everyday = compute_centred_similarity(self._cues, everyday, centre) < MAX_EVERYDAY_SIMILARITY
        is_occasional = compute_centred_similarity(self._cues, occasional, centre) < MAX_OCCASIONAL_SIMILARITY
        background_weights = EVERYDAY_WEIGHT * is_everyday, OCCASIONAL_WEIGHT * is_occasional
        normal_weights = _compute_normal_weights(self._cues, normal_vectors, centre)
        comparisons = [
            _compare_vectors(normal_vectors, *group, everyday) for group in zip(cues, lookalikes, strict=True)
        ]
        similarities, affinities = np.stack(comparisons, axis=1)
        self.overlaps = (similarities >= NORMAL_SIMILARITY_RANGE[0]) & (affinities > 0)
        """(classes, normal entries): whether the entry is nearer to the class's cues than to any harmless scene."""
        self._is_gated = affinities > MIN_GATED_AFFINITY
        self._class_indices = np.repeat(np.arange(len(graphs)), list(map(len, cues)))
        self._cue_offsets = np.cumsum([0, *map(len, cues[:-1])])
        self._gated_weights = normal_weights * self._is_gated[self._class_indices]
        self._shared_weights = np.hstack([*background_weights, normal_weights - self._gated_weights])
        blocks = [_compute_lookalike_weights(*group, centre) for group in zip(graphs, cues, lookalikes, strict=True)]
        self._lookalike_weights = block_diag(list(map(csr_array, blocks)), "csr")

    def __call__(self, vectors: Float32Array, *, use_gates: bool = True) -> Float32Array:
        """Map (frames, dimensions) to (frames, cues) in cosine units, with every class's cues in order.

        Without `use_gates`, every normal entry applies to all frames, so no cue's margin depends on another cue.
        """
        to_cues, to_negatives = self._cues @ vectors.T, (self._negatives @ vectors.T).astype(np.float64)
        terms = np.exp(to_negatives / NEGATIVE_TEMPERATURE)
        normal = self._normal_rows
        sums = self._shared_weights @ terms[: normal.stop] + self._lookalike_weights @ terms[normal.stop :]
        gates = self._compute_gates(to_cues, to_negatives[normal]) if use_gates else 1
        sums += gates * (self._gated_weights @ terms[normal])
        return ((to_cues - NEGATIVE_TEMPERATURE * np.log(sums)).T * self._scale).astype(np.float32)

    def _compute_gates(self, to_cues: Float32Array, to_normal: np.ndarray) -> np.ndarray:
        """Compute (cues, frames) factors from 0 to 1, from the soft maximum of each class's gated entries."""
        sums = np.maximum(self._is_gated @ np.exp(to_normal / GATE_TEMPERATURE), np.finfo(np.float64).tiny)
        leads = GATE_TEMPERATURE * np.log(sums) - np.maximum.reduceat(to_cues, self._cue_offsets)
        return np.clip(leads / GATE_WIDTH, 0, 1)[self._class_indices]


def compute_affinity(encoder: Encoder, phrase: str, cues: Sequence[str], lookalikes: Sequence[str]) -> float:
    """Return the similarity of `phrase` to the nearest cue, minus that to the nearest look-alike or everyday prompt."""
    groups = [embed_prompts(encoder, group) for group in ([phrase], cues, lookalikes, EVERYDAY_PROMPTS)]
    return float(_compare_vectors(*groups)[1, 0])


def to_activation(margins: Float32Array) -> np.ndarray:
    return np.exp(margins.astype(np.float64) / CUE_TEMPERATURE)


def to_margin(activations: np.ndarray) -> Float32Array:
    """Convert activations, or a weighted mean of them, back to cosine units: the inverse of `to_activation`."""
    return (CUE_TEMPERATURE * np.log(activations)).astype(np.float32)


def compute_centred_similarity(first: Float32Array, second: Float32Array, centre: Float32Array) -> Float32Array:
    """Compute (first, second) cosine similarities about `centre`. About the origin, all texts are similar."""
    left, right = first - centre, second - centre
    norms = np.outer(np.linalg.norm(left, axis=1), np.linalg.norm(right, axis=1))
    return left @ right.T / np.maximum(norms, 1e-9)


def _compare_vectors(
    phrases: Float32Array, cues: Float32Array, lookalikes: Float32Array, everyday: Float32Array
) -> Float32Array:
    """Compute (2, phrases): the similarities to the nearest cue, and the affinities."""
    centre, harmless = everyday.mean(axis=0), np.concatenate([everyday, lookalikes])
    to_cues, to_harmless = (compute_centred_similarity(phrases, side, centre).max(axis=1) for side in (cues, harmless))
    return np.stack([to_cues, to_cues - to_harmless])


def _compute_normal_weights(cues: Float32Array, normal: Float32Array, centre: Float32Array) -> np.ndarray:
    return NORMAL_WEIGHT ** np.interp(compute_centred_similarity(cues, normal, centre), NORMAL_SIMILARITY_RANGE, (1, 0))


def _compute_lookalike_weights(
    graph: Graph, cues: Float32Array, lookalikes: Float32Array, centre: Float32Array
) -> np.ndarray:
    if extract_terms(graph.label).negated:  # An absence is detectable only as dissimilarity to the look-alikes.
        return _compute_normal_weights(cues, lookalikes, centre)
    return np.full((len(cues), len(lookalikes)), LOOKALIKE_WEIGHT)
