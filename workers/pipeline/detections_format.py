"""The stored format of one sample's detections: a line of JSON, then the objects' vectors in float16."""

import json

import numpy as np

from workers.types import DetectedObject, ObjectDetections


def serialize_detections(detections: ObjectDetections | None) -> bytes:
    if detections is None:
        return b""
    objects = [(each.label, each.score, each.box, each.vector is not None) for each in detections.objects]
    vectors = [each.vector for each in detections.objects if each.vector is not None]
    header = json.dumps((detections.searched_boxes, objects, detections.aspect_ratio), separators=(",", ":"))
    return header.encode() + b"\n" + np.array(vectors, "<f2").tobytes()


def deserialize_detections(data: bytes) -> ObjectDetections | None:
    if not data:
        return None
    header, _, vector_data = data.partition(b"\n")
    searched_boxes, rows, aspect_ratio = json.loads(header)
    vector_count = sum(has_vector for *_, has_vector in rows)
    vectors = iter(np.split(np.frombuffer(vector_data, "<f2").astype(np.float32), vector_count or 1))
    objects = tuple(
        DetectedObject(label, score, tuple(box), next(vectors) if has_vector else None)
        for label, score, box, has_vector in rows
    )
    return ObjectDetections(tuple(map(tuple, searched_boxes)), objects, aspect_ratio)
