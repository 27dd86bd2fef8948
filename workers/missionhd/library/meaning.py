"""Scores a phrase against every library class, by kernel ridge regression on sentence embeddings.

The nearest example is not enough: the sentence encoder embeds all the words that it does not know close together.
Regression gives such a word a low score, because the examples around it belong to different classes.
"""

from functools import lru_cache

import numpy as np
from scipy.linalg import solve

from schemas.base import Float32Array
from workers.inference.protocols import Encoder
from workers.missionhd.background_prompts import EVERYDAY_PROMPTS
from workers.missionhd.cue_activation import compute_centred_similarity
from workers.missionhd.library.loader import load_library, load_wordings
from workers.missionhd.phrase_analysis import extract_terms, generalize_persons

RIDGE_PENALTY = 0.1
GENERIC_CLASSES = frozenset({"person", "animal", "vehicle"})
"""Phrases that resemble these are narrower than them, as "a van" is, so their names are examples of no class."""


def score_classes(phrase: str, encoder: Encoder) -> dict[str, float]:
    """Return a score for each class name: about 1 if `phrase` means that class, and about 0 if it does not."""
    examples, coefficients = _fit_classifier(encoder)  # type: ignore[arg-type]  # Encoders hash by identity.
    scores = _compute_kernel(encoder.embed_sentences([generalize_persons(phrase)]), examples) @ coefficients
    return {entry.name: float(score) for entry, score in zip(load_library(), scores[0], strict=True)}


@lru_cache(1)
def _fit_classifier(encoder: Encoder) -> tuple[Float32Array, Float32Array]:
    """Return the examples' embeddings, and their coefficients as (examples, classes)."""
    class_names = _collect_examples()
    examples = encoder.embed_sentences(list(class_names))
    targets = np.array([[entry.name == name for entry in load_library()] for name in class_names.values()], np.float32)
    kernel = _compute_kernel(examples, examples) + RIDGE_PENALTY * np.eye(len(examples), dtype=np.float32)
    return examples, solve(kernel, targets, assume_a="pos")


def _collect_examples() -> dict[str, str | None]:
    """Map each example phrase to the name of its class, or to None if it means no class."""
    entries, wordings = load_library(), load_wordings()
    negations = [f"no {entry.name}" for entry in entries if not extract_terms(entry.name).negated]
    lookalikes = [*entry.lookalikes for entry in entries]
    examples: dict[str, str | None] = dict.fromkeys([*wordings.unmatched, *EVERYDAY_PROMPTS, *lookalikes, *negations])
    for entry in entries:
        phrases = [*entry.names, *wordings.paraphrases.get(entry.name, [])]
        examples |= dict.fromkeys(phrases, None if entry.name in GENERIC_CLASSES else entry.name)
    return examples


def _compute_kernel(vectors: Float32Array, examples: Float32Array) -> Float32Array:
    return np.exp(compute_centred_similarity(vectors, examples, examples.mean(axis=0)) - 1)
