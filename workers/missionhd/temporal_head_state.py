"""Incremental inference of the trained temporal heads on one stream."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from schemas.base import Float32Array
from workers.missionhd.class_parameters import ClassParameters, hash_phrases
from workers.missionhd.temporal_head import CONTEXT_LENGTH, HIDDEN_SIZE, embed_inputs, predict_residual

BATCH_SIZE = 1024


class TemporalHeadState:
    def __init__(self, by_class_index: Mapping[int, ClassParameters], normal: Sequence[str]) -> None:
        self._parameters = {index: parameters for index, parameters in by_class_index.items() if parameters.head}
        self._context = {index: np.zeros((CONTEXT_LENGTH - 1, HIDDEN_SIZE), np.float32) for index in self._parameters}
        self._frame_count = 0
        # A normal entry that was added after training must be able to suppress a class, so its head may only subtract.
        self._max_residuals = {
            index: np.inf if np.isin(hash_phrases(normal), parameters.normal_hashes).all() else 0
            for index, parameters in self._parameters.items()
        }

    def process_frame(self, vector: Float32Array, margins: Float32Array) -> Float32Array:
        """Return the (classes,) log-odds to add for the next frame: 0 for untrained classes and on unseen scenes."""
        return self._process_batch(vector[None], margins[None])[0]

    def process_frames(self, vectors: Float32Array, margins: Float32Array) -> Float32Array:
        """Return the (frames, classes) log-odds to add for consecutive frames."""
        batches = [slice(start, start + BATCH_SIZE) for start in range(0, len(vectors), BATCH_SIZE)]
        return np.concatenate([self._process_batch(vectors[batch], margins[batch]) for batch in batches])

    def _process_batch(self, vectors: Float32Array, margins: Float32Array) -> Float32Array:
        residuals = np.zeros(margins.shape, np.float32)
        for index, parameters in self._parameters.items():
            tokens = np.concatenate([self._context[index], embed_inputs(parameters.head, vectors, margins[:, index])])
            self._context[index] = tokens[1 - CONTEXT_LENGTH :]
            familiarity = parameters.compute_familiarity(vectors)
            if familiarity.any():
                windows = sliding_window_view(tokens, CONTEXT_LENGTH, axis=0).swapaxes(1, 2)
                mask = self._frame_count + np.arange(len(vectors))[:, None] + np.arange(1 - CONTEXT_LENGTH, 1) >= 0
                log_odds = predict_residual(np, parameters.head, windows, mask)
                residuals[:, index] = familiarity * np.minimum(log_odds, self._max_residuals[index])
        self._frame_count += len(vectors)
        return residuals
