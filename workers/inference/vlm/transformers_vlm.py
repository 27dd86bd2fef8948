"""Any transformers vision-language model, in this process."""

import math
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
import transformers
from torch import Tensor

from schemas.errors import InputError, VlmError
from workers.images import decode_jpeg
from workers.inference.devices import DeviceConfig
from workers.inference.vlm import MIN_ANSWER_PROBABILITY


class TransformersVlm:
    """Supports every architecture, at the cost of encoding the frames again for each question."""

    concurrency = 1

    def __init__(self, name: str, directory: Path, device_config: DeviceConfig, fingerprint: str) -> None:
        self.name = name
        self.fingerprint = fingerprint
        self._device_config = device_config
        self._lock = threading.Lock()
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        try:
            self._processor = transformers.AutoProcessor.from_pretrained(directory, do_image_splitting=False)
            model = transformers.AutoModelForImageTextToText.from_pretrained(directory, dtype=device_config.dtype)
        except (OSError, ValueError) as error:
            raise InputError(f"{name!r} is not a vision-language model: {str(error).splitlines()[0]}") from None
        self._model = model.to(device_config.device).eval().requires_grad_(False)
        self._tokenizer = self._processor.tokenizer
        self._yes_token_ids = self._get_first_token_ids("yes")
        self._no_token_ids = self._get_first_token_ids("no")
        added_tokens = self._tokenizer.added_tokens_decoder.values()
        self._special_tokens = [token.content for token in added_tokens if token.special]

    def generate_text(self, jpegs: Sequence[bytes], prompt: str, max_tokens: int, deadline: float | None = None) -> str:
        with self._lock_model(deadline):
            tokens = self._generate_ids(jpegs, prompt, max_tokens, deadline)
        if not (reply := self._tokenizer.decode(tokens, skip_special_tokens=True).strip()):
            raise VlmError("the model's reply was empty")
        return str(reply)

    def score_questions(
        self, jpegs: Sequence[bytes], questions: Sequence[str], deadline: float | None = None
    ) -> list[float]:
        if not questions:
            return []
        with self._lock_model(deadline):
            logprobs = self._compute_next_logits(jpegs, questions, deadline).float().log_softmax(-1)
        yes, no = logprobs[:, self._yes_token_ids].logsumexp(-1), logprobs[:, self._no_token_ids].logsumexp(-1)
        if not (torch.logaddexp(yes, no) > math.log(MIN_ANSWER_PROBABILITY)).all():
            raise VlmError("the model answered neither yes nor no")
        return list((yes - no).tolist())

    def _generate_ids(self, jpegs: Sequence[bytes], prompt: str, max_tokens: int, deadline: float | None) -> list[int]:
        inputs = self._prepare_inputs(jpegs, prompt)
        timeout_s = deadline and deadline - time.time()
        tokens = self._model.generate(
            **inputs, max_new_tokens=max_tokens, do_sample=False, use_cache=True, max_time=timeout_s
        )
        check_deadline(deadline)
        return list(tokens[0, inputs["input_ids"].shape[1] :].tolist())

    def _compute_next_logits(self, jpegs: Sequence[bytes], questions: Sequence[str], deadline: float | None) -> Tensor:
        """Compute the logits of the first reply token, as (questions, vocabulary)."""
        rows = []
        for question in questions:
            check_deadline(deadline)
            rows.append(self._model(**self._prepare_inputs(jpegs, question), logits_to_keep=1).logits[0, -1])
        return torch.stack(rows)

    def _prepare_inputs(self, jpegs: Sequence[bytes], prompt: str) -> Any:
        images = [[decode_jpeg(jpeg) for jpeg in jpegs]] if jpegs else None
        inputs = self._processor(text=self._apply_chat_template(len(jpegs), prompt), images=images, return_tensors="pt")
        return inputs.to(self._device_config.device, dtype=self._device_config.dtype)

    def _apply_chat_template(self, frame_count: int, prompt: str) -> str:
        for token in self._special_tokens:  # User text must not act as the model's control tokens.
            prompt = prompt.replace(token, f"{token[0]} {token[1:]}")
        content = [*[{"type": "image"}] * frame_count, {"type": "text", "text": prompt}]
        messages = [{"role": "user", "content": content}]
        return str(self._processor.apply_chat_template(messages, add_generation_prompt=True))

    def _get_first_token_ids(self, word: str) -> list[int]:
        spellings = [space + spelling for space in ("", " ") for spelling in (word, word.capitalize())]
        return sorted({self._tokenizer.encode(spelling, add_special_tokens=False)[0] for spelling in spellings})

    def _get_lock(self) -> threading.Lock:
        """One lock serves every caller, because some architectures keep a call's state in the model."""
        return self._lock

    @contextmanager
    def _lock_model(self, deadline: float | None) -> Iterator[None]:
        with self._get_lock(), torch.inference_mode():
            check_deadline(deadline)
            try:
                yield
            except torch.OutOfMemoryError:
                raise VlmError("the model ran out of memory") from None


def check_deadline(deadline: float | None) -> None:
    if deadline is not None and time.time() > deadline:
        raise VlmError("the model did not answer in time")
