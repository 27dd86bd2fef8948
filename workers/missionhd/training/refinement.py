"""Graph refinement from labelled clips. A class's result is accepted only if its held-out AUC does not fall."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from sklearn.model_selection import StratifiedKFold

from schemas.base import Float32Array
from schemas.definitions import normalize_phrase
from schemas.errors import InputError
from schemas.graphs import Graph
from workers.inference.protocols import Encoder
from workers.missionhd.adjacency import get_connected_cues
from workers.missionhd.class_parameters import hash_graph
from workers.missionhd.scorer import GraphScorer
from workers.missionhd.temporal_head import LOG_ODDS_PER_COSINE
from workers.missionhd.training.class_trainer import ClassTrainer, TrainingConfig
from workers.missionhd.training.dataset import TrainingDataset

MIN_CLIPS = 3
"""A class needs this many positive clips, and this many negative ones."""
FOLD_COUNT = 3

type TrainingClip = tuple[Float32Array, frozenset[str]]
"""A clip's (frames, dimensions) embeddings, and the labels of the classes that occur in it."""
type NamedArrays = dict[str, np.ndarray]


@dataclass(frozen=True)
class RefinementResult:
    graphs: list[Graph]
    """Every input graph, in order, with the accepted refinements applied."""
    arrays: NamedArrays
    accepted: bool
    """Whether any class changed."""
    notes: list[str]


def refine_graphs(
    encoder: Encoder,
    graphs: Sequence[Graph],
    normal: Sequence[str],
    clips: Sequence[TrainingClip],
    *,
    progress: Callable[[float], None] | None = None,
    previous: NamedArrays | None = None,
    config: TrainingConfig | None = None,
) -> RefinementResult:
    """Refine each class independently. `previous` holds the active arrays; `progress` gets the completed fraction.

    Raises `InputError`, with the number of missing clips, if no class has enough.
    """
    clips = [clip for clip in clips if len(clip[0])]
    clip_labels = [set(map(normalize_phrase, labels)) for _, labels in clips]
    is_positive = [[normalize_phrase(graph.label) in labels for labels in clip_labels] for graph in graphs]
    shortages = [_describe_missing_clips(graph.label, flags) for graph, flags in zip(graphs, is_positive, strict=True)]
    notes = [shortage for shortage, flags in zip(shortages, is_positive, strict=True) if shortage and any(flags)]
    if all(shortages):
        required = f"it takes {MIN_CLIPS} clips that show an abnormal class and {MIN_CLIPS} that do not"
        raise InputError(f"not enough clips to refine: {'; '.join(notes) or f'{required}, and none shows one'}")
    results, arrays = list(graphs), dict(previous or {})
    trainable_indices = [index for index, shortage in enumerate(shortages) if not shortage]
    step_count = len(trainable_indices) * (FOLD_COUNT + 1)
    steps = iter(range(1, step_count + 1))

    def report_step() -> None:
        if progress:
            progress(next(steps) / step_count)

    for index in trainable_indices:
        trainer = ClassTrainer(encoder, graphs[index], normal, config or TrainingConfig())
        dataset = TrainingDataset([vectors for vectors, _ in clips], is_positive[index])
        results[index], class_arrays, note = _refine_class(trainer, dataset, previous, report_step)
        report_step()
        arrays |= class_arrays
        notes.append(note)
    graph_hashes = set(map(hash_graph, results))
    arrays = {key: array for key, array in arrays.items() if key.partition("/")[0] in graph_hashes}
    accepted = any(result is not graph for result, graph in zip(results, graphs, strict=True))
    return RefinementResult(results, arrays, accepted, notes)


def compute_log_odds(scorer: GraphScorer, vectors: Float32Array) -> Float32Array:
    """Compute one clip's uncalibrated (frames, classes) log-odds from the graphs and the temporal heads."""
    margins = scorer.compute_margins(vectors)
    return LOG_ODDS_PER_COSINE * margins + scorer.create_temporal_state().process_frames(vectors, margins)


def _refine_class(
    trainer: ClassTrainer, dataset: TrainingDataset, previous: NamedArrays | None, report_fold: Callable[[], None]
) -> tuple[Graph, NamedArrays, str]:
    """Cross-validate against the active graph, then train on every clip unless the AUC fell. Also return a note."""
    active_scorer = trainer.build_scorer(trainer.graph, previous)
    splitter = StratifiedKFold(FOLD_COUNT, shuffle=True, random_state=trainer.config.seed)
    fold_aucs = []
    for train_indices, test_indices in splitter.split(dataset.is_positive, dataset.is_positive):
        graph, parameters = trainer.train_class(dataset.select_clips(train_indices))
        variants = (replace(parameters, head={}), parameters)
        scorers = [active_scorer, *(trainer.build_scorer(graph, variant.to_arrays(graph)) for variant in variants)]
        fold_aucs.append([_compute_clip_auc(scorer, dataset.select_clips(test_indices)) for scorer in scorers])
        report_fold()
    active_auc, graph_auc, head_auc = np.mean(fold_aucs, axis=0).round(6)
    refined_auc = max(graph_auc, head_auc)
    auc_summary = f"AUC on held-out clips {active_auc:.1%} before, {refined_auc:.1%} after"
    if refined_auc < active_auc:
        return trainer.graph, {}, f"{trainer.graph.label}: left as it was ({auc_summary})"
    graph, parameters = trainer.train_class(dataset)
    parameters = parameters if head_auc >= graph_auc else replace(parameters, head={})
    cue_summary = f"{len(get_connected_cues(graph))} of {len(graph.layers[0])} cues kept"
    return graph, parameters.to_arrays(graph), f"{graph.label}: refined, {cue_summary} ({auc_summary})"


def _compute_clip_auc(scorer: GraphScorer, dataset: TrainingDataset) -> float:
    peaks = np.array([compute_log_odds(scorer, clip).max() for clip in dataset.clips])
    return float(np.sign(peaks[dataset.is_positive, None] - peaks[~dataset.is_positive]).mean() + 1) / 2


def _describe_missing_clips(label: str, is_positive: Sequence[bool]) -> str:
    """Describe how many more clips the class needs. Return an empty string if it has enough."""
    missing = {"with": MIN_CLIPS - sum(is_positive), "without": MIN_CLIPS - (len(is_positive) - sum(is_positive))}
    clauses = [f"{count} more clip{'s' * (count > 1)} {side} it" for side, count in missing.items() if count > 0]
    return f"{label!r} needs {' and '.join(clauses)}" if clauses else ""
