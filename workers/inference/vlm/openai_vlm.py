"""A vision-language model on an OpenAI-compatible server, such as vLLM."""

import asyncio
import base64
import hashlib
import re
import threading
import time
from collections.abc import Coroutine, Sequence
from contextlib import suppress
from typing import Any

from schemas.errors import VlmError
from schemas.settings import ModelSettings
from workers.inference.vlm.openai_responses import Completion, ModelList, compute_yes_log_odds
from workers.inference.vlm.openai_transport import CONNECT_TIMEOUT_S, OpenAiTransport, ServerStatusError

TOP_LOGPROBS = 20
"""vLLM's default maximum."""
DEFAULT_TIMEOUT_S = 300.0
UNKNOWN_MODEL_NAME = "the server's model"
_CONTROL_TOKEN = re.compile(r"<(?=[|｜]|[\w/]+>)")
_REJECTION_PATTERNS = {
    "chat_template_kwargs": "chat_template",
    "reasoning_effort": "reasoning.(effort|value)|think value",
    "max_tokens": "max_tokens",
    "max_completion_tokens": "max_completion_tokens",
    "temperature": "temperature",
}
"""The optional request fields, in the order of omission, and how an error response refers to each."""
_TOKEN_LIMIT_FIELDS = frozenset({"max_tokens", "max_completion_tokens"})


class OpenAiVlm:
    """Thread-safe. Requests run on one event loop, so that a deadline can cancel them on the server too."""

    concurrency = 8

    def __init__(self, settings: ModelSettings) -> None:
        """Succeeds while the server is down. Unless configured, `name` is then resolved at the first call."""
        self.name = settings.vlm_model or UNKNOWN_MODEL_NAME
        self._is_name_configured = bool(settings.vlm_model)
        self._transport = OpenAiTransport(settings)
        self._rejected_fields = frozenset[str]()
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="remote-vlm", daemon=True)
        self._thread.start()
        with suppress(VlmError):
            self._run_coroutine(self._resolve_model_name(), time.time() + CONNECT_TIMEOUT_S)

    @property
    def fingerprint(self) -> str:
        """A server does not disclose its weights, so its URL and the model name identify them."""
        return hashlib.sha256(f"{self._transport.base_url} {self.name}".encode()).hexdigest()[:32]

    def generate_text(self, jpegs: Sequence[bytes], prompt: str, max_tokens: int, deadline: float | None = None) -> str:
        return self._generate_reply(jpegs, prompt, max_tokens, deadline)

    def generate_json(self, prompt: str, schema: dict[str, Any], max_tokens: int) -> str:
        """Return a reply that the server constrains to `schema`. At `max_tokens`, it is truncated and so invalid."""
        response_format = {"type": "json_schema", "json_schema": {"name": "reply", "strict": True, "schema": schema}}
        return self._generate_reply([], prompt, max_tokens, None, response_format=response_format)

    def score_questions(
        self, jpegs: Sequence[bytes], questions: Sequence[str], deadline: float | None = None
    ) -> list[float]:
        if not questions:
            return []
        coroutine = self._complete_chats(jpegs, questions, max_tokens=1, logprobs=True, top_logprobs=TOP_LOGPROBS)
        return [compute_yes_log_odds(completion) for completion in self._run_coroutine(coroutine, deadline)]

    def close(self) -> None:
        self._run_coroutine(self._transport.close(), None)
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def _generate_reply(
        self, jpegs: Sequence[bytes], prompt: str, max_tokens: int, deadline: float | None, **options: object
    ) -> str:
        [completion] = self._run_coroutine(self._complete_chats(jpegs, [prompt], max_tokens, **options), deadline)
        if not (reply := (completion.choices[0].message.content or "").strip()):
            raise VlmError("the model's reply was empty")
        return reply

    def _run_coroutine[T](self, coroutine: Coroutine[Any, Any, T], deadline: float | None) -> T:
        timeout_s = DEFAULT_TIMEOUT_S if deadline is None else deadline - time.time()
        try:
            return asyncio.run_coroutine_threadsafe(asyncio.wait_for(coroutine, timeout_s), self._loop).result()
        except TimeoutError:
            raise VlmError("the model did not answer in time") from None

    async def _complete_chats(
        self, jpegs: Sequence[bytes], prompts: Sequence[str], max_tokens: int, **options: object
    ) -> list[Completion]:
        await self._resolve_model_name()
        images = [_build_image_part(jpeg) for jpeg in jpegs]
        common_fields = {
            "model": self.name,
            "temperature": 0,
            # Servers ignore the spellings that they do not know, so the limit and "no thinking" are each sent in two.
            "max_tokens": max_tokens,
            "max_completion_tokens": max_tokens,
            "reasoning_effort": "none",
            "chat_template_kwargs": {"enable_thinking": False},
            **options,
        }
        bodies = (common_fields | {"messages": _build_messages(images, prompt)} for prompt in prompts)
        tasks = [asyncio.create_task(self._complete_chat(body, self._rejected_fields)) for body in bodies]
        try:
            return await asyncio.gather(*tasks)
        finally:
            for task in tasks:
                task.cancel()

    async def _complete_chat(self, body: dict[str, object], omitted_fields: frozenset[str]) -> Completion:
        """Send `body` without `omitted_fields`. If the server rejects another optional field, omit it and retry."""
        reduced_body = {name: value for name, value in body.items() if name not in omitted_fields}
        try:
            completion = await self._transport.send_request(Completion, "/chat/completions", reduced_body)
        except ServerStatusError as error:
            if rejected_field := _find_rejected_field(error, omitted_fields):
                return await self._complete_chat(body, omitted_fields | {rejected_field})
            if error.status == 404 and not self._is_name_configured:
                self.name = UNKNOWN_MODEL_NAME  # The server may have restarted with another model.
            raise
        if completion.choices[0].is_thinking:
            self._rejected_fields = frozenset()  # A replaced server may accept the fields that disable thinking.
            raise VlmError("the model starts with thinking, which the server did not disable: use an instruct model")
        self._rejected_fields = omitted_fields
        return completion

    async def _resolve_model_name(self) -> None:
        if self.name != UNKNOWN_MODEL_NAME:
            return
        models = (await self._transport.send_request(ModelList, "/models")).data or []
        names = [model.id for model in models if not model.parent]
        if not names:
            raise VlmError("the model server has no models: install a vision model, for example with `ollama pull`")
        if len(names) > 1:
            raise VlmError(f"the model server offers {len(names)} models: choose one with --vlm-model")
        self.name = names[0]


def _find_rejected_field(error: ServerStatusError, omitted_fields: frozenset[str]) -> str | None:
    """Return the first optional field that `error` names. The last remaining token limit is not optional."""
    if error.status not in (400, 422):
        return None
    excluded = omitted_fields | _TOKEN_LIMIT_FIELDS if omitted_fields & _TOKEN_LIMIT_FIELDS else omitted_fields
    named_fields = (name for name, pattern in _REJECTION_PATTERNS.items() if re.search(pattern, error.body, re.I))
    return next((name for name in named_fields if name not in excluded), None)


def _build_image_part(jpeg: bytes) -> dict[str, object]:
    return {"type": "image_url", "image_url": {"url": f"data:image/jpeg;base64,{base64.b64encode(jpeg).decode()}"}}


def _build_messages(images: Sequence[dict[str, object]], prompt: str) -> list[dict[str, object]]:
    """Put the frames first, so that every question about them shares the server's prefix cache."""
    text = _CONTROL_TOKEN.sub("< ", prompt)  # User text must not act as the model's control tokens.
    return [{"role": "user", "content": [*images, {"type": "text", "text": text}]}]
