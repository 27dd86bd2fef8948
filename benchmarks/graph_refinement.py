"""Measures the effect of refinement on test AUC, for library, generated, rewired and planted graphs.

python -m benchmarks.graph_refinement SET_DIR... [--elsewhere SET_DIR]...

A rewired graph has shuffled edges, and a planted one has irrelevant cues. Each dataset needs a train split. Several
datasets are also refined together, and each one's profile is tested on the others and on the `--elsewhere` datasets.
"""

import argparse
from collections.abc import Sequence
from functools import reduce
from operator import add
from pathlib import Path

import numpy as np

from benchmarks.graph_sets import (
    BenchmarkModels,
    EmbeddedDataset,
    add_distractors,
    compute_pruning_rates,
    shuffle_edges,
)
from schemas.graphs import Graph
from workers.missionhd.generation.generator import generate_graph
from workers.missionhd.library.loader import load_library
from workers.missionhd.library.lookup import find_graph
from workers.missionhd.training.class_trainer import TrainingConfig
from workers.missionhd.training.refinement import RefinementResult, refine_graphs

THRESHOLDS = (0.1, 0.2, 0.4, 0.8)
SEEDS = range(3)


def build_initial_graphs(models: BenchmarkModels, dataset: EmbeddedDataset) -> dict[str, list[list[Graph]]]:
    """Build the dataset's graphs for each kind and seed."""
    library = [find_graph(label, models.encoder) for label in dataset.abnormal]
    others = [entry for entry in load_library() if entry.name not in dataset.abnormal]
    generated = [
        generate_graph(label, dataset.normal, models.vlm, models.encoder, models.settings.cache_dir, others)
        for label in dataset.abnormal
    ]
    return {
        "library": [library] * len(SEEDS),
        "generated": [generated] * len(SEEDS),
        "rewired": [[shuffle_edges(graph, seed) for graph in library] for seed in SEEDS],
        "planted": [[add_distractors(graph, seed) for graph in library] for seed in SEEDS],
    }


def run_refinement(
    models: BenchmarkModels, dataset: EmbeddedDataset, graphs: list[Graph], config: TrainingConfig
) -> RefinementResult:
    return refine_graphs(models.encoder, graphs, dataset.normal, dataset.get_training_clips(), config=config)


def print_threshold_table(models: BenchmarkModels, dataset: EmbeddedDataset, seed_count: int) -> None:
    encoder, graphs_by_kind = models.encoder, build_initial_graphs(models, dataset)
    for kind, runs in graphs_by_kind.items():
        cells = [f"{np.mean([dataset.compute_auc(encoder, graphs) for graphs in runs[:seed_count]]):.1f}"]
        for threshold in THRESHOLDS:
            configs = [TrainingConfig(threshold, seed=seed) for seed in range(seed_count)]
            results = [run_refinement(models, dataset, runs[config.seed], config) for config in configs]
            aucs = [
                [dataset.compute_auc(encoder, result.graphs, result.arrays, with_head) for with_head in (False, True)]
                for result in results
            ]
            rejected_count = sum(not graph.refined for result in results for graph in result.graphs)
            cells.append("{:.1f} / {:.1f}".format(*np.mean(aucs, axis=0)) + "*" * rejected_count)
            if kind == "planted" and threshold == TrainingConfig().edge_threshold:
                pairs = [
                    pair for result in results for pair in zip(graphs_by_kind["library"][0], result.graphs, strict=True)
                ]
                pruning_rates = ["{:.0%} pruned, {:.0%} kept".format(*compute_pruning_rates(*pair)) for pair in pairs]
        print(f"| {dataset.name} | {kind} | {' | '.join(cells)} |", flush=True)
    print(f"  planted and good cues at the default threshold: {'; '.join(pruning_rates)}")


def print_transfer_table(models: BenchmarkModels, dataset: EmbeddedDataset, others: Sequence[EmbeddedDataset]) -> None:
    """Score each other dataset on its own classes and the trained ones, before and after refinement."""
    encoder = models.encoder
    for kind, runs in build_initial_graphs(models, dataset).items():
        result = run_refinement(models, dataset, runs[0], TrainingConfig())
        for other in others:
            untrained = [find_graph(label, encoder) for label in other.abnormal if label not in dataset.abnormal]
            before = other.compute_auc(encoder, untrained + runs[0])
            after = other.compute_auc(encoder, untrained + result.graphs, result.arrays)
            print(f"| {dataset.name} | {other.name} | {kind} | {before:.1f} | {after:.1f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sets", type=Path, nargs="+")
    parser.add_argument("--elsewhere", type=Path, action="append", default=[])
    parser.add_argument("--seeds", type=int, default=len(SEEDS), choices=[seed + 1 for seed in SEEDS])
    arguments = parser.parse_args()
    models = BenchmarkModels()
    datasets = [EmbeddedDataset.from_directory(directory, models.encoder) for directory in arguments.sets]
    unseen = [EmbeddedDataset.from_directory(directory, models.encoder) for directory in arguments.elsewhere]
    print("Each cell: graph alone / with the temporal head. Each * is a class that cross-validation rejected.")
    print(f"| Set | Graph | Unrefined | {' | '.join(map(str, THRESHOLDS))} |")
    for dataset in datasets + [reduce(add, datasets)] * (len(datasets) > 1):
        print_threshold_table(models, dataset, arguments.seeds)
    print("\n| Learned on | Tested on | Graph | Before | After |")
    for dataset in datasets:
        print_transfer_table(models, dataset, [other for other in datasets + unseen if other is not dataset])


if __name__ == "__main__":
    main()
