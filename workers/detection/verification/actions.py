"""Evidence, in log-odds, from how much a clip resembles a class's cues to the video encoder."""

from collections.abc import Mapping

import numpy as np

from schemas.graphs import Graph

MIN_MOTION = 0.5
"""Only a class whose graph has at least this `motion` is an action."""
EVERYDAY_ACTIONS = (
    "walking",
    "standing and talking",
    "sitting down",
    "standing up",
    "picking something up",
    "lying down in bed",
    "hugging",
    "shaking hands",
    "waving hands",
    "dancing",
    "shopping",
    "working at a desk",
    "carrying a box",
    "cleaning the floor",
    "cars driving on a road",
    "riding a bike",
    "an empty room",
    "trees moving in the wind",
    "giving a high five",
    "exercising",
)
"""Model-written."""
CONTRAST_COUNT = 5
"""The cues are compared with this many of the best-matching everyday actions and look-alikes."""
NEUTRAL_MARGIN = -0.01
LOG_ODDS_PER_COSINE = 60.0
MAX_EVIDENCE = 2.0


def list_action_prompts(graph: Graph) -> list[str]:
    return [*graph.layers[0], *graph.lookalikes, *EVERYDAY_ACTIONS] if graph.motion >= MIN_MOTION else []


def compute_action_evidence(graph: Graph, similarities: Mapping[str, float]) -> float:
    """Return 0 unless `similarities` has all of the graph's prompts."""
    prompts = list_action_prompts(graph)
    if not prompts or not all(prompt in similarities for prompt in prompts):
        return 0.0
    cues, contrasts = np.split([similarities[prompt] for prompt in prompts], [len(graph.layers[0])])
    margin = cues.mean() - np.sort(contrasts)[-CONTRAST_COUNT:].mean()
    return graph.motion * float(np.clip(LOG_ODDS_PER_COSINE * (margin - NEUTRAL_MARGIN), -MAX_EVIDENCE, MAX_EVIDENCE))
