"""Generates a graph for any phrase: the VLM proposes cues, which are cached on disk and filtered with the encoder."""

import hashlib
import json
from collections.abc import Sequence
from pathlib import Path

from pydantic import ValidationError

from schemas.atomic_files import open_atomic
from schemas.graphs import Graph
from workers.inference.protocols import Encoder, Vlm
from workers.missionhd.adjacency import build_layered_graph
from workers.missionhd.generation.candidates import CueCandidates, generate_candidates
from workers.missionhd.generation.filtering import CueFilter
from workers.missionhd.library.loader import LibraryEntry, load_library
from workers.missionhd.library.lookup import build_phrase_graph, build_qualified_graph
from workers.missionhd.library.matching import is_narrower_than_class, match_by_terms
from workers.missionhd.library.meaning import score_classes
from workers.missionhd.phrase_analysis import extract_terms, has_person, split_qualifiers

CACHE_SUBDIRECTORY = "drafts-1"
NEIGHBOUR_COUNT = 4
MAX_LIBRARY_CUES = 6
MIN_MOTION_SIMILARITY = 0.5


def generate_graph(
    label: str,
    normal: Sequence[str],
    vlm: Vlm,
    encoder: Encoder,
    cache_directory: Path,
    entries: Sequence[LibraryEntry] | None = None,
) -> Graph:
    """Raises `VlmError`. The unfiltered candidates are cached, so a new normal list or encoder needs no VLM call."""
    if (candidates := _read_cache(_get_cache_path(cache_directory, vlm.fingerprint, label))) is None:
        candidates = generate_candidates(label, vlm)
        path = _get_cache_path(cache_directory, vlm.fingerprint, label)  # A call can change a server's fingerprint.
        path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        with open_atomic(path) as file:
            file.write(candidates.model_dump_json().encode())
    return _build_graph(label, normal, candidates, encoder, load_library() if entries is None else entries)


def load_cached_graph(
    label: str, normal: Sequence[str], vlm_fingerprint: str, encoder: Encoder, cache_directory: Path
) -> Graph | None:
    """Return the result of `generate_graph` if the candidates are cached, without loading the VLM."""
    candidates = _read_cache(_get_cache_path(cache_directory, vlm_fingerprint, label))
    return _build_graph(label, normal, candidates, encoder, load_library()) if candidates else None


def _build_graph(
    label: str, normal: Sequence[str], candidates: CueCandidates, encoder: Encoder, entries: Sequence[LibraryEntry]
) -> Graph:
    """Combine the phrase's own cues, the candidates that pass the filter, and library cues that paraphrase them."""
    base = build_qualified_graph(label, entries) or build_phrase_graph(label)
    cue_filter = CueFilter(encoder, label, base.layers[0], candidates.during, normal)
    event_cues = cue_filter.add_cues([*candidates.during, *candidates.details])
    groups = {
        "the event as named": _remove_ambiguous_label(label, base.layers[0], event_cues),
        "the event under way": event_cues,
        "its aftermath": cue_filter.add_cues(candidates.after),
    }
    if synonym := _match_paraphrase(label, candidates, event_cues, entries):
        related = [synonym]
        library_cues = cue_filter.add_cues(synonym.all_cues)
    else:
        related = _find_related_entries(label, candidates, encoder, entries)
        library_cues = cue_filter.add_paraphrases([*entry.all_cues for entry in related], MAX_LIBRARY_CUES)
    for entry in related:
        for implication, cues in entry.cues.items():
            groups.setdefault(implication, []).extend(cue for cue in cues if cue in library_cues)
    groups = {implication: cues for implication, cues in groups.items() if cues}
    motion = base.motion or _estimate_motion(cue_filter, related)
    fields = {"lookalikes": base.lookalikes, "question": base.question, "motion": motion}
    return build_layered_graph(label, groups, source="generated", precondition=base.precondition, **fields)


def _remove_ambiguous_label(label: str, base_cues: list[str], event_cues: Sequence[str]) -> list[str]:
    """Remove a one-word label from `base_cues` if an event cue contains it: alone, "fall" also means autumn."""
    containing = [cue for cue in event_cues if extract_terms(label).terms <= extract_terms(cue).terms]
    if not containing or not label.isalpha():
        return base_cues
    return base_cues[1:] or ([f"a person in a {label} incident"] if any(map(has_person, containing)) else [])


def _match_paraphrase(
    label: str, candidates: CueCandidates, event_cues: Sequence[str], entries: Sequence[LibraryEntry]
) -> LibraryEntry | None:
    """Match the VLM's paraphrase of `label` to a library class. The VLM interprets idioms better than the encoder."""
    is_narrower = split_qualifiers(label) or (is_narrower_than_class(label, entries) and not has_person(label))
    if extract_terms(label).negated or is_narrower or set(candidates.during).isdisjoint(event_cues):
        return None
    return match_by_terms(candidates.during[0], entries)


def _find_related_entries(
    label: str, candidates: CueCandidates, encoder: Encoder, entries: Sequence[LibraryEntry]
) -> list[LibraryEntry]:
    """Find classes to copy cues from. A negated or narrower label gets none, or it would match the whole class."""
    if extract_terms(label).negated or is_narrower_than_class(label, entries) or split_qualifiers(label):
        return []
    nearest: list[LibraryEntry] = []
    for phrase in [label, *candidates.during]:
        scores = score_classes(phrase, encoder)
        nearest += sorted(entries, key=lambda entry: -scores[entry.name])[:NEIGHBOUR_COUNT]
    return list({entry.name: entry for entry in nearest if not extract_terms(entry.name).negated}.values())


def _estimate_motion(cue_filter: CueFilter, related: Sequence[LibraryEntry]) -> float:
    """Return the motion weight of the most similar related class, or 0 if none reaches `MIN_MOTION_SIMILARITY`."""
    scores = [cue_filter.compare_phrases(cue_filter.cues, entry.all_cues).max(axis=1).mean() for entry in related]
    return related[scores.index(max(scores))].motion if max(scores, default=0) >= MIN_MOTION_SIMILARITY else 0.0


def _get_cache_path(cache_directory: Path, vlm_fingerprint: str, label: str) -> Path:
    key = hashlib.sha256(json.dumps([vlm_fingerprint, label]).encode()).hexdigest()[:32]
    return cache_directory / CACHE_SUBDIRECTORY / f"{key}.json"


def _read_cache(path: Path) -> CueCandidates | None:
    try:
        return CueCandidates.model_validate_json(path.read_bytes())
    except FileNotFoundError, ValidationError:
        return None
