"""Measures how the wording of definitions affects detection on the test splits, without review or graph generation.

python -m benchmarks.graph_wordings SET_DIR...

For each class that graph_wordings.toml lists, it prints the AUC of other wordings, and the clips that have an incident
without and with each normal entry. It then prints the unrelated phrases that get a library graph.
"""

import argparse
import tomllib
from collections.abc import Sequence
from pathlib import Path

from benchmarks.graph_sets import BenchmarkModels, EmbeddedDataset
from schemas.definitions import Definitions
from schemas.rules import Rules
from schemas.settings import DetectionSettings
from workers.inference.protocols import Encoder
from workers.missionhd.library.lookup import find_graph
from workers.pipeline.model_builder import build_detection_model
from workers.pipeline.replay import replay_observations

PHRASES = tomllib.loads(Path(__file__).with_suffix(".toml").read_text("utf-8"))
AUC_TOLERANCE = 3.0


def print_wordings(dataset: EmbeddedDataset, label: str, encoder: Encoder) -> None:
    expected_auc = dataset.compute_auc(encoder, [find_graph(label, encoder)])
    print(f"\n| Wording of {label} ({expected_auc:.1f}) | Source | First cue | AUC |")
    passed = []
    for phrase in PHRASES["wordings"][label]:
        graph = find_graph(phrase, encoder)
        auc = dataset.compute_auc(encoder, [graph])
        passed.append(auc >= expected_auc - AUC_TOLERANCE)
        print(f"| {phrase} | {graph.source} | {graph.layers[0][0]} | {auc:.1f} |", flush=True)
    print(f"{sum(passed)} of {len(passed)} lose at most {AUC_TOLERANCE} points.")


def print_normal_entries(dataset: EmbeddedDataset, label: str, encoder: Encoder) -> None:
    def count_alerts(normal: Sequence[str]) -> tuple[int, int, bool]:
        """Return the numbers of event clips and of normal clips with an incident, and whether an entry overlaps."""
        model = build_detection_model(encoder, Definitions(normal=list(normal), abnormal=[label]))
        alerted = [
            clip.video
            for clip in dataset.clips
            if replay_observations(clip.observations, model, Rules(), DetectionSettings(), clip.video.name)[1]
        ]
        event_count = sum(label in video.labels for video in alerted)
        return event_count, sum(not video.labels for video in alerted), bool(model.scorer.find_overlaps()[label])

    print(f"\n| Normal entry for {label} | Overlaps | Event clips with an incident | Normal clips with an incident |")
    for entry in PHRASES["normal_entries"][label]:
        others = [other for other in dataset.normal if other != entry]
        before, after = count_alerts(others), count_alerts([*others, entry])
        print(f"| {entry} | {after[2]} | {before[0]} → {after[0]} | {before[1]} → {after[1]} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sets", type=Path, nargs="+")
    encoder = BenchmarkModels().encoder
    for directory in parser.parse_args().sets:
        dataset = EmbeddedDataset.from_directory(directory, encoder, test_only=True)
        for label in dataset.abnormal:
            if label in PHRASES["wordings"] and len(dataset.abnormal) == 1:
                print_wordings(dataset, label, encoder)
            if label in PHRASES["normal_entries"] and any(label in clip.video.labels for clip in dataset.clips):
                print_normal_entries(dataset, label, encoder)
    graphs = [find_graph(phrase, encoder) for phrase in PHRASES["unrelated"]]
    matches = {graph.label: graph.layers[0][0] for graph in graphs if graph.source == "library"}
    print(f"\n{len(matches)} of {len(graphs)} unrelated phrases get a library graph: {matches}")


if __name__ == "__main__":
    main()
