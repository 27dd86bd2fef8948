"""Prompts the VLM for descriptions of an event, and parses its replies into candidate cues.

Each prompt is one plain question, because a small model copies few-shot examples and ignores output formats.
"""

import re
import time

from schemas.base import Model
from workers.inference.protocols import Vlm
from workers.missionhd.phrase_analysis import extract_terms

SUFFIX = "Answer in one short sentence."
DURING_PROMPT = f"A security camera recorded this incident: {{}}. What can be seen in the picture? {SUFFIX}"
AFTER_PROMPT = f"A security camera recorded this incident: {{}}. What can be seen right afterwards? {SUFFIX}"
OBJECTS_PROMPT = "List 6 things that are visible in a photo of this incident: {}. Use a few words for each."
VARIANTS_PROMPT = "List 5 different ways in which this can happen: {}. Use one short sentence for each."
SENTENCE_TOKENS = 24
LIST_TOKENS = 72
TIMEOUT_S = 120.0
CUE_WORD_COUNTS = range(2, 17)
MAX_CUE_CHARS = 150

NON_VISUAL_WORDS = re.compile(
    r"\b(?:sound|noise|hear|heard|screaming|shouting|smell|feel|felt|think|want|intent|emotion|sense|atmosphere|incident|"
    r"photo|picture|image|camera|video|footage|background|can|might|may|could|sorry|here|visible|i)s?\b",
    re.IGNORECASE,
)
"""Words for non-visual properties, and references to the image or the task."""
PREAMBLE = re.compile(r"^(?:the \w+ (?:shows|captures|depicts)|there (?:is|are)|(?:we|you|one) can see)\s+", re.I)


class CueCandidates(Model):
    during: list[str]
    after: list[str]
    details: list[str]


def generate_candidates(label: str, vlm: Vlm) -> CueCandidates:
    def request_cues(prompt: str, subject: str, max_tokens: int) -> list[str]:
        return parse_cues(vlm.generate_text([], prompt.format(subject), max_tokens, time.time() + TIMEOUT_S))

    during = request_cues(DURING_PROMPT, label, SENTENCE_TOKENS)[:1]
    # For an idiom or a single noun, the model's own paraphrase yields more details than the label does.
    details = request_cues(VARIANTS_PROMPT, during[0] if during else label, LIST_TOKENS)
    details += request_cues(OBJECTS_PROMPT, label, LIST_TOKENS)
    return CueCandidates(during=during, after=request_cues(AFTER_PROMPT, label, SENTENCE_TOKENS)[:1], details=details)


def parse_cues(reply: str) -> list[str]:
    """Extract the distinct visual descriptions in `reply`, each normalized to a cue."""
    parts = [part.strip() for part in re.split(r"(?<=[^\d\s][.!?])\s+|[\n;]", reply) if part.strip()]
    if len(parts) > 1 and not parts[-1].endswith((".", "!")):  # Probably truncated by the token limit.
        parts.pop()
    cues = [_to_cue(part) for part in parts if not part.endswith((":", "?"))]
    return list(dict.fromkeys(cue for cue in cues if _is_usable_cue(cue)))


def _to_cue(sentence: str) -> str:
    """Convert "2. The person is lying on the ground, looking up." to "a person lying on the ground"."""
    text = re.sub(r"^\W*(?:\d+[.)])?\W*", "", sentence.replace("*", "")).rpartition(": ")[2]
    text = PREAMBLE.sub("", text.partition(",")[0]).strip(' ."!').lower()
    text = re.sub(r"^the (?=\w+(?<!s)(?<!people)\b)", "a ", text).removeprefix("the ")
    text = re.sub(r"^a (?=[aeio])", "an ", text)
    return re.sub(r" (?:is|are|was|were|can be)(?: seen)? ", " ", text, count=1)


def _is_usable_cue(cue: str) -> bool:
    # The encoder embeds "no smoke" close to "smoke", so a negated cue would activate on its opposite.
    has_valid_length = len(cue.split()) in CUE_WORD_COUNTS and len(cue) <= MAX_CUE_CHARS
    return has_valid_length and not NON_VISUAL_WORDS.search(cue) and not extract_terms(cue).negated
