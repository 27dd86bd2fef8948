"""Trains a profile on labelled clips: refined graphs, and an embedding bank of normal footage."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from schemas.base import Float32Array
from schemas.definitions import UNUSUAL, Definitions, Lists, normalize_phrase
from schemas.errors import InputError
from schemas.graphs import Graph
from schemas.profiles import Manifest, Profile
from schemas.refinement_steps import RefinementStep
from schemas.sampling import SAMPLES_PER_S
from workers.detection.calibration.embedding_bank import MIN_NOVELTY_ROWS, EmbeddingBank
from workers.detection.observations import Observation, ObservationBuilder
from workers.inference.protocols import Encoder, VisionModels
from workers.pipeline.file_embedding import embed_files
from workers.pipeline.file_scanner import FileProgressCallback
from workers.pipeline.model_builder import build_detection_model
from workers.pipeline.sample_format import EmbeddedSample
from workers.video.pool.messages import FileOpened
lazy from workers.missionhd.training.refinement import refine_graphs

MAX_BANK_ROWS = 2048


@dataclass(frozen=True)
class LabelledClip:
    observations: list[Observation]
    labels: frozenset[str]
    """The classes that occur anywhere in the clip. Empty for a normal clip."""


@dataclass(frozen=True)
class ProfileTrainingResult:
    profile: Profile
    notes: list[str]
    accepted: bool
    """Whether training added anything to the profile."""


def observe_videos(
    models: VisionModels,
    paths: Iterable[Path],
    progress: FileProgressCallback | None = None,
    cache_dir: Path | None = None,
) -> Iterator[list[Observation]]:
    """Yield each video's observations in the order of `paths`; an empty list if it cannot be read completely."""
    paths = list(paths)
    in_progress: dict[int, tuple[ObservationBuilder, list[Observation], float | None]] = {}
    finished: dict[int, list[Observation]] = {}
    next_index = 0
    for index, message in embed_files(models, paths, cache_dir):
        if isinstance(message, FileOpened):
            in_progress[index] = ObservationBuilder(), [], message.duration_s
        elif isinstance(message, EmbeddedSample):
            builder, observations, duration_s = in_progress[index]
            if observation := builder.add_sample(message.sample, message.vectors):
                observations.append(observation)
            if progress:
                progress(paths[index], message.sample.t, duration_s)
        else:
            state = in_progress.pop(index, None)
            finished[index] = state[1] if state and not message.error else []
        while next_index in finished:
            yield finished.pop(next_index)
            next_index += 1


def get_full_frame_vectors(observations: Sequence[Observation]) -> Float32Array:
    """Return (frames, dim) without consecutive duplicates, which is what the temporal head gets on a live stream."""
    vectors = np.stack([observation.vectors[0] for observation in observations])
    return vectors[np.r_[True, (vectors[1:] != vectors[:-1]).any(axis=1)]]


def learn_profile(
    encoder: Encoder,
    lists: Lists,
    clips: Sequence[LabelledClip],
    graphs: Iterable[Graph] = (),
    base: Profile | None = None,
    progress: Callable[[str, float], None] | None = None,
) -> ProfileTrainingResult:
    """Extend `base` from `clips`. If they are too few, raise `InputError` with the amount that is missing."""
    definitions = Definitions(**dict(lists))
    model = build_detection_model(encoder, definitions, graphs, base)
    graphs = [graph for graph in model.graphs.values() if normalize_phrase(graph.label) != UNUSUAL]
    clips = [clip for clip in clips if clip.observations]
    parts = {name: base.get_arrays(name) if base else {} for name in ("refinement", "memory")}
    notes, accepted = list[str](), False
    steps = list(base.manifest.steps) if base else []
    if graphs and (any(clip.labels for clip in clips) or not model.unusual_requested):
        examples = [(get_full_frame_vectors(clip.observations), clip.labels) for clip in clips]
        report = partial(progress, "Refining the graphs") if progress else None
        refined = refine_graphs(
            encoder, graphs, list(model.normal_subjects), examples, progress=report, previous=parts["refinement"]
        )
        pairs = zip(graphs, refined.graphs, strict=True)
        steps += [RefinementStep(before=before, after=after) for before, after in pairs if before != after]
        graphs, parts["refinement"], notes, accepted = refined.graphs, refined.arrays, refined.notes, refined.accepted
    if model.unusual_requested:
        normal = [*clip.observations for clip in clips if not clip.labels]
        if bank := _extend_bank(parts["memory"], normal, required=not notes):
            parts["memory"], accepted = bank.to_arrays(), True
            notes.append(f"{UNUSUAL}: stores {len(bank)} samples of normal footage")
    arrays = {f"{name}/{key}": array for name, part in parts.items() for key, array in part.items()}
    fits = base.manifest.review_fits if base else []
    graphs = _relabel_generated_graphs(graphs, definitions)
    manifest = Manifest(encoder=encoder.name, definitions=lists, graphs=graphs, steps=steps, review_fits=fits)
    return ProfileTrainingResult(Profile(manifest, arrays), notes, accepted)


def _relabel_generated_graphs(graphs: Sequence[Graph], definitions: Definitions) -> list[Graph]:
    """Label each unrefined generated graph with its entry's subject, which is where `find_entry_graph` looks it up."""
    by_label: dict[str, Graph] = {}
    for graph in graphs:
        if graph.source == "generated" and not graph.refined:
            subject = definitions.get_conditions(graph.label).subject
            by_label.setdefault(normalize_phrase(subject), graph.model_copy(update={"label": subject}))
        else:
            by_label[normalize_phrase(graph.label)] = graph
    return list(by_label.values())


def _extend_bank(arrays: dict[str, np.ndarray], normal: list[Observation], required: bool) -> EmbeddingBank | None:
    if not normal or (not arrays and len(normal) < MIN_NOVELTY_ROWS):
        if required:
            missing_s = math.ceil((MIN_NOVELTY_ROWS - len(normal)) / SAMPLES_PER_S)
            raise InputError(f"learning what is normal requires {missing_s} more seconds of normal footage")
        return None
    bank = EmbeddingBank.from_observations(normal)
    return (EmbeddingBank.from_arrays(arrays) + bank if arrays else bank).sample_evenly(MAX_BANK_ROWS)
