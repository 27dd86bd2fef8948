"""Runs the real models on a video for the benchmarks of object rules."""

from collections.abc import Iterator
from functools import cache
from pathlib import Path
from zoneinfo import ZoneInfo

from schemas.definitions import Lists
from schemas.settings import ModelSettings
from service.parsing.conditions import compile_definitions
from workers.detection.detection_model import DetectionModel
from workers.detection.observations import Observation, ObservationBuilder
from workers.inference.factory import load_detector, load_encoder, load_video_encoder
from workers.inference.protocols import VisionModels
from workers.pipeline.file_embedding import embed_files
from workers.pipeline.model_builder import build_detection_model
from workers.pipeline.sample_format import EmbeddedSample
from workers.types import SamplingConfig
from workers.video.pool.messages import FileEnded


@cache
def load_models() -> VisionModels:
    return VisionModels(
        load_encoder(ModelSettings()), load_detector(ModelSettings()), load_video_encoder(ModelSettings())
    )


def build_model(entries: list[str]) -> DetectionModel:
    return build_detection_model(load_models().encoder, compile_definitions(Lists(abnormal=entries), ZoneInfo("UTC")))


def iter_observations(video: Path, model: DetectionModel) -> Iterator[Observation]:
    """Yield the observations that `scan` makes under `model`. Inference stops when the caller stops iterating."""
    models, builder = load_models(), ObservationBuilder()
    config = SamplingConfig(models.encoder.input_px, plan=model.inference_plan)
    for _, message in embed_files(models, [video], ModelSettings().cache_dir, config):
        if isinstance(message, FileEnded) and message.error:
            raise RuntimeError(f"{video}: {message.error}")
        if isinstance(message, EmbeddedSample) and (observation := builder.add_sample(message.sample, message.vectors)):
            yield observation
