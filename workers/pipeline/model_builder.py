"""Builds a `DetectionModel` from definitions, graphs and a profile."""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from schemas.base import Float32Array
from schemas.conditions import Conditions
from schemas.definitions import UNUSUAL, Definitions, normalize_phrase
from schemas.errors import InputError
from schemas.graph_resolution import find_entry_graph, resolve_graphs
from schemas.graphs import Edge, Graph
from schemas.profiles import Profile
from workers.detection.calibration.embedding_bank import MIN_NOVELTY_ROWS, EmbeddingBank, NoveltyModel
from workers.detection.detection_model import DetectionModel
from workers.detection.object_rules.subject_matcher import SubjectMatcher
from workers.inference.protocols import Encoder
from workers.missionhd.background_prompts import EVERYDAY_PROMPTS
from workers.missionhd.cue_activation import compute_centred_similarity, embed_prompts
from workers.missionhd.library.lookup import find_graph
from workers.missionhd.object_graphs import CROP_PROMPT_TEMPLATE, build_object_graph
from workers.missionhd.scorer import GraphScorer

RELATED_CLASS_SIMILARITY = 0.55
UNUSUAL_CUES = [
    "a fire",
    "thick smoke",
    "an explosion",
    "a flooded floor",
    "people fighting",
    "a person lying on the floor",
    "a person holding a gun",
    "a person climbing over a fence",
    "a person smashing a window",
    "people running in panic",
    "a car crash",
    "a large animal",
]
"""Model-written cues, which score `unusual` before a camera has a baseline."""


def build_detection_model(
    encoder: Encoder, definitions: Definitions, graphs: Iterable[Graph] = (), profile: Profile | None = None
) -> DetectionModel:
    """Resolve the stored `graphs` against the profile's, and use the library for the remaining classes.

    This embeds texts, so do not call it on a thread that processes samples.
    """
    if profile:
        profile.require_encoder(encoder.name)
    resolved = resolve_graphs(graphs, profile)
    bank = EmbeddingBank.from_arrays(arrays) if profile and (arrays := profile.get_arrays("memory")) else None
    novelty = NoveltyModel(bank) if bank and len(bank) >= MIN_NOVELTY_ROWS else None
    classes = {label: each for label in definitions.abnormal if not (each := definitions.get_conditions(label)).objects}
    subjects = [normalize_phrase(each.subject) for each in classes.values()]
    unusual_index = subjects.index(UNUSUAL) if UNUSUAL in subjects else None
    unusual_requested = not definitions.abnormal or unusual_index is not None
    if unusual_index is None and (unusual_requested or novelty):
        unusual_index, classes[UNUSUAL] = len(classes), Conditions(subject=UNUSUAL)
    class_graphs = [_select_graph(label, each.subject, resolved, encoder) for label, each in classes.items()]
    refinement = profile.get_arrays("refinement") if profile else {}
    text_encoder = _MemoizedTextEncoder(encoder)
    build_scorer = partial(GraphScorer, text_encoder, class_graphs, refinement=refinement, labels=list(classes))
    normal_subjects = tuple(each.subject for each in definitions.list_normal_conditions())
    scorer = build_scorer(normal_subjects)
    if bank and (actual := bank.embeddings.shape[-1]) != embed_prompts(encoder, EVERYDAY_PROMPTS[:1]).shape[-1]:
        raise InputError(f"the profile is damaged: its embeddings have {actual} dimensions, unlike the encoder's")
    return DetectionModel(
        encoder_name=encoder.name,
        definitions=definitions,
        graphs={
            label: each.model_copy(update={"label": label}) for label, each in zip(classes, class_graphs, strict=True)
        },
        scorer=scorer,
        related_classes=_find_related_classes(encoder, class_graphs, list(classes.values()), unusual_index),
        unusual_index=unusual_index,
        profile_novelty=novelty,
        unusual_requested=unusual_requested,
        normal_subjects=normal_subjects,
        build_scorer=build_scorer,
        subject_matchers={
            label: _build_subject_matcher(label, each, resolved, encoder)
            for label in definitions.abnormal
            if (each := definitions.get_conditions(label)).objects and each.match_subject
        },
    )


class _MemoizedTextEncoder:
    """Keeps one model's text embeddings, so that its scorer can be built again while samples are processed."""

    def __init__(self, encoder: Encoder) -> None:
        self._encoder = encoder
        self._vectors: dict[str, Float32Array] = {}

    def __getattr__(self, name: str) -> Any:
        return getattr(self._encoder, name)

    def embed_sentences(self, texts: Sequence[str]) -> Float32Array:
        return self._encoder.embed_sentences(texts)

    def embed_texts(self, texts: Sequence[str]) -> Float32Array:
        if missing := [text for text in dict.fromkeys(texts) if text not in self._vectors]:
            self._vectors.update(zip(missing, self._encoder.embed_texts(missing), strict=True))
        return np.stack([self._vectors[text] for text in texts]) if texts else self._encoder.embed_texts(texts)


def _select_graph(label: str, subject: str, resolved: dict[str, Graph], encoder: Encoder) -> Graph:
    """Return a graph labelled `subject`, from `resolved` or else from the library."""
    if graph := find_entry_graph(label, subject, resolved):
        return graph.model_copy(update={"label": subject})
    if normalize_phrase(subject) == UNUSUAL:
        edges = [Edge(source=cue, target=subject) for cue in UNUSUAL_CUES]
        return Graph(label=subject, source="library", layers=[UNUSUAL_CUES, [subject]], edges=edges)
    return find_graph(subject, encoder)


def _build_subject_matcher(
    label: str, conditions: Conditions, resolved: dict[str, Graph], encoder: Encoder
) -> SubjectMatcher:
    """Use the entry's graph only if it is edited, because a generated graph describes whole scenes."""
    graph = resolved.get(normalize_phrase(label))
    if graph is None or graph.source != "edited":
        graph = build_object_graph(conditions.subject, conditions.objects)
    phrases = graph.layers[0], graph.lookalikes or [f"a {name}" for name in conditions.objects]
    cues, contrasts = (encoder.embed_texts([CROP_PROMPT_TEMPLATE.format(each) for each in group]) for group in phrases)
    return SubjectMatcher(graph.model_copy(update={"label": label}), cues, contrasts)


def _find_related_classes(
    encoder: Encoder, graphs: list[Graph], conditions: list[Conditions], unusual_index: int | None
) -> NDArray[np.bool_]:
    """Relate classes that have similar cues and equal conditions. A rule with other conditions is a separate alert."""
    if not graphs:
        return np.zeros((0, 0), np.bool_)
    centroids = np.stack([embed_prompts(encoder, graph.layers[0]).mean(axis=0) for graph in graphs])
    background = embed_prompts(encoder, EVERYDAY_PROMPTS).mean(axis=0)
    related = compute_centred_similarity(centroids, centroids, background) > RELATED_CLASS_SIMILARITY
    keys = np.array([each.model_dump_json(exclude={"subject"}) for each in conditions])
    related &= keys[:, None] == keys
    np.fill_diagonal(related, True)
    if unusual_index is not None:  # Every named class explains `unusual`, and `unusual` explains no other class.
        related[:, unusual_index], related[unusual_index] = False, True
    return related
