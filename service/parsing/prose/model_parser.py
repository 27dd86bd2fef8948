"""Asks a model server about a sentence that the grammar cannot resolve, and validates its answer."""

import re
from collections.abc import Sequence
from typing import Annotated, Any, Literal, Protocol

from pydantic import Field, StringConstraints, ValidationError

from schemas.base import Model
from schemas.definitions import normalize_phrase
from service.parsing.headings import DefinitionEntry
from service.parsing.prose.tokens import has_tag, has_word, tokenize_sentence

MAX_REPLY_TOKENS = 400
MIN_NORMAL_LOG_ODDS = 3.0
"""A probability of 95%."""
_PROHIBITION_TAGS = ("ALERT", "ALERT_VERB", "BAD", "SUSPECT", "NOT", "NO", "NOBODY", "NEVER", "MUST", "HEDGE", "EXCEPT")
_PROMPT = """The owner of a security camera wrote the sentence below. List the rules in it as JSON.
"verdict_words": the words that permit something, forbid it or ask for an alert, copied from the sentence.
"verdict": "normal" if they permit it, "abnormal" if they forbid it or ask for an alert, "none" if it is only described.
"scene": the words that say what the camera would see, copied from the sentence in its language, without its hours.
"start", "end": the hours of the rule as HH:MM on a 24-hour clock, or null.

Sentence: {sentence}"""
_CONFIRMATION = (
    'The owner of a security camera wrote: "{sentence}"\n'
    'Does the owner say explicitly that "{scene}" is allowed and needs no alert? Answer yes or no.'
)
type ClockTime = Annotated[str, StringConstraints(pattern=r"^[0-2][0-9]:[0-5][0-9]$")]


class LanguageModel(Protocol):
    """The methods of a model server's client that the parser calls. Both raise `VlmError` on failure."""

    def generate_json(self, prompt: str, schema: dict[str, Any], /, max_tokens: int) -> str: ...
    def score_questions(self, jpegs: Sequence[bytes], questions: Sequence[str], /) -> list[float]: ...


class ModelRule(Model):
    verdict_words: str
    verdict: Literal["normal", "abnormal", "none"]
    scene: str
    start: ClockTime | None
    end: ClockTime | None


class ModelReply(Model):
    rules: list[ModelRule] = Field(max_length=6)


def parse_with_model(sentence: str, model: LanguageModel) -> list[DefinitionEntry]:
    """Return the entries of `sentence`, or none unless every rule in the model's reply is valid."""
    reply = model.generate_json(_PROMPT.format(sentence=sentence), ModelReply.model_json_schema(), MAX_REPLY_TOKENS)
    try:
        rules = ModelReply.model_validate_json(reply).rules
    except ValidationError:
        return []
    entries = []
    for rule in rules:
        if rule.verdict == "none" or not _is_quoted(rule, sentence):
            return []
        if rule.verdict == "normal" and not _is_permitted(rule.scene, sentence, model):
            return []
        hours = f" between {rule.start} and {rule.end}" if rule.start and rule.end else ""
        entries.append(DefinitionEntry(rule.verdict, rule.scene.strip(" .") + hours))
    return entries


def _is_quoted(rule: ModelRule, sentence: str) -> bool:
    """Check that the scene, the verdict words and the hours are distinct parts of `sentence`."""
    text, scene, verdict_words = (
        normalize_phrase(each).strip(" .") for each in (sentence, rule.scene, rule.verdict_words)
    )
    has_words = all(any(map(str.isalpha, part)) and part in text for part in (scene, verdict_words))
    written_hours = {int(digits) % 12 for digits in re.findall(r"(?<![\d:])\d{1,2}", text)}
    has_hours = all(int(time[:2]) % 12 in written_hours for time in (rule.start, rule.end) if time)
    return has_words and has_hours and verdict_words not in scene and scene not in verdict_words


def _is_permitted(scene: str, sentence: str, model: LanguageModel) -> bool:
    """Reject "normal" if the lexicon finds a prohibition or a harm, or if the model does not confirm it."""
    tokens = tokenize_sentence(sentence)
    if has_tag(tokens, *_PROHIBITION_TAGS) or has_word(tokens, "harm"):
        return False
    [log_odds] = model.score_questions([], [_CONFIRMATION.format(sentence=sentence, scene=scene)])
    return log_odds >= MIN_NORMAL_LOG_ODDS
