"""The review prompts. Frames precede the text, so that questions about the same frames share a cached prefix."""

from collections.abc import Sequence
from itertools import accumulate

from schemas.definitions import UNUSUAL, normalize_phrase

WINDOW_CAPTION_PROMPT = "Describe what is happening, in one short sentence."
FRAME_CAPTION_PROMPT = "Describe this picture in one short sentence."
YES_NO_SUFFIX = " Answer yes or no."
MAX_NORMAL_CHARS = 1200
"""The limit on the normal list in one question. A small model answers longer questions unreliably."""


def build_class_question(label: str, question: str | None, normal: Sequence[str]) -> str:
    if normalize_phrase(label) == UNUSUAL and not question:
        exclusion = f", other than {_join_entries(normal)}" if normal else ""
        return f"Is something unusual or dangerous happening{exclusion}?{YES_NO_SUFFIX}"
    return (question or f"Does this show {label.rstrip('.')}?") + YES_NO_SUFFIX


def build_normal_question(normal: Sequence[str]) -> str:
    return f"Does this show only ordinary activity, such as {_join_entries(normal)}?{YES_NO_SUFFIX}"


def build_caption_question(caption: str, question: str) -> str:
    return f"A camera shows this: {caption}\n{question}"


def _join_entries(entries: Sequence[str]) -> str:
    totals = zip(entries, accumulate(map(len, entries)), strict=True)
    return ", ".join(" ".join(entry.split()) for entry, total_chars in totals if total_chars <= MAX_NORMAL_CHARS)
