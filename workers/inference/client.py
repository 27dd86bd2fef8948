"""The vision models that run in the inference process. Importing this module does not import torch."""

import tempfile
import threading
import time
from collections.abc import Sequence
from functools import cached_property
from multiprocessing.connection import Client
from multiprocessing.reduction import send_handle
from pathlib import Path
from typing import Any

import numpy as np

from schemas.base import Float32Array, RgbImage
from workers.inference.protocols import VisionModels
from workers.inference.server import (
    DetectObjects,
    EmbedClips,
    EmbedImages,
    EmbedTexts,
    EncoderInfo,
    GetModelAttribute,
    Request,
    map_image_buffer,
)
from workers.types import DetectedObject

BUFFER_IMAGES = 64
"""About 10 MB at 224 px, so that several clients fit in a container's default 64 MB of shared memory."""
SHARED_MEMORY_DIRECTORY = "/dev/shm" if Path("/dev/shm").is_dir() else None
RETRY_INTERVAL_S = 0.2


class InferenceClient(threading.local):
    """Each thread has its own connection. Calls block while the inference process starts or restarts."""

    def __init__(self, socket_path: Path) -> None:
        self._socket_path = socket_path
        self._open_connection()

    def embed_images(self, images: Sequence[RgbImage]) -> Float32Array:
        starts = range(0, max(len(images), 1), BUFFER_IMAGES)
        batches = (images[start : start + BUFFER_IMAGES] for start in starts)
        return np.concatenate([self.send_request(EmbedImages(len(batch)), batch) for batch in batches])

    def embed_texts(self, texts: Sequence[str]) -> Float32Array:
        return self.send_request(EmbedTexts(list(texts)))

    def embed_sentences(self, texts: Sequence[str]) -> Float32Array:
        return self.send_request(EmbedTexts(list(texts), "sentence_encoder"))

    def send_request(self, request: Request, images: Sequence[RgbImage] = ()) -> Any:
        while True:
            for index, image in enumerate(images):
                self._buffer[index] = image
            try:
                self._connection.send(request)
                reply = self._connection.recv()
            except EOFError, ConnectionError:
                self._connection.close()
                self._open_connection()
                continue
            if isinstance(reply, Exception):
                raise reply
            return reply

    def _open_connection(self) -> None:
        while True:
            try:
                self._connection = Client(str(self._socket_path), "AF_UNIX")
                info: EncoderInfo = self._connection.recv()
                # A file with no name is freed when both processes have ended, however they end.
                with tempfile.TemporaryFile(dir=SHARED_MEMORY_DIRECTORY) as file:
                    file.truncate(BUFFER_IMAGES * info.input_px**2 * 3)
                    self._buffer = map_image_buffer(file.fileno(), info.input_px)
                    send_handle(self._connection, file.fileno(), 0)
                break
            except EOFError, ConnectionError, FileNotFoundError:
                time.sleep(RETRY_INTERVAL_S)
        self.name = info.name
        self.fingerprint = info.fingerprint
        self.input_px = info.input_px


class RemoteDetector:
    def __init__(self, client: InferenceClient) -> None:
        self.name: str = client.send_request(GetModelAttribute("detector", "name"))
        self._client = client

    @cached_property
    def labels(self) -> list[str]:
        return self._client.send_request(GetModelAttribute("detector", "labels"))

    @cached_property
    def fingerprint(self) -> str:
        return self._client.send_request(GetModelAttribute("detector", "fingerprint"))

    def detect_objects(self, images: Sequence[RgbImage]) -> list[list[DetectedObject]]:
        return self._client.send_request(DetectObjects(list(images)))


class RemoteVideoEncoder:
    def __init__(self, client: InferenceClient) -> None:
        self._client = client

    @cached_property
    def fingerprint(self) -> str:
        return self._client.send_request(GetModelAttribute("video_encoder", "fingerprint"))

    def embed_clips(self, clips: Sequence[RgbImage]) -> Float32Array:
        return self._client.send_request(EmbedClips(list(clips)))

    def embed_texts(self, texts: Sequence[str]) -> Float32Array:
        return self._client.send_request(EmbedTexts(list(texts), "video_encoder"))


def connect_vision_models(socket_path: Path) -> VisionModels:
    client = InferenceClient(socket_path)
    return VisionModels(client, RemoteDetector(client), RemoteVideoEncoder(client))
