"""Clips with video-level labels, concatenated for training one class."""

from collections.abc import Sequence

import numpy as np
from sklearn.cluster import MiniBatchKMeans

from schemas.base import Float32Array

PEAK_TEMPERATURE = 0.005
"""In cosine units. Frames within about this much of a clip's peak score carry the clip's weight."""
FINAL_THRESHOLD_QUANTILE = 0.5
"""The quantile of the negative clips' scores that the pseudo-label threshold reaches at the end of training."""
MAX_SCENES = 64
SCENE_FRAMES_PER_CLIP = 8
RADIUS_RANGE = (0.02, 0.05)


class TrainingDataset:
    def __init__(self, clips: Sequence[Float32Array], is_positive: Sequence[bool]) -> None:
        lengths = [len(clip) for clip in clips]
        self.clips = list(clips)
        self.is_positive = np.array(is_positive)
        self.vectors = np.concatenate(clips).astype(np.float32, copy=False)
        self._clip_offsets = np.cumsum([0, *lengths[:-1]])
        self._clip_indices = np.repeat(np.arange(len(clips)), lengths)
        self.index_in_clip = np.arange(len(self.vectors)) - self._clip_offsets[self._clip_indices]

    def select_clips(self, indices: np.ndarray) -> TrainingDataset:
        return TrainingDataset([self.clips[index] for index in indices], list(self.is_positive[indices]))

    def compute_targets(self, scores: Float32Array, progress: float) -> tuple[Float32Array, Float32Array]:
        """Compute (frames,) pseudo-labels and loss weights from the current `scores`, at `progress` from 0 to 1.

        As in MissionGNN, a frame starts with its clip's label and becomes negative under a rising threshold.
        Clips have equal weight regardless of length, and so do the positive and the negative set.
        """
        is_positive = self.is_positive[self._clip_indices]
        peaks = np.maximum.reduceat(scores, self._clip_offsets)[self._clip_indices]
        threshold = np.quantile(scores[~is_positive], FINAL_THRESHOLD_QUANTILE * progress)
        labels = is_positive & (scores >= np.minimum(threshold, peaks))
        exponentials = np.exp((scores - peaks) / PEAK_TEMPERATURE)
        weights = exponentials / np.add.reduceat(exponentials, self._clip_offsets)[self._clip_indices]
        weights /= 2 * np.where(is_positive, self.is_positive.sum(), (~self.is_positive).sum())
        return labels.astype(np.float32), weights.astype(np.float32)

    def fit_scenes(self, seed: int) -> tuple[Float32Array, Float32Array]:
        """Return (scenes, dimensions) representative embeddings, and the (1,) cosine radius that covers a scene."""
        samples = [clip[:: -(-len(clip) // SCENE_FRAMES_PER_CLIP)] for clip in self.clips]
        frames = np.concatenate(samples)
        clip_indices = np.repeat(np.arange(len(samples)), [len(sample) for sample in samples])
        distances = [1 - (sample @ frames.T)[:, clip_indices != i].max(axis=1) for i, sample in enumerate(samples)]
        radius = np.clip(np.quantile(np.concatenate(distances), [0.95]), *RADIUS_RANGE)
        scenes = np.unique(frames, axis=0)
        if len(scenes) > MAX_SCENES:
            scenes = MiniBatchKMeans(MAX_SCENES, n_init=1, random_state=seed).fit(scenes).cluster_centers_
        return (scenes / np.linalg.norm(scenes, axis=1, keepdims=True)).astype(np.float32), radius.astype(np.float32)
