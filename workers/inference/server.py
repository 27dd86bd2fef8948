"""The inference process: one set of vision models that serves several watch workers.

Each connection is a Unix socket, with a shared-memory buffer for the client's images. The encoder batches the
images of all clients together.
"""

import logging
import mmap
import os
import threading
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection, Listener
from multiprocessing.reduction import recv_handle
from pathlib import Path
from queue import SimpleQueue
from typing import Literal, NoReturn

import numpy as np

from schemas.base import Float32Array, RgbImage
from schemas.errors import InputError
from workers.inference.protocols import VisionModels

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class EncoderInfo:
    """The server's first message. The client answers with the file descriptor of its buffer."""

    name: str
    fingerprint: str
    input_px: int


@dataclass(frozen=True)
class EmbedImages:
    count: int
    """The number of images at the start of the connection's buffer."""


@dataclass(frozen=True)
class EmbedTexts:
    texts: list[str]
    model: Literal["encoder", "sentence_encoder", "video_encoder"] = "encoder"


@dataclass(frozen=True)
class EmbedClips:
    clips: list[RgbImage]


@dataclass(frozen=True)
class DetectObjects:
    images: list[RgbImage]
    """Their sizes vary, so they are sent in the message."""


@dataclass(frozen=True)
class GetModelAttribute:
    model: Literal["detector", "video_encoder"]
    name: Literal["name", "labels", "fingerprint"]


type Request = EmbedImages | EmbedTexts | EmbedClips | DetectObjects | GetModelAttribute


def map_image_buffer(descriptor: int, input_px: int) -> RgbImage:
    """Map a shared-memory file as an array of shape (capacity, input_px, input_px, 3)."""
    return np.frombuffer(mmap.mmap(descriptor, 0), np.uint8).reshape(-1, input_px, input_px, 3)


class InferenceServer:
    def __init__(self, models: VisionModels) -> None:
        self._encoder = models.encoder
        self._models = models
        self._requests: SimpleQueue[tuple[RgbImage, Future[Float32Array]]] = SimpleQueue()

    def serve_forever(self, socket_path: Path) -> NoReturn:
        """Warm the encoder up, then listen. An error in the encoder ends the process, since CUDA errors persist."""
        self._encoder.embed_images([np.zeros((self._encoder.input_px, self._encoder.input_px, 3), np.uint8)])
        socket_path.unlink(missing_ok=True)
        umask = os.umask(0o077)  # Messages are pickles, so only this user may connect.
        listener = Listener(str(socket_path), "AF_UNIX", backlog=128)
        os.umask(umask)
        threading.Thread(target=self._accept_clients, args=[listener], name="accept", daemon=True).start()
        log.info("Ready to embed with %s.", self._encoder.name)
        while True:
            self._embed_pending_requests()

    def _embed_pending_requests(self) -> None:
        """Embed every request that arrived during the last batch. No request waits for a batch to fill."""
        requests = [self._requests.get()]
        requests += [self._requests.get() for _ in range(self._requests.qsize())]
        vectors = self._encoder.embed_images([image for images, _ in requests for image in images])
        for images, result in requests:
            result.set_result(vectors[: len(images)])
            vectors = vectors[len(images) :]

    def _accept_clients(self, listener: Listener) -> NoReturn:
        while True:
            threading.Thread(target=self._serve_client, args=[listener.accept()], name="client", daemon=True).start()

    def _serve_client(self, connection: Connection) -> None:
        with connection, suppress(EOFError, ConnectionError):
            connection.send(EncoderInfo(self._encoder.name, self._encoder.fingerprint, self._encoder.input_px))
            descriptor = recv_handle(connection)
            buffer = map_image_buffer(descriptor, self._encoder.input_px)
            os.close(descriptor)
            while True:
                connection.send(self._handle_request(connection.recv(), buffer))

    def _handle_request(self, request: Request, buffer: RgbImage) -> object:
        if isinstance(request, EmbedImages):
            self._requests.put((buffer[: request.count], result := Future[Float32Array]()))
            return result.result()
        try:
            match request:
                case EmbedTexts(texts, "sentence_encoder"):
                    return self._encoder.embed_sentences(texts)
                case EmbedTexts(texts, "video_encoder"):
                    return self._models.video_encoder.embed_texts(texts)
                case EmbedClips(clips):
                    return self._models.video_encoder.embed_clips(clips)
                case EmbedTexts(texts):
                    return self._encoder.embed_texts(texts)
                case DetectObjects(images):
                    return self._models.detector.detect_objects(images)
                case GetModelAttribute(model, name):
                    return getattr(getattr(self._models, model), name)
        except InputError as error:
            return error
        except Exception as error:
            log.exception("%s failed", type(request).__name__)
            return RuntimeError(f"the inference process failed with {type(error).__name__}: see its log")
