"""The streamable format of a sample cache entry: a record for each sample, a footer, then a CRC-32."""

import math
import struct
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO, get_args

import numpy as np

from schemas.base import Float32Array
from schemas.incidents import Health
from workers.pipeline.detections_format import deserialize_detections, serialize_detections
from workers.types import SPEED_BAND_COUNT, InferencePlan, Motion, Sample
from workers.video.clips.frame_extractor import FRAME_REFERENCE, create_frame_reference, create_watched_reference
from workers.video.pool.messages import FileEnded, FileOpened

RECORD = struct.Struct(f"<d?B{FRAME_REFERENCE.size}sBIdd{SPEED_BAND_COUNT}d")
"""Time, is_crop, health, watched reference, the vectors' row and byte counts, motion. A box and the vectors follow."""
CROP_BOX = struct.Struct("<4d")
"""NaN if the sample has none."""
DETECTIONS_SIZE = struct.Struct("<I")
"""It follows the vectors, and precedes the detections."""
FOOTER = struct.Struct("<dd")
CHECKSUM = struct.Struct("<I")
HEALTH_VALUES: tuple[Health, ...] = get_args(Health)
NO_VECTORS = np.empty((0, 0), np.float32)
CHUNK_BYTES = 2**20

type FileMessage = FileOpened | EmbeddedSample | FileEnded


@dataclass(frozen=True)
class EmbeddedSample:
    sample: Sample
    vectors: Float32Array


@dataclass(frozen=True)
class CachedFileOpened(FileOpened):
    """The samples that follow are cached: they have no images, and frame references instead of JPEGs."""


class SampleFileWriter:
    def __init__(self, file: IO[bytes]) -> None:
        self.file = file
        self._checksum = 0
        self._jpeg = self._reference = b""

    def write_sample(self, sample: Sample, vectors: Float32Array) -> None:
        if sample.jpeg != self._jpeg or (sample.images and not sample.is_crop):  # Other samples repeat the JPEG.
            self._jpeg = sample.jpeg
            self._reference = create_watched_reference(create_frame_reference(sample.t, self._jpeg), sample.watched_box)
        data, motion = vectors.astype("<f2").tobytes(), sample.motion
        fields = sample.t, sample.is_crop, HEALTH_VALUES.index(sample.health), self._reference, len(vectors), len(data)
        record = RECORD.pack(*fields, motion.moving_fraction, motion.night, *motion.speeds)
        self._write_bytes(record + CROP_BOX.pack(*sample.crop_box or [math.nan] * 4) + data)
        detections = serialize_detections(sample.detections)
        self._write_bytes(DETECTIONS_SIZE.pack(len(detections)) + detections)

    def write_footer(self, ended: FileEnded) -> None:
        self._write_bytes(FOOTER.pack(ended.duration_s, ended.analysed_s))
        self.file.write(CHECKSUM.pack(self._checksum))

    def _write_bytes(self, data: bytes) -> None:
        self._checksum = zlib.crc32(data, self._checksum)
        self.file.write(data)


def verify_checksum(file: IO[bytes]) -> bool:
    size, checksum = file.seek(0, 2) - CHECKSUM.size, 0
    file.seek(0)
    for start in range(0, size, CHUNK_BYTES):
        checksum = zlib.crc32(file.read(min(CHUNK_BYTES, size - start)), checksum)
    return size >= FOOTER.size and file.read() == CHECKSUM.pack(checksum)


def read_messages(file: IO[bytes], plan: InferencePlan) -> Iterator[FileMessage]:
    """Yield the messages stored in `file`, and close it."""
    with file:
        footer_offset = file.seek(-FOOTER.size - CHECKSUM.size, 2)
        ended = FileEnded(*FOOTER.unpack(file.read(FOOTER.size)))
        file.seek(0)
        yield CachedFileOpened(ended.duration_s)
        while file.tell() < footer_offset:
            t, is_crop, health, reference, rows, size, share, night, *speeds = RECORD.unpack(file.read(RECORD.size))
            box = CROP_BOX.unpack(file.read(CROP_BOX.size))
            vectors = np.frombuffer(file.read(size), "<f2").astype(np.float32).reshape(rows, -1) if rows else NO_VECTORS
            motion, crop_box = Motion(share, night, tuple(speeds)), None if math.isnan(box[0]) else box
            jpeg = create_watched_reference(reference, None)
            sample = Sample(t, 0.0, [], jpeg, reference, motion, is_crop, HEALTH_VALUES[health], crop_box, plan=plan)
            sample.detections = deserialize_detections(
                file.read(*DETECTIONS_SIZE.unpack(file.read(DETECTIONS_SIZE.size)))
            )
            yield EmbeddedSample(sample, vectors)
    yield ended
