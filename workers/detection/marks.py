"""The embeddings of a mark: exemplars of its incident, and the mean of the surrounding scene."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import inf
from typing import Self

import numpy as np

from schemas.base import Float32Array
from schemas.incidents import Incident
from schemas.marks import Mark
from schemas.profiles import Manifest, Profile
from workers.detection.observations import Observation

SCENE_RADIUS_S = 60.0
"""A mark uses the observations this long before and after its incident's peak."""
MAX_EXEMPLARS = 12


@dataclass(frozen=True, eq=False)
class EmbeddedMark:
    label: str
    true_label: str | None
    exemplars: Float32Array
    """(rows, 2, dim): the full frame, then the crop or the full frame again."""
    scene_mean: Float32Array
    """(2, dim)."""

    def to_bytes(self, encoder_name: str) -> bytes:
        """Serialize the arrays in the profile format, which is versioned and records the encoder."""
        arrays = {"exemplars": self.exemplars.astype(np.float16), "scene_mean": self.scene_mean.astype(np.float16)}
        return Profile(Manifest(encoder=encoder_name), arrays).to_bytes()

    @classmethod
    def from_bytes(cls, mark: Mark, data: bytes, encoder_name: str) -> Self | None:
        """Return None if `data` is from another encoder."""
        profile = Profile.from_bytes(data)
        arrays = {name: array.astype(np.float32) for name, array in profile.arrays.items()}
        return cls(mark.label, mark.true_label, **arrays) if profile.manifest.encoder == encoder_name else None


def embed_mark(incident: Incident, true_label: str | None, observations: Sequence[Observation]) -> EmbeddedMark:
    """Select the exemplars by farthest-point sampling from the peak. `observations` must include the peak."""
    nearby = [observation for observation in observations if abs(observation.t - incident.peak_s) <= SCENE_RADIUS_S]
    times = np.array([observation.t for observation in nearby])
    vectors = np.stack([observation.vectors[[0, -1]] for observation in nearby])
    is_inside = (times >= incident.start_s) & (times <= (inf if incident.end_s is None else incident.end_s))
    indices = [int(np.abs(times - incident.peak_s).argmin())]
    distances = np.where(is_inside, inf, 0.0)
    while len(indices) < MAX_EXEMPLARS:
        distances = np.minimum(distances, np.square(vectors - vectors[indices[-1]]).sum(axis=(1, 2)))
        if not distances.any():
            break
        indices.append(int(distances.argmax()))
    scene_mean = (vectors if is_inside.all() else vectors[~is_inside]).mean(axis=0)
    return EmbeddedMark(incident.label, true_label, vectors[indices], scene_mean)
