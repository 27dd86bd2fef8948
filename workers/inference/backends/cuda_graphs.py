"""Runs an image network on CUDA at fixed batch sizes, each captured as a CUDA graph."""

import bisect
import threading
from collections.abc import Callable, Sequence
from itertools import batched

import numpy as np
import torch
from torch import Tensor

from schemas.base import RgbImage

BATCH_SIZES = (4, 8, 16, 24, 32, 48, 64, 96, 128)
"""A batch is padded to the next of these. Replaying a graph takes one launch, where the network has hundreds."""


class CudaGraphRunner:
    """Thread-safe. `forward` maps uint8 pixels on the device, (batch, side, side, 3), to vectors, (batch, dim)."""

    def __init__(self, forward: Callable[[Tensor], Tensor], side_px: int) -> None:
        self._host_pixels = torch.zeros((BATCH_SIZES[-1], side_px, side_px, 3), dtype=torch.uint8, pin_memory=True)
        self._device_pixels = self._host_pixels.cuda()
        self._copy_finished = torch.cuda.Event(blocking=True)
        self._lock = threading.Lock()
        memory_pool = torch.cuda.graph_pool_handle()
        # The largest graph is captured first, so that the others fit in its memory.
        self._graphs = {size: self._capture_graph(forward, size, memory_pool) for size in reversed(BATCH_SIZES)}

    def embed_images(self, images: Sequence[RgbImage]) -> Tensor:
        with self._lock:
            vectors = torch.cat([self._replay_graph(batch) for batch in batched(images, BATCH_SIZES[-1], strict=False)])
            self._copy_finished.record()
            self._copy_finished.synchronize()  # Sleeps, where a plain copy to the host would spin on a core.
            return vectors.cpu()

    def _capture_graph(
        self, forward: Callable[[Tensor], Tensor], size: int, memory_pool: torch.cuda._POOL_HANDLE
    ) -> tuple[torch.cuda.CUDAGraph, Tensor]:
        forward(self._device_pixels[:size])  # Compilation and library initialization cannot be captured.
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, memory_pool, capture_error_mode="thread_local"):
            return graph, forward(self._device_pixels[:size])

    def _replay_graph(self, images: Sequence[RgbImage]) -> Tensor:
        """Queue one batch without waiting for its result, so that the host stacks the next one meanwhile."""
        count = len(images)
        graph, output = self._graphs[BATCH_SIZES[bisect.bisect_left(BATCH_SIZES, count)]]
        self._copy_finished.synchronize()
        np.stack(images, out=self._host_pixels[:count].numpy())
        self._device_pixels[:count].copy_(self._host_pixels[:count], non_blocking=True)
        self._copy_finished.record()
        graph.replay()
        return output[:count].clone()
