"""Decides which streams a watch worker claims and releases. Each worker decides alone, from the state in Redis."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from math import ceil

MAX_CONCURRENT_UPLOADS = 2
ISOLATION_CRASH_COUNT = 2
"""An upload with this many crashes runs alone, so that the next crash affects no other upload."""
MAX_UPLOAD_CRASHES = 5
"""An upload fails after this many consecutive crashes without progress."""


@dataclass(frozen=True)
class StreamAssignment:
    worker_id: str
    capacities: Mapping[str, int]
    """By the id of each ready watch worker."""
    owners: Mapping[str, str]
    """The live worker of each stream that has one."""

    def compute_quota(self, worker_id: str, camera_count: int) -> int:
        """Round up, so that the quotas cover every camera and a balanced assignment is stable."""
        return ceil(camera_count * self.capacities[worker_id] / sum(self.capacities.values()))

    def select_cameras_to_claim(self, camera_ids: Sequence[str], ready_ids: Collection[str] = ()) -> list[str]:
        """Select unowned cameras up to the quota. Those in `ready_ids`, which have a model, come first."""
        free_slots = self.compute_quota(self.worker_id, len(camera_ids)) - len(self._filter_owned(camera_ids))
        unowned_ids = [camera_id for camera_id in camera_ids if camera_id not in self.owners]
        # Each worker has its own order, so that two workers seldom claim the same camera.
        unowned_ids.sort(key=lambda camera_id: (camera_id not in ready_ids, hash((self.worker_id, camera_id))))
        return unowned_ids[: max(free_slots, 0)]

    def select_cameras_to_release(self, camera_ids: Sequence[str], busy_ids: Collection[str]) -> list[str]:
        """Select idle cameras above the quota, and no more than the other workers can claim."""
        counts = Counter(self.owners.get(camera_id) for camera_id in camera_ids)
        free_slots = {key: self.compute_quota(key, len(camera_ids)) - counts[key] for key in self.capacities}
        excess = min(-free_slots[self.worker_id], sum(max(slots, 0) for slots in free_slots.values()) - counts[None])
        return [key for key in self._filter_owned(camera_ids) if key not in busy_ids][: max(excess, 0)]

    def select_upload(self, upload_ids: Sequence[str], reading_count: int, crashes: Mapping[str, int]) -> str | None:
        """Select the oldest unowned upload. `reading_count` excludes the uploads that only wait for verdicts."""
        owned_ids = self._filter_owned(upload_ids)
        next_id = next((upload_id for upload_id in upload_ids if upload_id not in self.owners), None)
        if next_id is None or reading_count >= MAX_CONCURRENT_UPLOADS:
            return None
        if owned_ids and any(crashes.get(key, 0) >= ISOLATION_CRASH_COUNT for key in [next_id, *owned_ids]):
            return None
        return next_id

    def compute_patrol_quota(self, camera_ids: Sequence[str], review_slots: int) -> int:
        """Return this worker's share of `review_slots`, in proportion to its cameras."""
        return ceil(review_slots * len(self._filter_owned(camera_ids)) / max(len(camera_ids), 1))

    def _filter_owned(self, stream_ids: Sequence[str]) -> list[str]:
        return [stream_id for stream_id in stream_ids if self.owners.get(stream_id) == self.worker_id]
