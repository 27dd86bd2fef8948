"""The normal entries that overlap each class. Watch workers find them, because a gateway has no encoder."""

import json
from collections.abc import Collection, Mapping, Sequence

from schemas.definitions import Definitions
from schemas.limits import MAX_ENTRIES
from schemas.storage import keys
from schemas.storage.connection import RedisClient


class OverlapRepository:
    """Results are stored by label and normal subject, so they apply to every version and scope that has the pair."""

    def __init__(self, redis: RedisClient) -> None:
        self._redis = redis

    def get(self, definitions: Definitions) -> dict[str, list[str]]:
        """Map each abnormal entry to the subjects of the normal entries in `definitions` that overlap it."""
        subjects = _get_normal_subjects(definitions)
        stored = self._read_subjects(definitions.abnormal)
        return {label: [subject for subject in each if subject in subjects] for label, each in stored.items()}

    def update(self, definitions: Definitions, overlaps: Mapping[str, Sequence[str]]) -> None:
        """Replace the results for the pairs in `definitions` with `overlaps`, which has the format of `get`."""
        checked = _get_normal_subjects(definitions)

        def save_overlaps(pipeline: RedisClient) -> None:
            stored = self._read_subjects(definitions.abnormal)
            pipeline.multi()
            for label, previous in stored.items():
                subjects = [*overlaps.get(label, []), *(subject for subject in previous if subject not in checked)]
                if set(subjects) != set(previous):
                    pipeline.hset(keys.OVERLAPS, label, json.dumps(subjects[:MAX_ENTRIES]))

        self._redis.transaction(save_overlaps, keys.OVERLAPS)

    def _read_subjects(self, labels: Collection[str]) -> dict[str, list[str]]:
        values = self._redis.hmget(keys.OVERLAPS, list(labels)) if labels else []
        return {label: json.loads(value or "[]") for label, value in zip(labels, values, strict=True)}


def _get_normal_subjects(definitions: Definitions) -> set[str]:
    return {definitions.get_conditions(entry).subject for entry in definitions.normal}
