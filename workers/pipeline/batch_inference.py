"""Embeds samples in one batch across streams."""

from collections.abc import Sequence

import numpy as np

from schemas.base import Float32Array
from workers.inference.protocols import Encoder
from workers.types import Sample


def embed_samples(encoder: Encoder, samples: Sequence[Sample]) -> list[Float32Array]:
    """Return an (images, dim) array for each sample. That of a still sample has no rows."""
    if not (images := [*sample.images for sample in samples]):
        return [np.empty((0, 0), np.float32) for _ in samples]
    offsets = np.cumsum([len(sample.images) for sample in samples[:-1]], dtype=int)
    return np.split(encoder.embed_images(images), offsets)
