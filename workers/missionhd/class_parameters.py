"""The parameters that refinement learns for one class besides its graph, and their stored format in a profile."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from schemas.base import Float32Array
from schemas.definitions import normalize_phrase
from schemas.errors import InputError
from schemas.graphs import Graph
from workers.missionhd.temporal_head import get_parameter_shapes

FORMAT_VERSION = 1
STORED_KEYS = {"scenes": "scenes", "radius": "radius", "unseen_weights": "elsewhere", "normal_hashes": "normal"}
"""The array name of each field in a profile. The temporal head's parameters are stored under their own keys."""
UNSEEN_SCENE_RADII = 1.5


@dataclass(frozen=True)
class ClassParameters:
    scenes: Float32Array
    """(count, dimensions): embeddings that represent the training footage."""
    radius: Float32Array
    """(1,): the cosine distance from `scenes` within which a frame is fully familiar."""
    unseen_weights: Float32Array
    """(cues,): the cue weights on unseen scenes."""
    normal_hashes: np.ndarray
    """(entries,): the hashes of the normal list at training time."""
    head: dict[str, Float32Array]
    """The temporal head's parameters; empty if it lowered the held-out AUC."""

    def compute_familiarity(self, vectors: Float32Array) -> Float32Array:
        """Map (frames, dimensions) to (frames,): 1 within `radius` of a scene, falling to 0 at `UNSEEN_SCENE_RADII`."""
        radii = (1 - (vectors @ self.scenes.T).max(axis=1)) / self.radius
        return np.clip((UNSEEN_SCENE_RADII - radii) / (UNSEEN_SCENE_RADII - 1), 0, 1)

    def to_arrays(self, graph: Graph) -> dict[str, np.ndarray]:
        arrays = {key: getattr(self, field) for field, key in STORED_KEYS.items()} | self.head
        return {f"{hash_graph(graph)}/{key}": array for key, array in arrays.items()}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray], graph: Graph, dimensions: int) -> Self | None:
        """Load the parameters that were trained on exactly this graph, if `arrays` has any."""
        prefix = f"{hash_graph(graph)}/"
        stored = {key.removeprefix(prefix): array for key, array in arrays.items() if key.startswith(prefix)}
        if not stored:
            return None
        if not _has_valid_arrays(stored, len(graph.layers[0]), dimensions):
            raise InputError(f"the profile is damaged: the arrays of class {graph.label!r} are missing or invalid")
        return cls(**{field: stored.pop(key) for field, key in STORED_KEYS.items()}, head=stored)


def hash_graph(graph: Graph) -> str:
    """Hash everything that affects the graph's scores, so that an edit invalidates its trained parameters."""
    edges = sorted((edge.source, edge.target, edge.score) for edge in graph.edges)
    return _hash_json([FORMAT_VERSION, graph.layers, edges, sorted(graph.lookalikes)]).hex()


def hash_phrases(phrases: Sequence[str]) -> np.ndarray:
    return np.array([int.from_bytes(_hash_json(normalize_phrase(phrase)), signed=True) for phrase in phrases], np.int64)


def _hash_json(value: object) -> bytes:
    return hashlib.sha256(json.dumps(value).encode()).digest()[:8]


def _has_valid_arrays(stored: Mapping[str, np.ndarray], cue_count: int, dimensions: int) -> bool:
    shapes = {key: array.shape for key, array in stored.items()}
    scenes_shape, normal_shape = shapes.pop("scenes", ()), shapes.pop("normal", ())
    required = {"radius": (1,), "elsewhere": (cue_count,)}
    allowed = (required, required | get_parameter_shapes(dimensions))
    if shapes not in allowed or scenes_shape[1:] != (dimensions,) or len(normal_shape) != 1:
        return False
    weights = stored["elsewhere"]
    return bool(scenes_shape[0] and stored["radius"][0] > 0 and weights.min() >= 0 and weights.max() > 0)
