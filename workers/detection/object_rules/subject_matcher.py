"""Scores the crop of a tracked object against an entry's graph."""

from dataclasses import dataclass

from schemas.base import Float32Array
from schemas.graphs import Graph

LOG_ODDS_PER_COSINE = 100.0
"""About the scale at which SigLIP and CLIP were trained."""


@dataclass(frozen=True, eq=False)
class SubjectMatcher:
    graph: Graph
    cues: Float32Array
    """(cues, dimensions)."""
    contrasts: Float32Array
    """(contrasts, dimensions): the same object with other attributes."""

    def score_crop(self, vector: Float32Array) -> float:
        """Return the log-odds of the best cue against the best contrast."""
        return LOG_ODDS_PER_COSINE * float((self.cues @ vector).max() - (self.contrasts @ vector).max())
