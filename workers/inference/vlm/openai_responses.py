"""The response fields that Watchword reads from an OpenAI-compatible server."""

import math

from pydantic import AliasChoices, BaseModel, Field

from schemas.errors import VlmError
from workers.inference.vlm import MIN_ANSWER_PROBABILITY

MIN_PROBABILITY = 1e-9
THINKING_TAGS = ("<think>", "[THINK]")


class ServedModel(BaseModel):
    id: str
    parent: str | None = None
    """Set on vLLM's adapters."""


class ModelList(BaseModel):
    data: list[ServedModel] | None
    """Null on an Ollama server with no models."""


class TokenLogprob(BaseModel):
    token: str
    logprob: float = Field(le=1e-3)


class TokenPosition(BaseModel):
    top_logprobs: list[TokenLogprob] | None = None


class Logprobs(BaseModel):
    content: list[TokenPosition] | None = None


class CompletionMessage(BaseModel):
    content: str | None = None
    reasoning: str | None = Field(default=None, validation_alias=AliasChoices("reasoning", "reasoning_content"))


class CompletionChoice(BaseModel):
    message: CompletionMessage
    logprobs: Logprobs | None = None

    @property
    def first_token_candidates(self) -> list[TokenLogprob]:
        """The most probable first tokens, in descending order."""
        return (self.logprobs.content[0].top_logprobs or []) if self.logprobs and self.logprobs.content else []

    @property
    def is_thinking(self) -> bool:
        """Whether the reply has reasoning in place of an answer."""
        content = (self.message.content or "").strip()
        starts = [content, *(candidate.token for candidate in self.first_token_candidates[:1])]
        return bool(self.message.reasoning and not content) or any(text.startswith(THINKING_TAGS) for text in starts)


class Completion(BaseModel):
    choices: list[CompletionChoice] = Field(min_length=1)


def compute_yes_log_odds(completion: Completion) -> float:
    """Compute the log-odds of "yes" against "no" as the first token, each summed over its spellings.

    A word that is absent from `top_logprobs` gets its upper bound, so the result never overstates the confidence.
    """
    if not (candidates := completion.choices[0].first_token_candidates):
        raise VlmError(
            "the model server gave no token probabilities, which review needs: use a server that returns logprobs, "
            "such as vLLM or llama.cpp; LM Studio does not"
        )
    probabilities = [(entry.token.strip(" ▁Ġ").lower(), math.exp(entry.logprob)) for entry in candidates]
    yes, no = (sum(probability for token, probability in probabilities if token == word) for word in ("yes", "no"))
    if yes + no < MIN_ANSWER_PROBABILITY:
        raise VlmError("the model answered neither yes nor no: use an instruct model, with thinking disabled")
    listed = [probability for _, probability in probabilities]
    # The floor covers rounding, which can make the listed probabilities sum to more than 1.
    max_unlisted = max(min(*listed, max(1 - sum(listed), 1e-4)), MIN_PROBABILITY)
    return math.log(max(yes or max_unlisted, MIN_PROBABILITY) / max(no or max_unlisted, MIN_PROBABILITY))
