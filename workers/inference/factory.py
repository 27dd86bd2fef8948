"""Creates models from settings. Importing this module does not import torch."""

import json
import threading
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import numpy as np

from schemas.base import Float32Array, RgbImage
from schemas.errors import InputError
from schemas.settings import ModelSettings
from workers.inference.detector_labels import read_detector_labels
from workers.inference.embedding_cache import VectorCache
from workers.inference.fingerprint import compute_fingerprint
from workers.inference.model_download import resolve_model_directory
from workers.inference.protocols import Encoder, ObjectDetector, VideoEncoder, Vlm
from workers.inference.sentence_encoder import LazySentenceEncoder
from workers.types import DetectedObject
lazy from workers.inference.backends.torch_detector import TransformersDetector
lazy from workers.inference.backends.torch_encoder import OpenClipEncoder
lazy from workers.inference.backends.torch_video_encoder import XClipEncoder
lazy from workers.inference.devices import select_device
lazy from workers.inference.vlm.openai_vlm import OpenAiVlm
lazy from workers.inference.vlm.smolvlm import SmolVlm
lazy from workers.inference.vlm.transformers_vlm import TransformersVlm

DEFAULT_VLM = "HuggingFaceTB/SmolVLM2-500M-Video-Instruct"


class LazyEncoder:
    """Loads the weights at first use. Text embeddings are cached on disk, so some commands never load them."""

    def __init__(self, settings: ModelSettings) -> None:
        self.name = settings.encoder
        self._settings = settings
        self._model_directory = resolve_model_directory(settings.encoder)
        config_path = self._model_directory / "open_clip_config.json"
        if not config_path.is_file():
            raise InputError(f"the encoder {self.name!r} is not an open_clip model: it has no {config_path.name}")
        vision_config = json.loads(config_path.read_bytes())["model_cfg"]["vision_cfg"]
        self.input_px = int(np.max(vision_config.get("image_size", 224)))
        self.fingerprint = compute_fingerprint(self._model_directory, settings)
        self._text_cache = VectorCache(settings.cache_dir, self.fingerprint, "texts")
        self._sentence_encoder = LazySentenceEncoder(settings)
        self._lock = threading.Lock()
        self._model: OpenClipEncoder | None = None

    def embed_images(self, images: Sequence[RgbImage]) -> Float32Array:
        return self._get_model().embed_images(images)

    def embed_texts(self, texts: Sequence[str]) -> Float32Array:
        return self._text_cache.get_or_embed(texts, str.encode, lambda missing: self._get_model().embed_texts(missing))

    def embed_sentences(self, texts: Sequence[str]) -> Float32Array:
        return self._sentence_encoder.embed_sentences(texts)

    def _get_model(self) -> OpenClipEncoder:
        with self._lock:
            self._model = self._model or OpenClipEncoder(self._model_directory, select_device(self._settings))
            return self._model


class LazyDetector:
    """Downloads its files when its labels or fingerprint are first read, and loads the weights at first use."""

    def __init__(self, settings: ModelSettings) -> None:
        self.name = settings.detector
        self._settings = settings
        self._lock = threading.Lock()
        self._model: TransformersDetector | None = None

    @cached_property
    def labels(self) -> list[str]:
        return list(read_detector_labels(self.name, self._model_directory).values())

    @cached_property
    def fingerprint(self) -> str:
        return compute_fingerprint(self._model_directory, self._settings)

    def detect_objects(self, images: Sequence[RgbImage]) -> list[list[DetectedObject]]:
        with self._lock:
            if self._model is None:
                labels = read_detector_labels(self.name, self._model_directory)
                self._model = TransformersDetector(self._model_directory, labels, select_device(self._settings))
        return self._model.detect_objects(images)

    @cached_property
    def _model_directory(self) -> Path:
        return resolve_model_directory(self.name)


class LazyVideoEncoder:
    """Downloads its files when its fingerprint is first read, and loads the weights at first use."""

    def __init__(self, settings: ModelSettings) -> None:
        self._settings = settings
        self._lock = threading.Lock()
        self._model: XClipEncoder | None = None

    @cached_property
    def fingerprint(self) -> str:
        return compute_fingerprint(self._model_directory, self._settings)

    def embed_clips(self, clips: Sequence[RgbImage]) -> Float32Array:
        with self._lock:
            return self._get_model().embed_clips(clips)

    def embed_texts(self, texts: Sequence[str]) -> Float32Array:
        with self._lock:
            cache = self._text_cache
            return cache.get_or_embed(texts, str.encode, lambda missing: self._get_model().embed_texts(missing))

    @cached_property
    def _text_cache(self) -> VectorCache:
        return VectorCache(self._settings.cache_dir, self.fingerprint, "texts")

    @cached_property
    def _model_directory(self) -> Path:
        directory = resolve_model_directory(name := self._settings.video_encoder)
        config_path = directory / "config.json"
        if not config_path.is_file() or json.loads(config_path.read_bytes()).get("model_type") != "xclip":
            raise InputError(f"the video encoder {name!r} is not an X-CLIP model: its model_type must be 'xclip'")
        return directory

    def _get_model(self) -> XClipEncoder:
        self._model = self._model or XClipEncoder(self._model_directory, select_device(self._settings))
        return self._model


def load_video_encoder(settings: ModelSettings) -> VideoEncoder:
    """Nothing is downloaded or loaded until a class needs verification."""
    return LazyVideoEncoder(settings)


def load_detector(settings: ModelSettings) -> ObjectDetector:
    """Nothing is downloaded or loaded until a rule needs the detector."""
    return LazyDetector(settings)


def load_encoder(settings: ModelSettings) -> Encoder:
    """Download the encoder's files if they are missing. The weights load when the first image is embedded."""
    return LazyEncoder(settings)


def load_vlm(settings: ModelSettings) -> Vlm:
    if settings.vlm_url:
        return OpenAiVlm(settings)
    name = settings.vlm_model or DEFAULT_VLM
    model_directory = resolve_model_directory(name)
    config_path = model_directory / "config.json"
    is_smolvlm = config_path.is_file() and json.loads(config_path.read_bytes()).get("model_type") == "smolvlm"
    vlm_class = SmolVlm if is_smolvlm else TransformersVlm
    return vlm_class(name, model_directory, select_device(settings), compute_vlm_fingerprint(settings))


def connect_model_server(settings: ModelSettings) -> OpenAiVlm | None:
    return OpenAiVlm(settings) if settings.vlm_url else None


def compute_vlm_fingerprint(settings: ModelSettings) -> str:
    """Return the fingerprint of the in-process VLM without loading it. Download its files if they are missing."""
    return compute_fingerprint(resolve_model_directory(settings.vlm_model or DEFAULT_VLM), settings)
