"""Proposes definitions from the training videos of a dataset that has none."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from schemas.datasets import LabelledVideo
from schemas.definitions import Lists, normalize_phrase
from service.batch.model_provider import ModelProvider
from service.parsing.definitions import build_lists
from service.parsing.headings import DefinitionEntry, Side
from service.terminal import print_note
from workers.suvad.example_captioning import extract_example_frames, propose_entries

MAX_VIDEOS_PER_SIDE = 8
GENERIC_LABELS = {"abnormal", "anomalous", "anomaly"}
"""Labels that mark a video as abnormal without naming a class."""


def propose_lists(files: Mapping[LabelledVideo, Path], models: ModelProvider) -> Lists:
    """Keep class labels verbatim, so that their videos can train them, and derive other entries from captions."""
    print_note("The dataset has no definitions, so the language model proposes them from its training videos.")
    labels = sorted({label for video in files for label in video.labels})
    generic = {label for label in labels if normalize_phrase(label) in GENERIC_LABELS}
    entries = [DefinitionEntry("abnormal", label) for label in labels if label not in generic]
    entries += _propose_side("normal", [path for video, path in files.items() if not video.labels], models)
    entries += _propose_side("abnormal", [path for video, path in files.items() if video.labels & generic], models)
    # The first entry for a phrase wins, so a caption that is proposed for both sides counts as normal.
    first_entries = {normalize_phrase(entry.phrase): entry for entry in reversed(entries)}
    return build_lists(entry for entry in entries if first_entries[normalize_phrase(entry.phrase)] == entry)


def _propose_side(side: Side, paths: Sequence[Path], models: ModelProvider) -> list[DefinitionEntry]:
    if not paths:
        return []
    sampled_paths = paths[:: -(-len(paths) // MAX_VIDEOS_PER_SIDE)]
    jpegs = [jpeg for path in sampled_paths for jpeg in extract_example_frames(path)]
    return [DefinitionEntry(side, phrase) for phrase in propose_entries(jpegs, side, models.vlm, models.encoder)]
