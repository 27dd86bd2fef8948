"""Times scoring and refinement, each relative to embedding the same frames in the same run.

python -m benchmarks.graph_speed SET_DIR [--clips 100] [--classes 50]
"""

import argparse
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

from schemas.settings import ModelSettings
from service.evaluation.datasets import read_dataset
from workers.inference.factory import load_detector, load_encoder, load_video_encoder
from workers.inference.protocols import VisionModels
from workers.missionhd.library.loader import load_library
from workers.missionhd.library.lookup import find_graph
from workers.missionhd.scorer import GraphScorer
from workers.missionhd.training.refinement import refine_graphs
from workers.pipeline.profile_training import get_full_frame_vectors, observe_videos

BATCH_SIZE = 8


def measure_min_time(function: Callable[[], object], repeat_count: int) -> float:
    durations_s = []
    for _ in range(repeat_count):
        start = time.perf_counter()
        function()
        durations_s.append(time.perf_counter() - start)
    return min(durations_s)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("set", type=Path)
    parser.add_argument("--clips", type=int, default=100)
    parser.add_argument("--classes", type=int, default=50)
    arguments = parser.parse_args()
    dataset, encoder = read_dataset(arguments.set), load_encoder(ModelSettings())  # Not cached.
    if dataset.lists is None:
        raise SystemExit(f"{arguments.set} has no definitions.json")
    normal, graphs = dataset.lists.normal, [find_graph(label, encoder) for label in dataset.lists.abnormal]
    others = [entry.build_graph(entry.name) for entry in load_library() if entry.name not in dataset.lists.abnormal]
    GraphScorer(encoder, (graphs + others)[: arguments.classes], normal)  # Warms the text embedding cache.
    batch_shape = (BATCH_SIZE, encoder.input_px, encoder.input_px, 3)
    images = list(np.random.default_rng(0).integers(0, 256, batch_shape, np.uint8))
    frame_s = measure_min_time(lambda: encoder.embed_images(images), 4) / BATCH_SIZE

    videos = [dataset.videos[i] for i in np.random.default_rng(0).permutation(len(dataset.videos))[: arguments.clips]]
    start = time.perf_counter()
    video_observations = list(
        observe_videos(
            VisionModels(encoder, load_detector(ModelSettings()), load_video_encoder(ModelSettings())),
            [video.path for video in videos],
        )
    )
    embed_s = time.perf_counter() - start
    clips = [
        (get_full_frame_vectors(observations), video.labels)
        for observations, video in zip(video_observations, videos, strict=True)
        if observations
    ]
    start = time.perf_counter()
    result = refine_graphs(encoder, graphs, normal, clips)
    refine_s = time.perf_counter() - start
    print(f"{len(clips)} clips: embedding {embed_s:.1f} s, refining {refine_s:.1f} s ({refine_s / embed_s:.0%})")

    scorer = GraphScorer(encoder, (result.graphs + others)[: arguments.classes], normal, result.arrays)
    state, frame = scorer.create_temporal_state(), clips[0][0][:1]
    score_s = measure_min_time(lambda: state.process_frame(frame[0], scorer.compute_margins(frame)[0]), 200)
    print(
        f"one frame: embedding {frame_s * 1e3:.1f} ms, scoring {len(scorer.labels)} classes "
        f"({sum(graph.refined for graph in result.graphs)} refined) {score_s * 1e3:.2f} ms ({score_s / frame_s:.2%})"
    )


if __name__ == "__main__":
    main()
