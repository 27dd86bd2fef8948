"""Keeps low-priority threads from holding up interactive tasks.

On Linux each thread has its own niceness. It inherits that from its creator, and cannot lower it without privileges.
"""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from schemas.base import Float32Array, RgbImage
from workers.inference.protocols import Encoder


class NormalPriorityThread:
    """Runs calls at the priority of the thread that created it, whichever thread makes them."""

    def __init__(self, name: str) -> None:
        self._executor = ThreadPoolExecutor(1, name)
        self.call_function(lambda: None)  # The executor starts its thread at the first call.

    def call_function[T](self, function: Callable[[], T]) -> T:
        return self._executor.submit(function).result()


class NormalPriorityEncoder:
    """An encoder that runs on `thread`. Its first call loads the weights, and every other caller waits for that."""

    def __init__(self, encoder: Encoder, thread: NormalPriorityThread) -> None:
        self.name = encoder.name
        self.fingerprint = encoder.fingerprint
        self.input_px = encoder.input_px
        self._encoder = encoder
        self._thread = thread

    def embed_images(self, images: Sequence[RgbImage]) -> Float32Array:
        return self._thread.call_function(partial(self._encoder.embed_images, images))

    def embed_texts(self, texts: Sequence[str]) -> Float32Array:
        return self._thread.call_function(partial(self._encoder.embed_texts, texts))

    def embed_sentences(self, texts: Sequence[str]) -> Float32Array:
        return self._thread.call_function(partial(self._encoder.embed_sentences, texts))
