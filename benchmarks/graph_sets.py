"""Shared code of the graph benchmarks: embedded datasets, graph perturbations and scorer metrics."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from scipy.special import expit

from schemas.base import Float32Array
from schemas.datasets import LabelledVideo
from schemas.graphs import Edge, Graph
from schemas.incidents import ScanResult, Score
from schemas.sampling import SAMPLE_INTERVAL_S
from schemas.settings import ModelSettings
from service.evaluation.datasets import read_dataset
from service.evaluation.metrics import DetectionMetrics, compute_metrics
from workers.detection.observations import Observation
from workers.inference.embedding_cache import CachedEncoder
from workers.inference.factory import load_detector, load_encoder, load_video_encoder, load_vlm
from workers.inference.protocols import Encoder, VisionModels
from workers.missionhd.adjacency import apply_adjacency, build_adjacency, compute_outflow, get_connected_cues
from workers.missionhd.scorer import GraphScorer
from workers.missionhd.training.refinement import TrainingClip, compute_log_odds
from workers.pipeline.profile_training import observe_videos

DISTRACTOR_COUNT = 8
DISTRACTOR_CUES = (
    *("a wooden chair", "a ceiling light", "a window with curtains", "a tiled floor", "a parked van"),
    *("a potted plant", "a person wearing a hat", "a television screen", "a bowl of fruit", "a bookshelf"),
    *("a white wall", "a street lamp", "a person drinking coffee", "a cardboard box", "a bicycle leaning on a wall"),
    *("a person in a blue shirt", "a shop sign", "a rainy day", "a clock on the wall", "a dog on a lead"),
    *("a table with a laptop", "a tree", "a closed door", "a person reading"),
)


class BenchmarkModels:
    """The configured models. Embeddings and cue candidates use the product's cache."""

    def __init__(self) -> None:
        self.settings = ModelSettings()
        self.encoder = CachedEncoder(load_encoder(self.settings), self.settings.cache_dir)
        self.vlm = load_vlm(self.settings)


@dataclass(frozen=True)
class EmbeddedVideo:
    video: LabelledVideo
    times: np.ndarray
    vectors: Float32Array
    """(frames, dimensions): the full-frame embedding at each of `times`."""
    end_s: float
    observations: list[Observation]


@dataclass(frozen=True)
class EmbeddedDataset:
    name: str
    normal: list[str]
    abnormal: list[str]
    clips: list[EmbeddedVideo]

    @classmethod
    def from_directory(cls, directory: Path, encoder: Encoder, test_only: bool = False) -> Self:
        dataset = read_dataset(directory)
        if dataset.lists is None:
            raise SystemExit(f"{directory} has no definitions.json")
        clips = []
        videos = [video for video in dataset.videos if video.split == "test" or not test_only]
        paths = [video.path for video in videos]
        for video, observations in zip(
            videos,
            observe_videos(
                VisionModels(encoder, load_detector(ModelSettings()), load_video_encoder(ModelSettings())), paths
            ),
            strict=True,
        ):
            if not observations:
                raise SystemExit(f"{video.path} could not be read")
            times = np.array([observation.t for observation in observations])
            vectors = np.stack([observation.vectors[0] for observation in observations])
            is_new = np.r_[True, (vectors[1:] != vectors[:-1]).any(axis=1)]
            end_s = max(times[-1], times[is_new][-1] + SAMPLE_INTERVAL_S)
            clips.append(EmbeddedVideo(video, times[is_new], vectors[is_new], end_s, observations))
        return cls(dataset.name, dataset.lists.normal, dataset.lists.abnormal, clips)

    def __add__(self, other: EmbeddedDataset) -> EmbeddedDataset:
        normal = list(dict.fromkeys(self.normal + other.normal))
        name = f"{self.name}+{other.name}"
        return EmbeddedDataset(name, normal, self.abnormal + other.abnormal, self.clips + other.clips)

    def get_training_clips(self) -> list[TrainingClip]:
        return [(clip.vectors, clip.video.labels) for clip in self.clips if clip.video.split == "train"]

    def evaluate_scorer(self, scorer: GraphScorer, with_head: bool = True) -> DetectionMetrics:
        """Compute the test split's metrics from the graphs alone, without calibration, motion, smoothing or review."""
        test_clips = [clip for clip in self.clips if clip.video.split == "test"]
        results = [_score_video(scorer, clip, with_head) for clip in test_clips]
        return compute_metrics([clip.video for clip in test_clips], results, 0)

    def compute_auc(
        self,
        encoder: Encoder,
        graphs: Sequence[Graph],
        arrays: Mapping[str, np.ndarray] | None = None,
        with_head: bool = True,
    ) -> float:
        """Return a percentage: mAUC for merged datasets, frame AUC where events have times, else clip AUC."""
        metrics = self.evaluate_scorer(GraphScorer(encoder, graphs, self.normal, arrays), with_head)
        has_event_times = any(np.isfinite(event.end_s) for clip in self.clips for event in clip.video.events)
        auc = metrics.mauc if "+" in self.name else metrics.frame_auc if has_event_times else metrics.clip_auc
        if auc is None:
            raise SystemExit(f"the test split of {self.name} needs both normal and abnormal footage")
        return 100 * auc


def _score_video(scorer: GraphScorer, clip: EmbeddedVideo, with_head: bool) -> ScanResult:
    values = expit(
        compute_log_odds(scorer, clip.vectors).astype(float) if with_head else scorer.compute_margins(clip.vectors)
    )
    scores = [
        Score(t=t, score=row.max(), classes=dict(zip(scorer.labels, row.tolist(), strict=True)))
        for t, row in zip(clip.times, values, strict=True)
    ]
    return ScanResult(video=clip.video.name, duration_s=clip.end_s, analysed_s=clip.end_s, scores=scores)


def add_distractors(graph: Graph, seed: int) -> Graph:
    """Add irrelevant cues, each connected to a random node of the next layer."""
    rng = np.random.default_rng(seed)
    cues = rng.choice(DISTRACTOR_CUES, DISTRACTOR_COUNT, replace=False).tolist()
    edges = [Edge(source=cue, target=str(rng.choice(graph.layers[1]))) for cue in cues]
    layers = [graph.layers[0] + cues, *graph.layers[1:]]
    return graph.model_copy(update={"source": "edited", "layers": layers, "edges": graph.edges + edges})


def shuffle_edges(graph: Graph, seed: int) -> Graph:
    """Permute each adjacency matrix's entries at random, until a cue has a path to the class."""
    rng = np.random.default_rng(seed)
    while True:
        matrices = [rng.permutation(matrix.ravel()).reshape(matrix.shape) for matrix in build_adjacency(graph)]
        if compute_outflow(matrices)[0].any():
            return apply_adjacency(graph, matrices).model_copy(update={"source": "edited"})


def compute_pruning_rates(original: Graph, refined: Graph) -> tuple[float, float]:
    """Return the fraction of distractors that `refined` pruned, and the fraction of original cues that it kept."""
    relevant, connected = set(original.layers[0]), set(get_connected_cues(refined))
    return 1 - len(connected - relevant) / DISTRACTOR_COUNT, len(connected & relevant) / len(relevant)
