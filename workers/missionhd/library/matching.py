"""Finds the library class that is a synonym of a phrase, and rejects classes that are only related to it."""

from collections.abc import Sequence
from functools import cache

from workers.inference.protocols import Encoder
from workers.missionhd.cue_activation import compute_affinity
from workers.missionhd.library.loader import LibraryEntry, load_library, load_wordings
from workers.missionhd.library.meaning import score_classes
from workers.missionhd.phrase_analysis import count_negations, extract_terms, generalize_persons, split_words

MIN_SENTENCE_SCORE = 0.3
CUE_AFFINITY_WEIGHT = 0.5
MIN_COMBINED_SCORE = 0.58
MIN_SCORE_DESPITE_TERMS = 0.62
"""For a phrase whose terms suggest another meaning: it extends a class's name, or only one of the two is negated."""


def match_by_meaning(phrase: str, encoder: Encoder) -> LibraryEntry | None:
    """Choose a class with the sentence encoder, and accept it if that score plus the image encoder's is sufficient."""
    scores = score_classes(phrase, encoder)
    entry = max(load_library(), key=lambda entry: scores[entry.name])
    score = scores[entry.name]
    if count_negations(phrase) != count_negations(entry.name) or is_narrower_than_class(phrase, load_library()):
        # The image encoder has no vote, because it embeds "fire truck" and "no fire" close to "fire".
        return entry if score >= MIN_SCORE_DESPITE_TERMS else None
    if score < MIN_SENTENCE_SCORE:
        return None
    affinity = compute_affinity(encoder, phrase, entry.all_cues, entry.lookalikes)
    return entry if score + CUE_AFFINITY_WEIGHT * affinity >= MIN_COMBINED_SCORE else None


def match_by_terms(phrase: str, entries: Sequence[LibraryEntry]) -> LibraryEntry | None:
    """Find the class with the longest name in `phrase`, among those whose names cover all terms of `phrase`.

    A listed paraphrase must match as a whole, since a word of another language can be an unrelated English word.
    """
    if name := _index_paraphrases().get(_to_paraphrase_key(phrase)):
        return next((entry for entry in entries if entry.name == name), None)
    parsed = extract_terms(phrase)
    best_entry, best_length = None, 0
    for entry in entries if count_negations(phrase) < 2 else []:
        if parsed.terms <= _collect_name_terms(entry):
            length = max((len(name.terms) for name in map(extract_terms, entry.names) if name in parsed), default=0)
            if length > best_length:
                best_entry, best_length = entry, length
    return best_entry


def is_narrower_than_class(phrase: str, entries: Sequence[LibraryEntry]) -> bool:
    """Check whether `phrase` extends a class name ("fire truck", "play fighting") or is one cue of it ("a van")."""
    parsed = extract_terms(phrase)
    cues = (extract_terms(cue) for entry in entries for cue in entry.all_cues)
    return any(extract_terms(name) in parsed for entry in entries for name in entry.names) or parsed in cues


def _collect_name_terms(entry: LibraryEntry) -> set[str]:
    return {*extract_terms(name).terms for name in entry.names}


@cache
def _index_paraphrases() -> dict[str, str]:
    return {_to_paraphrase_key(text): name for name, texts in load_wordings().paraphrases.items() for text in texts}


def _to_paraphrase_key(phrase: str) -> str:
    return " ".join(split_words(generalize_persons(phrase)))
