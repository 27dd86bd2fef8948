"""The video encoder: an X-CLIP model (Ni et al., 2022), run by torch without its prompt generator."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from transformers import AutoImageProcessor, AutoTokenizer, XCLIPModel
from transformers.utils import logging as transformers_logging

from schemas.base import Float32Array, RgbImage
from workers.inference.devices import DeviceConfig
from workers.types import CLIP_FRAME_COUNT


class XClipEncoder:
    def __init__(self, model_directory: Path, config: DeviceConfig) -> None:
        transformers_logging.disable_progress_bar()
        transformers_logging.set_verbosity_error()
        self._config = config
        model: Any = XCLIPModel.from_pretrained(model_directory, dtype=config.dtype, use_safetensors=True)
        self._model = model.to(config.device)
        for layer in model.vision_model.encoder.layers:
            layer.num_frames = CLIP_FRAME_COUNT
        self._tokenizer: Any = AutoTokenizer.from_pretrained(model_directory)
        processor: Any = AutoImageProcessor.from_pretrained(model_directory)
        self._pixel_mean, self._pixel_std = torch.tensor([processor.image_mean, processor.image_std]) * 255

    @torch.inference_mode()
    def embed_clips(self, clips: Sequence[RgbImage]) -> Float32Array:
        """The frames' embeddings are repeated to the frame count on which the temporal transformer was trained."""
        model = self._model
        pixels = ((torch.from_numpy(np.concatenate(clips)) - self._pixel_mean) / self._pixel_std).permute(0, 3, 1, 2)
        pixels = pixels.to(self._config.device, self._config.dtype)
        pooled = model.vision_model(pixels, interpolate_pos_encoding=True).pooler_output
        frames = model.visual_projection(pooled).unflatten(0, (len(clips), CLIP_FRAME_COUNT))
        repeat_count = model.config.vision_config.num_frames // CLIP_FRAME_COUNT
        return self._normalize_rows(model.mit(frames.repeat_interleave(repeat_count, 1))[1])

    @torch.inference_mode()
    def embed_texts(self, texts: Sequence[str]) -> Float32Array:
        tokens = self._tokenizer(list(texts), padding=True, truncation=True, return_tensors="pt")
        return self._normalize_rows(self._model.get_text_features(**tokens.to(self._config.device)).pooler_output)

    def _normalize_rows(self, rows: Tensor) -> Float32Array:
        if not rows.isfinite().all():
            raise FloatingPointError(f"the video encoder's output is not finite at precision {self._config.dtype}")
        return torch.nn.functional.normalize(rows.float()).cpu().numpy()
