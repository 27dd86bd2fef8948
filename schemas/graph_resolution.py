"""Precedence between a class's stored graph and its graph in the profile."""

import hashlib
from collections.abc import Collection, Iterable, Mapping

import numpy as np

from schemas.definitions import normalize_phrase
from schemas.graphs import Graph
from schemas.profiles import ORIGINS, Profile


def resolve_graphs(stored: Iterable[Graph], profile: Profile | None) -> dict[str, Graph]:
    """Return the active graph of each class that has a stored or a profile graph, by normalized label.

    A stored graph overrides the profile's if it is an edit that is not among the profile's origins, or if the
    profile's graph is only the label's words.
    """
    graphs = {normalize_phrase(graph.label): graph for graph in (profile.manifest.graphs if profile else [])}
    trained_labels = {label for label, graph in graphs.items() if graph.source != "words"}
    origins = profile.get_arrays(ORIGINS) if profile else {}
    for graph in stored:
        label = normalize_phrase(graph.label)
        if label not in trained_labels or (graph.source == "edited" and _compute_digest(graph) not in origins):
            graphs[label] = graph
    return graphs


def find_entry_graph(label: str, subject: str, resolved: Mapping[str, Graph]) -> Graph | None:
    """Return the entry's own graph if it is edited or refined, and otherwise the graph of its `subject`."""
    own = resolved.get(normalize_phrase(label))
    return own if own and (own.source == "edited" or own.refined) else resolved.get(normalize_phrase(subject))


def add_graph_origins(profile: Profile, stored: Iterable[Graph]) -> Profile:
    """Return a copy of `profile` that records `stored` as the graphs that it overrides."""
    origins = {f"{ORIGINS}/{_compute_digest(graph)}": np.zeros(1, np.uint8) for graph in stored}
    return Profile(profile.manifest, profile.arrays | origins)


def exclude_graphs(profile: Profile, normalized_labels: Collection[str]) -> Profile:
    graphs = [graph for graph in profile.manifest.graphs if normalize_phrase(graph.label) not in normalized_labels]
    return Profile(profile.manifest.model_copy(update={"graphs": graphs}), profile.arrays)


def _compute_digest(graph: Graph) -> str:
    return hashlib.sha256(graph.model_dump_json(exclude_defaults=True).encode()).hexdigest()[:32]
