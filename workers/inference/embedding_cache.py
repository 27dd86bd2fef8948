"""A disk cache of embeddings, keyed by the encoder's fingerprint and the input's content."""

import hashlib
import sqlite3
import threading
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import numpy as np

from schemas.base import Float32Array, RgbImage
from workers.inference.protocols import Encoder

FORMAT_VERSION = 2
MAX_VECTORS = 2_000_000
"""About 4 GB, or 140 hours of constant motion, over all fingerprints. The oldest are evicted first."""


class BlobCache:
    """Safe to share between threads and processes."""

    def __init__(self, cache_dir: Path, fingerprint: str, kind: str) -> None:
        cache_dir.mkdir(parents=True, exist_ok=True, mode=0o700)
        self._key_prefix = fingerprint.encode()
        self._lock = threading.Lock()
        self._db = sqlite3.connect(cache_dir / f"{kind}-{FORMAT_VERSION}.sqlite", timeout=60, check_same_thread=False)
        self._db.executescript(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;"
            "CREATE TABLE IF NOT EXISTS vectors (key BLOB UNIQUE, vector BLOB)"
        )

    def get_or_compute[T](
        self, items: Sequence[T], to_bytes: Callable[[T], bytes], compute: Callable[[Sequence[T]], Iterable[bytes]]
    ) -> list[bytes]:
        keys = [hashlib.sha256(self._key_prefix + to_bytes(item)).digest()[:16] for item in items]
        with self._lock:
            rows = (self._db.execute("SELECT key, vector FROM vectors WHERE key = ?", [key]).fetchone() for key in keys)
            blobs = dict(row for row in rows if row)
        if missing := {key: item for key, item in zip(keys, items, strict=True) if key not in blobs}:
            computed = dict(zip(missing, compute(list(missing.values())), strict=True))
            blobs |= computed
            with self._lock, self._db:
                self._db.executemany("INSERT OR IGNORE INTO vectors VALUES (?, ?)", computed.items())
                self._db.execute(
                    "DELETE FROM vectors WHERE rowid <= (SELECT max(rowid) FROM vectors) - ?", [MAX_VECTORS]
                )
        return [blobs[key] for key in keys]


class VectorCache(BlobCache):
    """Hits and misses both return vectors rounded to float16."""

    def get_or_embed[T](
        self, items: Sequence[T], to_bytes: Callable[[T], bytes], embed: Callable[[Sequence[T]], Float32Array]
    ) -> Float32Array:
        if not len(items):
            return embed(items)
        blobs = self.get_or_compute(items, to_bytes, lambda missing: map(bytes, embed(missing).astype(np.float16)))
        return np.stack([np.frombuffer(blob, np.float16) for blob in blobs]).astype(np.float32)


class CachedEncoder:
    """Caches image embeddings. It is for files, which may be scanned again with other definitions."""

    def __init__(self, encoder: Encoder, cache_dir: Path) -> None:
        self.name = encoder.name
        self.fingerprint = encoder.fingerprint
        self.input_px = encoder.input_px
        self._encoder = encoder
        self._cache = VectorCache(cache_dir, encoder.fingerprint, "images")

    def embed_images(self, images: Sequence[RgbImage]) -> Float32Array:
        return self._cache.get_or_embed(images, np.ndarray.tobytes, self._encoder.embed_images)

    def embed_texts(self, texts: Sequence[str]) -> Float32Array:
        return self._encoder.embed_texts(texts)

    def embed_sentences(self, texts: Sequence[str]) -> Float32Array:
        return self._encoder.embed_sentences(texts)
