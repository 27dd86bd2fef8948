"""Measures what each step of review adds to AUC, and what it costs.

python -m benchmarks.ablation SET_DIR:EVERY...

It uses every EVERY-th video of each dataset's test split. The VLM's responses are cached across rows, and a row's
cost is the CPU time that its distinct calls took when they were first made.
"""

import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from benchmarks.common import create_parser
from schemas.definitions import Definitions
from schemas.settings import DetectionSettings, ModelSettings, ReviewMode
from service.evaluation.datasets import read_dataset
from service.evaluation.metrics import compute_metrics
from workers.inference.embedding_cache import CachedEncoder
from workers.inference.factory import load_detector, load_encoder, load_video_encoder, load_vlm
from workers.inference.protocols import VisionModels, Vlm
from workers.pipeline.file_scanner import FileScanner
from workers.pipeline.model_builder import build_detection_model
from workers.suvad.reviewer import Reviewer, ReviewOptions

ROWS: dict[str, tuple[ReviewMode, ReviewOptions]] = {
    "graph only": ("off", ReviewOptions()),
    "+ coarse": ("all", ReviewOptions(fine=False)),
    "+ fine": ("all", ReviewOptions(correction=False, smoothing=False)),
    "+ correction": ("all", ReviewOptions(smoothing=False)),
    "+ smoothing": ("all", ReviewOptions()),
}


class CachedVlm:
    concurrency = 1

    def __init__(self, vlm: Vlm) -> None:
        self.name = vlm.name
        self.fingerprint = vlm.fingerprint
        self.cpu_s_by_call: dict[tuple, float] = {}
        self._vlm = vlm
        self._cache: dict[tuple, tuple[Any, float]] = {}

    def generate_text(self, jpegs: Sequence[bytes], prompt: str, max_tokens: int, deadline: float | None = None) -> str:
        return self._call_cached((*jpegs, prompt), lambda: self._vlm.generate_text(jpegs, prompt, max_tokens))

    def score_questions(
        self, jpegs: Sequence[bytes], questions: Sequence[str], deadline: float | None = None
    ) -> list[float]:
        return self._call_cached((*jpegs, *questions), lambda: self._vlm.score_questions(jpegs, questions))

    def _call_cached(self, key: tuple, call: Callable[[], Any]) -> Any:
        if key not in self._cache:
            start = time.process_time()
            self._cache[key] = call(), time.process_time() - start
        response, self.cpu_s_by_call[key] = self._cache[key]
        return response


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("datasets", nargs="+", metavar="SET_DIR:EVERY")
    arguments, settings = parser.parse_args(), ModelSettings()
    encoder, uncached_vlm = CachedEncoder(load_encoder(settings), settings.cache_dir), load_vlm(settings)
    for directory, _, stride in (argument.rpartition(":") for argument in arguments.datasets):
        dataset, vlm = read_dataset(Path(directory)), CachedVlm(uncached_vlm)
        assert dataset.lists, f"{directory} has no definitions.json"
        videos = dataset.get_split("test")[:: int(stride)]
        model = build_detection_model(encoder, Definitions(**dataset.lists.model_dump()))
        print(f"{Path(directory).name}, {len(videos)} videos: frame AUC, clip AUC, CPU seconds per video-second")
        for row, (mode, options) in ROWS.items():
            vlm.cpu_s_by_call.clear()
            reviewer = Reviewer(vlm, lambda: encoder, options)
            scanner = FileScanner(
                VisionModels(encoder, load_detector(ModelSettings()), load_video_encoder(ModelSettings())),
                reviewer,
                model,
                DetectionSettings(review=mode),
            )
            results = [scan.result for scan in scanner.scan_files(video.path for video in videos)]
            metrics = compute_metrics(videos, results, resamples=0)
            cost = sum(vlm.cpu_s_by_call.values()) / sum(result.analysed_s for result in results)
            print(f"  {row:14}{metrics.frame_auc or 0:8.1%}{metrics.clip_auc or 0:8.1%}{cost:8.2f}", flush=True)


if __name__ == "__main__":
    main()
