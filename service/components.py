"""Creates the replaceable components of the service: its models, its decoders and the command for child processes."""

import sys
from typing import Any

lazy from schemas.settings import ModelSettings
lazy from workers.inference import factory
lazy from workers.inference.protocols import Encoder, ObjectDetector, VideoEncoder, VisionModels, Vlm
lazy from workers.video.pool.decoder_pool import DecoderPool


class ComponentFactory:
    """A program that embeds the `watchword` command can pass a subclass as `app(obj=...)`."""

    def get_command(self) -> list[str]:
        return [sys.executable, "-P", "-m", "service.cli"]  # -P stops the working directory shadowing our packages.

    def create_decoder_pool(self, process_count: int | None) -> DecoderPool[Any]:
        return DecoderPool(process_count)

    def load_encoder(self, settings: ModelSettings) -> Encoder:
        return factory.load_encoder(settings)

    def load_detector(self, settings: ModelSettings) -> ObjectDetector:
        return factory.load_detector(settings)

    def load_video_encoder(self, settings: ModelSettings) -> VideoEncoder:
        return factory.load_video_encoder(settings)

    def load_vision_models(self, settings: ModelSettings) -> VisionModels:
        return VisionModels(
            self.load_encoder(settings), self.load_detector(settings), self.load_video_encoder(settings)
        )

    def load_vlm(self, settings: ModelSettings) -> Vlm:
        return factory.load_vlm(settings)

    def compute_vlm_fingerprint(self, settings: ModelSettings) -> str:
        return factory.compute_vlm_fingerprint(settings)
