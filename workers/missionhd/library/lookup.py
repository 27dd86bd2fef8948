"""Finds a phrase's graph without the VLM: a library graph with the same meaning, or one built from the phrase."""

from collections.abc import Sequence

from schemas.graphs import Edge, Graph
from schemas.limits import MAX_ENTRY_CHARS
from workers.inference.protocols import Encoder
from workers.missionhd.adjacency import build_layered_graph
from workers.missionhd.library.loader import LibraryEntry, load_library
from workers.missionhd.library.matching import match_by_meaning, match_by_terms
from workers.missionhd.phrase_analysis import extract_terms, has_person, remove_negation, split_qualifiers, split_words

MAX_EXPANDABLE_CHARS = MAX_ENTRY_CHARS // 2
"""A longer phrase is used verbatim: it is descriptive already, and an expansion might not fit in a node."""


def find_graph(label: str, encoder: Encoder) -> Graph:
    """Find or build a graph for `label`. A result whose source is `words` should be replaced by a generated graph."""
    entry = match_by_terms(label, load_library())
    if not entry and (qualified_graph := build_qualified_graph(label, load_library())):
        return qualified_graph
    entry = entry or match_by_meaning(label, encoder)
    return entry.build_graph(label) if entry else build_phrase_graph(label)


def build_qualified_graph(label: str, entries: Sequence[LibraryEntry]) -> Graph | None:
    """Append the qualifier to every cue, if `label` is a qualified library event such as "smoking near the pumps"."""
    for event, qualifier in split_qualifiers(label) if len(label) <= MAX_EXPANDABLE_CHARS else []:
        entry = match_by_terms(event, entries)
        if entry and entry.name != "person":
            cues = {implication: [f"{cue} {qualifier}" for cue in group] for implication, group in entry.cues.items()}
            question = f"{entry.question.removesuffix('?')} {qualifier}?"
            fields = {"lookalikes": [*entry.lookalikes, event], "question": question, "motion": entry.motion}
            return build_layered_graph(label, cues, source="words", precondition=entry.precondition, **fields)
    return None


def build_phrase_graph(label: str) -> Graph:
    """Build a two-layer graph whose cues are the phrase and, for an activity with no subject, variants with one."""
    cues, words = [label], split_words(label)
    is_activity = words and words[0].endswith("ing") and not words[0].endswith(("thing", "building", "ceiling"))
    if is_activity and len(label) <= MAX_EXPANDABLE_CHARS and not has_person(label):
        cues += [f"a person {label}", f"people {label}"]
    # The encoder nearly ignores negation, so an absence is scored by dissimilarity to the affirmative phrase.
    affirmative = remove_negation(label)[:MAX_ENTRY_CHARS] if extract_terms(label).negated else ""
    edges = [Edge(source=cue, target=label) for cue in cues]
    lookalikes = [affirmative] if split_words(affirmative) else []
    return Graph(label=label, source="words", layers=[cues, [label]], edges=edges, lookalikes=lookalikes)
