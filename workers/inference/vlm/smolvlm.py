"""SmolVLM with caching: each frame is encoded once, and questions share the key-value cache of their prefix."""

import os
import threading
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import takewhile
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from torch import Tensor
from transformers import AttentionInterface, DynamicCache

from schemas.base import RgbImage
from workers.images import decode_jpeg
from workers.inference.backends.torch_int8 import quantise_model
from workers.inference.devices import DeviceConfig, load_calibration_images
from workers.inference.vlm.transformers_vlm import TransformersVlm, check_deadline

FEATURE_CACHE_SIZE = 256
BATCH_SIZE = 16
type Token = int | tuple[bytes, int]
"""A text token id, or an image token as its frame's JPEG and its index in that frame."""


@dataclass
class PrefixCache:
    key_values: DynamicCache
    tokens: list[Token] = field(default_factory=list)
    lock: threading.Lock = field(default_factory=threading.Lock)


class SmolVlm(TransformersVlm):
    def __init__(self, name: str, directory: Path, device_config: DeviceConfig, fingerprint: str) -> None:
        super().__init__(name, directory, device_config, fingerprint)
        config = self._model.config
        self._backbone = self._model.model
        self._side_px = config.vision_config.image_size
        if device_config.device.type == "cpu" and device_config.dtype == torch.bfloat16:
            AttentionInterface.register("by_head", _compute_attention_by_head)
            config.vision_config._attn_implementation = "by_head"
            for layer in self._backbone.vision_model.encoder.layers:
                layer.mlp.activation_fn = torch.nn.GELU()  # Equal to the tanh form in 16 bits, and far faster.
        if device_config.int8:
            quantise_model(
                self._backbone.vision_model, lambda: self._encode_image(_build_calibration_mosaic(self._side_px))
            )
        self._encode_jpeg = lru_cache(FEATURE_CACHE_SIZE)(lambda jpeg: self._encode_image(decode_jpeg(jpeg)))
        self._stop_ids = {self._tokenizer.eos_token_id, self._tokenizer.convert_tokens_to_ids("<end_of_utterance>")}
        self._caches_by_niceness: dict[int, PrefixCache] = {}

    def _get_prefix_cache(self) -> PrefixCache:
        """Each thread priority has its own cache and lock, so that no call waits for one that is starved of CPU."""
        niceness = os.getpriority(os.PRIO_PROCESS, 0)
        if cache := self._caches_by_niceness.get(niceness):
            return cache
        return self._caches_by_niceness.setdefault(niceness, PrefixCache(self._create_key_values()))

    def _create_key_values(self) -> DynamicCache:
        return DynamicCache(config=self._model.config.text_config)

    def _get_lock(self) -> threading.Lock:
        return self._get_prefix_cache().lock

    def _generate_ids(self, jpegs: Sequence[bytes], prompt: str, max_tokens: int, deadline: float | None) -> list[int]:
        tokens, reply = self._tokenize_prompt(jpegs, prompt), list[int]()
        while len(reply) < max_tokens:
            token = int(self._run_prompts([[*tokens, *reply]], deadline)[0].argmax())
            if token in self._stop_ids:
                break
            reply.append(token)
        return reply

    def _compute_next_logits(self, jpegs: Sequence[bytes], questions: Sequence[str], deadline: float | None) -> Tensor:
        prompts = [self._tokenize_prompt(jpegs, question) for question in questions]
        starts = range(0, len(prompts), BATCH_SIZE)
        return torch.cat([self._run_prompts(prompts[start : start + BATCH_SIZE], deadline) for start in starts])

    def _run_prompts(self, prompts: list[list[Token]], deadline: float | None) -> Tensor:
        """Compute (prompts, vocabulary) next-token logits in one pass. The uncached shared prefix is segment 0."""
        cache = self._get_prefix_cache()
        prefix_length = min(_get_common_prefix_length(prompts), min(map(len, prompts)) - 1)
        reused_length = min(prefix_length, _get_common_prefix_length([cache.tokens, prompts[0]]))
        segments = [prompts[0][reused_length:prefix_length], *(prompt[prefix_length:] for prompt in prompts)]
        embedded = self._embed_tokens([token for segment in segments for token in segment], deadline)
        device = self._device_config.device
        lengths = torch.tensor([len(segment) for segment in segments], device=device)
        segment_ids = torch.repeat_interleave(lengths)
        mask = ((segment_ids[:, None] == segment_ids) | (segment_ids == 0)).tril()
        if excess_length := cache.key_values.get_seq_length() - reused_length:
            cache.key_values.crop(-excess_length)
        cache.tokens = cache.tokens[:reused_length]
        try:
            hidden = self._backbone.text_model(
                inputs_embeds=embedded[None],
                attention_mask=torch.cat([mask.new_ones(len(mask), reused_length), mask], 1)[None, None],
                position_ids=(reused_length + mask.sum(1) - 1)[None],
                cache=cache.key_values,
                use_cache=True,
            ).last_hidden_state
        except BaseException:  # The cache is inconsistent: only some of its layers were extended.
            cache.key_values = self._create_key_values()
            cache.tokens = []
            raise
        cache.tokens = prompts[0]
        logits: Tensor = self._model.lm_head(hidden[0, lengths.cumsum(0)[1:] - 1])
        return logits

    def _tokenize_prompt(self, jpegs: Sequence[bytes], prompt: str) -> list[Token]:
        image = self._processor.image_token
        frame = f"{self._processor.fake_image_token}{self._processor.global_image_token}{image}"
        text = self._apply_chat_template(len(jpegs), prompt).replace(image, frame + self._processor.fake_image_token)
        frames, tokens = iter(jpegs), list[Token]()
        for token in self._tokenizer.encode(text, add_special_tokens=False):
            if token == self._backbone.image_token_id:
                jpeg = next(frames)
                tokens += [(jpeg, index) for index in range(self._backbone.image_seq_len)]
            else:
                tokens.append(token)
        return tokens

    def _embed_tokens(self, tokens: list[Token], deadline: float | None) -> Tensor:
        word_embeddings = self._backbone.get_input_embeddings().weight
        rows = []
        for token in tokens:
            check_deadline(deadline)
            rows.append(word_embeddings[token] if isinstance(token, int) else self._encode_jpeg(token[0])[token[1]])
        return torch.stack(rows)

    def _encode_image(self, image: RgbImage) -> Tensor:
        """Encode one image as (image tokens, hidden size)."""
        square = torch.from_numpy(cv2.resize(image, (self._side_px,) * 2, interpolation=cv2.INTER_AREA))
        pixels = (square.to(self._device_config.device) / 127.5 - 1).to(self._device_config.dtype).permute(2, 0, 1)
        features: Tensor = self._backbone.connector(self._backbone.vision_model(pixels[None]).last_hidden_state)[0]
        return features


def _get_common_prefix_length(prompts: list[list[Token]]) -> int:
    return sum(1 for _ in takewhile(lambda column: len(set(column)) == 1, zip(*prompts, strict=False)))


def _build_calibration_mosaic(side_px: int) -> RgbImage:
    images = load_calibration_images(side_px // 2)
    return np.vstack([np.hstack(images[:2]), np.hstack(images[2:])])


def _compute_attention_by_head(
    _: Any, query: Tensor, key: Tensor, value: Tensor, mask: None, scaling: float, **__: Any
) -> tuple[Tensor, None]:
    """Attend one head at a time in bfloat16, which fits the CPU's cache and is twice as fast as the fused kernel."""
    heads = zip((query * scaling).unbind(1), key.unbind(1), value.unbind(1), strict=True)
    return torch.stack([(q @ k.mT).softmax(-1) @ v for q, k, v in heads], 2), None
