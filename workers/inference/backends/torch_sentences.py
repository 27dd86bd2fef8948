"""A transformers sentence encoder with mean pooling. It is small, so it runs on the CPU in fp32."""

from collections.abc import Sequence
from itertools import batched
from pathlib import Path

import numpy as np
import torch
from transformers import AutoModel, AutoTokenizer
from transformers.utils.logging import disable_progress_bar

from schemas.base import Float32Array
from schemas.errors import InputError

BATCH_SIZE = 64
MAX_TOKENS = 128


class TransformersSentenceEncoder:
    def __init__(self, model_directory: Path) -> None:
        disable_progress_bar()
        try:
            self._tokenizer = AutoTokenizer.from_pretrained(model_directory)
            self._model = AutoModel.from_pretrained(model_directory, dtype=torch.float32, use_safetensors=True)
        except (OSError, ValueError) as error:
            raise InputError(f"{model_directory} is not a sentence encoder: {str(error).splitlines()[0]}") from None

    @torch.inference_mode()
    def embed_sentences(self, texts: Sequence[str]) -> Float32Array:
        """Batch `texts` in order of token count, to minimise padding."""
        order = np.argsort([len(self._tokenizer.tokenize(text)) for text in texts]).tolist()
        sums = []
        for indices in batched(order, BATCH_SIZE, strict=False):
            batch = [texts[index] for index in indices]
            tokens = self._tokenizer(batch, padding=True, truncation=True, max_length=MAX_TOKENS, return_tensors="pt")
            sums.append((self._model(**tokens).last_hidden_state * tokens.attention_mask[..., None]).sum(dim=1))
        return torch.nn.functional.normalize(torch.cat(sums)).numpy()[np.argsort(order)]
