"""Compares review's cost with a plain implementation that encodes the frames again for every question.

python -m benchmarks.review_cost VIDEO [--windows 3]

Both review the same windows of the default definitions, as for an incident, after one window to warm up.
"""

import time
from pathlib import Path

from benchmarks.common import create_parser
from schemas.definitions import DEFAULT_LISTS, Definitions
from schemas.reviews import Window
from schemas.rules import Rules
from schemas.settings import DetectionSettings, ModelSettings
from workers.detection.stream_analyzer import StreamAnalyzer
from workers.inference.devices import select_device
from workers.inference.factory import DEFAULT_VLM, load_detector, load_encoder, load_video_encoder, load_vlm
from workers.inference.model_download import resolve_model_directory
from workers.inference.protocols import Encoder, VisionModels
from workers.inference.vlm.transformers_vlm import TransformersVlm
from workers.pipeline.file_embedding import embed_files
from workers.pipeline.model_builder import build_detection_model
from workers.pipeline.sample_format import EmbeddedSample
from workers.suvad.reviewer import Reviewer


def extract_windows(video: Path, encoder: Encoder, count: int) -> list[Window]:
    """Return `count` windows of two frames each, which share no frames."""
    model = build_detection_model(encoder, Definitions(**DEFAULT_LISTS.model_dump()))
    analyzer, windows = StreamAnalyzer("video", model, Rules(), DetectionSettings(review="all")), []
    for _, message in embed_files(
        VisionModels(encoder, load_detector(ModelSettings()), load_video_encoder(ModelSettings())), [video]
    ):
        if isinstance(message, EmbeddedSample):
            windows += analyzer.process_sample(message.sample, message.vectors).windows
        if len(windows) == count:
            break
    overrides = {"thorough": False, "suspicious": True, "earlier": []}
    return [window.model_copy(update={**overrides, "frames": window.frames[-2:]}) for window in windows]


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("video", type=Path)
    parser.add_argument("--windows", type=int, default=3)
    arguments, settings = parser.parse_args(), ModelSettings()
    encoder = load_encoder(settings)
    warm_up_window, *windows = extract_windows(arguments.video, encoder, arguments.windows + 1)
    plain = TransformersVlm(DEFAULT_VLM, resolve_model_directory(DEFAULT_VLM), select_device(settings), "plain")
    seconds: dict[str, float] = {}
    reviewers = {"Watchword": Reviewer(load_vlm(settings), lambda: encoder), "plain": Reviewer(plain, lambda: encoder)}
    reviewers["plain"]._offsets = reviewers["Watchword"]._offsets  # Shared, since measuring them is a startup cost.
    for name, reviewer in reviewers.items():
        reviewer.review_window(warm_up_window)
        start = time.perf_counter()
        assert all(reviewer.review_window(window).outcome == "judged" for window in windows)
        seconds[name] = (time.perf_counter() - start) / len(windows)
        print(f"{name:10}{seconds[name]:6.2f} s per window", flush=True)
    print(f"Watchword costs {seconds['Watchword'] / seconds['plain']:.0%} of the plain implementation.")


if __name__ == "__main__":
    main()
