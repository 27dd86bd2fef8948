"""The image and text encoder: any open_clip model, run by torch."""

import json
import logging
import math
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import batched
from pathlib import Path
from typing import Any

import numpy as np
import open_clip
import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from schemas.base import Float32Array, RgbImage
from schemas.errors import InputError
from workers.inference.backends.cuda_graphs import CudaGraphRunner
from workers.inference.backends.torch_int8 import quantise_model
from workers.inference.devices import DeviceConfig, load_calibration_images

log = logging.getLogger(__name__)

IMAGE_BATCH_SIZES = {"cpu": 4, "mps": 32, "cuda": 64}
"""On a CPU, small batches stay in its cache and are faster than large ones."""
TEXT_BATCH_SIZE = 16
COMPILE_TOLERANCE = 0.005
"""For each component of a unit vector. Fused kernels round float16 differently."""
CONFIG_FILE = "open_clip_config.json"


class OpenClipEncoder:
    def __init__(self, model_directory: Path, config: DeviceConfig) -> None:
        self._model_directory = model_directory
        self._config = config
        self._model = _load_model(model_directory).eval().requires_grad_(False).to(config.device)
        preprocessing = self._model.visual.preprocess_cfg
        self._input_px = int(np.max(preprocessing["size"]))
        mean, std = (torch.tensor(preprocessing[key], device=config.device) * 255 for key in ("mean", "std"))
        self._pixel_scale = 1 / std
        self._pixel_offset = -mean / std
        self._dimensions = json.loads((model_directory / CONFIG_FILE).read_bytes())["model_cfg"]["embed_dim"]
        self._tokenizer: Any = None
        self._tokenizer_lock = threading.Lock()
        self._image_runner: Callable[[Sequence[RgbImage]], Tensor] | None = None
        self._image_runner_lock = threading.Lock()

    @torch.inference_mode()
    def embed_images(self, images: Sequence[RgbImage]) -> Float32Array:
        if not len(images):
            return np.empty((0, self._dimensions), np.float32)
        with self._image_runner_lock:  # Not created at loading, since some processes only embed texts.
            self._image_runner = self._image_runner or self._create_image_runner()
        return _normalize_rows(self._image_runner(images))

    @torch.inference_mode()
    def embed_texts(self, texts: Sequence[str]) -> Float32Array:
        """Embed each text. One that exceeds the context length is embedded in parts, which are averaged."""
        if not texts:
            return np.empty((0, self._dimensions), np.float32)
        with self._tokenizer_lock:
            self._tokenizer = self._tokenizer or open_clip.get_tokenizer(f"local-dir:{self._model_directory}")
            parts = [self._tokenize_text(text) for text in texts]
        batches = torch.cat(parts).to(self._config.device).split(TEXT_BATCH_SIZE)
        with torch.autocast("cpu", enabled=self._config.dtype == torch.bfloat16, cache_enabled=False):
            vectors = torch.cat([self._model.encode_text(batch, normalize=True) for batch in batches])
        groups = vectors.split([len(part) for part in parts])
        return _normalize_rows(torch.stack([group.float().mean(0) for group in groups]))

    def _create_image_runner(self) -> Callable[[Sequence[RgbImage]], Tensor]:
        visual, device_type = self._model.visual.to(self._config.dtype), self._config.device.type
        if device_type == "cuda" and self._config.compiled and (runner := self._compile_cuda_runner()):
            return runner.embed_images
        if device_type == "cpu" and self._config.dtype == torch.bfloat16:
            for module in visual.modules():
                if hasattr(module, "fused_attn"):  # Plain matrix products are faster here than the fused kernel.
                    module.fused_attn = False
        if self._config.int8:
            quantise_model(visual, lambda: self._embed_batch(load_calibration_images(self._input_px)))
        thread_count = torch.get_num_threads() if device_type == "cpu" else 1
        return partial(self._embed_on_threads, _create_thread_pool(thread_count), thread_count)

    def _compile_cuda_runner(self) -> CudaGraphRunner | None:
        """Return None if compilation fails, as it does without a C compiler, or if it changes the vectors."""
        images = load_calibration_images(self._input_px)
        expected = _normalize_rows(self._embed_batch(images))
        try:
            runner = CudaGraphRunner(torch.compile(self._run_network, dynamic=True), self._input_px)
            np.testing.assert_allclose(_normalize_rows(runner.embed_images(images)), expected, atol=COMPILE_TOLERANCE)
        except Exception:
            log.warning("The encoder could not be compiled, and runs more slowly.", exc_info=True)
            return None
        return runner

    def _embed_on_threads(self, pool: ThreadPoolExecutor, thread_count: int, images: Sequence[RgbImage]) -> Tensor:
        batch_size = min(IMAGE_BATCH_SIZES[self._config.device.type], math.ceil(len(images) / thread_count))
        return torch.cat(list(pool.map(self._embed_batch, batched(images, batch_size, strict=False))))

    @torch.inference_mode()
    def _embed_batch(self, images: Sequence[RgbImage]) -> Tensor:
        pixels = torch.from_numpy(np.stack(images))
        if self._config.device.type == "cuda":
            pixels = pixels.pin_memory()
        return self._run_network(pixels.to(self._config.device, non_blocking=True))

    def _run_network(self, pixels: Tensor) -> Tensor:
        """Map uint8 pixels, (batch, side, side, 3), to unnormalized vectors, (batch, dim)."""
        normalized = torch.addcmul(self._pixel_offset, pixels, self._pixel_scale).to(self._config.dtype)
        return self._model.visual(normalized.permute(0, 3, 1, 2))

    def _tokenize_text(self, text: str) -> Tensor:
        """Return tokens, (parts, context length). A text fits in one part if appending a word changes its tokens."""
        tokens: Tensor = self._tokenizer([text, text + " x"])
        if len(text) < 2 or not torch.equal(tokens[0], tokens[1]):
            return tokens[:1]
        middle = text.rfind(" ", len(text) // 4, len(text) // 2 + 1)
        middle = middle if middle > 0 else len(text) // 2
        return torch.cat([self._tokenize_text(text[:middle]), self._tokenize_text(text[middle:])])


class _SkipWeightInitialization(TorchFunctionMode):
    """Skips in-place fills of parameters that are about to be replaced. They are most of the loading time."""

    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        target = args[0] if args else kwargs.get("tensor")
        is_fill = func.__name__.endswith("_") and not func.__name__.startswith(("_", "requires_grad"))
        return target if is_fill and isinstance(target, nn.Parameter) else func(*args, **kwargs)


def _create_thread_pool(thread_count: int) -> ThreadPoolExecutor:
    """Create threads that each run torch on one core. Cores that share an operation wait for the busiest of them."""
    pool, barrier = ThreadPoolExecutor(thread_count, "encoder"), threading.Barrier(thread_count)
    process_thread_count = torch.get_num_threads()

    def limit_thread(_: int) -> None:
        torch.get_num_threads()  # A thread copies the process's setting at its first call, which must come first.
        torch.set_num_threads(1)
        barrier.wait()

    list(pool.map(limit_thread, range(thread_count)))
    torch.set_num_threads(process_thread_count)
    return pool


def _load_model(model_directory: Path) -> Any:
    weights_path = model_directory / "open_clip_model.safetensors"
    if not weights_path.is_file() or not (model_directory / CONFIG_FILE).is_file():
        raise InputError(f"{model_directory} is not an open_clip model: it needs {CONFIG_FILE} and {weights_path.name}")
    logging.getLogger("open_clip").setLevel(logging.ERROR)  # It would warn that the weights are still random.
    with _SkipWeightInitialization():
        model = open_clip.create_model(f"local-dir:{model_directory}", load_weights=False, pretrained_text=False)
    # The file stays memory-mapped, so unused vocabulary rows take no memory and processes share the rest.
    model.load_state_dict(load_file(weights_path), assign=True)
    return model


def _normalize_rows(vectors: Tensor) -> Float32Array:
    return nn.functional.normalize(vectors.float(), dim=-1).cpu().numpy()
