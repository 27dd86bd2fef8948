"""The stored format of observations, which "try it" replays and refinement trains on."""

import json
import math
from collections.abc import Sequence
from io import BytesIO
from typing import Literal

import numpy as np
import safetensors.numpy
from pydantic import TypeAdapter, ValidationError
from safetensors import SafetensorError

from schemas.base import Model
from workers.detection.observations import Observation
from workers.pipeline.detections_format import deserialize_detections, serialize_detections
from workers.types import DEFAULT_PLAN, InferencePlan, Motion, Verification

REPEAT = -1
"""A value in `counts`: the vectors equal those of the previous observation, as in a still scene."""
NO_BOX = (math.nan,) * 4
"""A row of `crop_boxes`. That array is optional: it is absent if no observation has a box."""
PLANS = TypeAdapter(list[InferencePlan])
"""The arrays of plans, detections and verifications are optional too."""


class ObservationFileHeader(Model):
    format: Literal[1] = 1
    encoder: str


def serialize_observations(observations: Sequence[Observation], encoder: str) -> bytes:
    counts, rows = [], []
    for index, observation in enumerate(observations):
        is_repeat = index > 0 and np.array_equal(observation.vectors, observations[index - 1].vectors)
        counts.append(REPEAT if is_repeat else len(observation.vectors))
        rows += [] if is_repeat else [observation.vectors]
    motions = [observation.motion for observation in observations]
    arrays: dict[str, np.ndarray] = {
        "header": np.frombuffer(ObservationFileHeader(encoder=encoder).model_dump_json().encode(), np.uint8),
        "t": np.array([observation.t for observation in observations], np.float64),
        "counts": np.array(counts, np.int16),
        "vectors": np.concatenate(rows).astype(np.float16),
        "motion": np.array([(motion.moving_fraction, motion.night, *motion.speeds) for motion in motions], np.float32),
    }
    if any(observation.crop_box for observation in observations):
        arrays["crop_boxes"] = np.array([observation.crop_box or NO_BOX for observation in observations], np.float64)
    if (plans := list(dict.fromkeys(observation.plan for observation in observations))) != [DEFAULT_PLAN]:
        arrays["plans"] = np.frombuffer(PLANS.dump_json(plans), np.uint8)
        arrays["plan_indices"] = np.array([plans.index(observation.plan) for observation in observations], np.int32)
    _add_blobs(arrays, "detection", [serialize_detections(observation.detections) for observation in observations])
    _add_blobs(arrays, "verification", [_serialize_verification(each.verification) for each in observations])
    return safetensors.numpy.save(arrays)


def deserialize_observations(data: bytes, encoder: str) -> list[Observation]:
    """Return an empty list if `data` is from another encoder, or is corrupt, as after a power failure."""
    try:
        arrays = safetensors.numpy.load(data)
        header = ObservationFileHeader.model_validate_json(arrays["header"].tobytes())
        plans = PLANS.validate_json(arrays["plans"].tobytes()) if "plans" in arrays else [DEFAULT_PLAN]
    except SafetensorError, KeyError, ValidationError:
        return []
    if header.encoder != encoder:
        return []
    arrays.setdefault("crop_boxes", np.full((len(arrays["t"]), 4), math.nan))
    arrays.setdefault("plan_indices", np.zeros(len(arrays["t"]), np.int32))
    columns = [arrays[name].tolist() for name in ("t", "counts", "motion", "crop_boxes", "plan_indices")]
    columns.append(list(map(deserialize_detections, _read_blobs(arrays, "detection"))))
    columns.append(list(map(_deserialize_verification, _read_blobs(arrays, "verification"))))
    observations: list[Observation] = []
    rows, offset = arrays["vectors"].astype(np.float32), 0
    for t, count, (share, night, *speeds), box, plan_index, detections, verification in zip(*columns, strict=True):
        vectors = observations[-1].vectors if count == REPEAT else rows[offset : offset + count]
        offset += max(count, 0)
        motion, crop_box = Motion(share, night, tuple(speeds)), None if math.isnan(box[0]) else tuple(box)
        observations.append(Observation(t, vectors, motion, crop_box, detections, plans[plan_index], verification))
    return observations


def _add_blobs(arrays: dict[str, np.ndarray], name: str, blobs: list[bytes]) -> None:
    if any(blobs):
        arrays[f"{name}s"] = np.frombuffer(b"".join(blobs), np.uint8)
        arrays[f"{name}_sizes"] = np.array([len(blob) for blob in blobs], np.int32)


def _read_blobs(arrays: dict[str, np.ndarray], name: str) -> list[bytes]:
    if f"{name}s" not in arrays:
        return [b""] * len(arrays["t"])
    return list(map(BytesIO(arrays[f"{name}s"].tobytes()).read, arrays[f"{name}_sizes"].tolist()))


def _serialize_verification(verification: Verification | None) -> bytes:
    if verification is None:
        return b""
    header = json.dumps((verification.similarities, sorted(verification.object_classes)), separators=(",", ":"))
    return header.encode() + b"\n" + serialize_detections(verification.detections)


def _deserialize_verification(data: bytes) -> Verification | None:
    if not data:
        return None
    header, _, detections = data.partition(b"\n")
    similarities, object_classes = json.loads(header)
    return Verification(similarities, deserialize_detections(detections), frozenset(object_classes))
