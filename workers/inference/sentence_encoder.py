"""Downloads, loads and unloads the sentence encoder on demand. Importing this module does not import torch."""

import threading
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from schemas.base import Float32Array
from schemas.settings import ModelSettings
from workers.inference.embedding_cache import VectorCache
from workers.inference.fingerprint import compute_fingerprint
from workers.inference.model_download import resolve_model_directory
lazy from workers.inference.backends.torch_sentences import TransformersSentenceEncoder

IDLE_TIMEOUT_S = 60.0
"""The model is needed only when definitions gain a phrase, so its memory is freed after this time without a call."""


class LazySentenceEncoder:
    """Embeddings are cached on disk, so only a new text loads the model."""

    def __init__(self, settings: ModelSettings) -> None:
        self._settings = settings
        self._lock = threading.Lock()
        self._model: TransformersSentenceEncoder | None = None
        self._unload_timer: threading.Timer | None = None

    def embed_sentences(self, texts: Sequence[str]) -> Float32Array:
        """Raises `InputError` if the model cannot be downloaded or loaded."""
        with self._lock:
            return self._cache.get_or_embed(texts, str.encode, self._embed_uncached)

    @cached_property
    def _model_directory(self) -> Path:
        return resolve_model_directory(self._settings.sentence_encoder)

    @cached_property
    def _cache(self) -> VectorCache:
        fingerprint = compute_fingerprint(self._model_directory, self._settings)
        return VectorCache(self._settings.cache_dir, fingerprint, "sentences")

    def _embed_uncached(self, texts: Sequence[str]) -> Float32Array:
        self._model = self._model or TransformersSentenceEncoder(self._model_directory)
        if self._unload_timer:
            self._unload_timer.cancel()
        self._unload_timer = threading.Timer(IDLE_TIMEOUT_S, self._unload_model)
        self._unload_timer.daemon = True
        self._unload_timer.start()
        return self._model.embed_sentences(texts)

    def _unload_model(self) -> None:
        with self._lock:
            self._model = None
