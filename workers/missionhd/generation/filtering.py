"""Filters candidate cues by their terms and embeddings."""

from collections.abc import Sequence

import numpy as np

from schemas.base import Float32Array
from workers.inference.protocols import Encoder
from workers.missionhd.background_prompts import EVERYDAY_PROMPTS
from workers.missionhd.cue_activation import compute_centred_similarity, embed_prompts
from workers.missionhd.phrase_analysis import PREPOSITIONS, extract_terms, split_qualifiers

MIN_TOPIC_SIMILARITY = 0.35
LOOKALIKE_SIMILARITY = 0.5
"""A cue that is this similar to a normal phrase, and more similar to it than to the topic, is a look-alike."""
DUPLICATE_SIMILARITY = 0.95
PARAPHRASE_SIMILARITY = 0.6
MAX_CUES = 24


class CueFilter:
    """Accumulates one class's cues. The topic is the label, the initial cues and the VLM's on-topic paraphrases."""

    def __init__(
        self, encoder: Encoder, label: str, cues: Sequence[str], paraphrases: Sequence[str], normal: Sequence[str]
    ) -> None:
        self.cues = list(cues)
        self._encoder = encoder
        self._label = label
        self._centre = embed_prompts(encoder, EVERYDAY_PROMPTS).mean(axis=0)
        self._normal = [*EVERYDAY_PROMPTS, *normal]
        self._topic = [label, *cues]
        if not extract_terms(label).negated:  # A small model paraphrases "no gloves" as "a hand".
            self._topic += [cue for cue in paraphrases if self._is_on_topic(cue, MIN_TOPIC_SIMILARITY / 2)]

    def add_cues(self, candidates: Sequence[str]) -> list[str]:
        """Add the candidates that are on topic and are neither look-alikes nor duplicates. Return those added."""
        initial_count = len(self.cues)
        for cue in candidates:
            if len(self.cues) < MAX_CUES and self._is_faithful(cue) and self._is_new(cue) and self._is_on_topic(cue):
                self.cues.append(cue)
        return self.cues[initial_count:]

    def add_paraphrases(self, candidates: Sequence[str], max_count: int) -> list[str]:
        """Call `add_cues` with up to `max_count` candidates that paraphrase the topic, most similar first."""
        if not candidates:
            return []
        similarities = self.compare_phrases(candidates, self._topic).max(axis=1)
        indices = np.argsort(-similarities, kind="stable")[:max_count]
        return self.add_cues([candidates[index] for index in indices if similarities[index] >= PARAPHRASE_SIMILARITY])

    def compare_phrases(self, first: Sequence[str], second: Sequence[str]) -> Float32Array:
        """Compute the (first, second) cosine similarities, centred on the everyday prompts."""
        left, right = embed_prompts(self._encoder, first), embed_prompts(self._encoder, second)
        return compute_centred_similarity(left, right, self._centre)

    def _is_on_topic(self, cue: str, min_similarity: float = MIN_TOPIC_SIMILARITY) -> bool:
        to_topic, to_normal = (float(self.compare_phrases([cue], side).max()) for side in (self._topic, self._normal))
        return to_topic >= min_similarity and to_normal < max(to_topic, LOOKALIKE_SIMILARITY)

    def _is_new(self, cue: str) -> bool:
        return bool(self.compare_phrases([cue], self.cues).max() < DUPLICATE_SIMILARITY)

    def _is_faithful(self, cue: str) -> bool:
        """Check that `cue` preserves the label's negation and qualifier, and is not a proper subset of its terms."""
        cue_terms, label = extract_terms(cue).terms, extract_terms(self._label)
        if label.negated:  # A cue that names the absent object would activate when the object is present.
            return not cue_terms & label.terms and self._is_on_topic(cue, PARAPHRASE_SIMILARITY)
        qualifiers = [extract_terms(text).terms - PREPOSITIONS for _, text in split_qualifiers(self._label)[:1]]
        return not cue_terms < label.terms and all(terms & cue_terms for terms in qualifiers if terms)
