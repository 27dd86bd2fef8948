"""Caches the embedded samples of files, so that a scan with other definitions neither decodes nor embeds them."""

import hashlib
import json
import logging
import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from tempfile import TemporaryFile

import av
import cv2

from workers.inference.protocols import VisionModels
from workers.pipeline.file_cache import FileCache
from workers.pipeline.sample_format import EmbeddedSample, FileMessage, SampleFileWriter, read_messages, verify_checksum
from workers.types import SamplingConfig
from workers.video.clips.frame_extractor import get_file_identity
from workers.video.pool.messages import FileEnded, FileOpened

log = logging.getLogger(__name__)

MAX_BYTES = 4 * 10**9
SAMPLING_MODULES = (
    "schemas.sampling",
    "workers.images",
    "workers.tone_mapping",
    "workers.video",
    "workers.pipeline.detections_format",
    "workers.pipeline.object_search",
    "workers.pipeline.sample_format",
    "workers.pipeline.search_regions",
)
"""The code that determines an entry's contents, except inference, which the models' fingerprints cover."""


class SampleCache(FileCache):
    def __init__(self, cache_dir: Path, models: VisionModels, config: SamplingConfig) -> None:
        versions = models.compute_fingerprint(config.plan), av.__version__, cv2.__version__
        context = json.dumps((versions, asdict(config)), default=sorted).encode()
        self._plan = config.plan
        super().__init__(cache_dir / "samples", context, SAMPLING_MODULES, max_bytes=MAX_BYTES)
        self._cache_dir = cache_dir.resolve()

    def locate_entry(self, video: Path) -> Path | None:
        """Return the entry path for the current version of `video`, or None if it has no identity."""
        key = get_file_identity(video)
        # A video built from an image sequence gets a new name in the cache directory on each run: key it by content.
        if key and video.is_file() and video.resolve().is_relative_to(self._cache_dir):
            with suppress(OSError), video.open("rb") as file:
                key = hashlib.file_digest(file, "sha256").hexdigest()
        return None if key is None else self.get_entry_path(key)

    def load_messages(self, video: Path) -> Iterator[FileMessage] | None:
        """Return None if the entry is missing or corrupt."""
        with suppress(OSError):
            if path := self.locate_entry(video):
                os.utime(path)
                if verify_checksum(file := path.open("rb")):
                    return read_messages(file, self._plan)
                file.close()
                self.delete_entry(path)
        return None


class SampleCacheWriter:
    """Stores a file's samples if it is read completely and does not change meanwhile. Write errors are only logged."""

    def __init__(self, cache: SampleCache, video: Path) -> None:
        self._cache = cache
        self._video = video
        self._entry_path = cache.locate_entry(video)
        self._writer: SampleFileWriter | None = None

    def add_message(self, message: FileMessage) -> None:
        try:
            self._write_message(message)
        except OSError as error:
            log.warning("The samples of %s could not be cached: %s", self._video, error.strerror)
            self.close()

    def close(self) -> None:
        if self._writer:
            with suppress(OSError):
                self._writer.file.close()
            self._writer = None

    def _write_message(self, message: FileMessage) -> None:
        if (path := self._entry_path) and isinstance(message, FileOpened):
            self._writer = SampleFileWriter(TemporaryFile(dir=path.parent))  # noqa: SIM115
        if not (path and (writer := self._writer)):
            return
        if isinstance(message, EmbeddedSample):
            writer.write_sample(message.sample, message.vectors)
        elif isinstance(message, FileEnded) and not message.error and path == self._cache.locate_entry(self._video):
            writer.write_footer(message)
            if self._cache.reserve_bytes(writer.file.tell()):
                self._cache.write_entry(path, writer.file)
        if isinstance(message, FileEnded) or writer.file.tell() > MAX_BYTES:
            self.close()
