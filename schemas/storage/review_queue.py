"""The queues of windows that await review, and the per-worker streams of verdicts.

A camera's window is stored in its queue entry. An upload's is stored as a file, because their number is unbounded.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, get_args

from schemas.reviews import Verdict, Window
from schemas.storage import keys
from schemas.storage.connection import RedisClient
from schemas.storage.leases import Lease, LeaseLostError
from schemas.storage.media_store import MediaStore
from schemas.storage.work_queue import WorkQueue

ReviewQueueName = Literal["camera", "upload", "camera-patrol", "upload-patrol"]
REVIEW_QUEUES: tuple[ReviewQueueName, ...] = get_args(ReviewQueueName)
CONSUMER_GROUP = "review"
MAX_LIVE_WINDOW_AGE_S = 30.0
"""A camera's window that has waited for this long is dropped."""
ABANDONED_AFTER_S = 8.0
VERDICT_TTL_S = 3600


@dataclass(frozen=True)
class ReviewJob:
    queue: ReviewQueueName
    entry_id: str
    lease: Lease
    window_id: str
    payload: bytes
    """The window's JSON if `live`, and otherwise the name of its file."""
    attempts: int
    waited_s: float

    @property
    def live(self) -> bool:
        return self.queue.startswith("camera")


class ReviewQueue:
    def __init__(self, redis: RedisClient, media: MediaStore) -> None:
        self._redis = redis
        self._media = media
        self._queue = WorkQueue(redis, CONSUMER_GROUP)

    def submit_window(self, lease: Lease, window: Window, live: bool, patrol: bool = False) -> None:
        """Queue a window, or raise LeaseLostError. With `patrol`, even a suspicious one gets patrol priority."""
        payload = window.model_dump_json().encode()
        if not live:
            file_name = f"windows/{lease.stream_id}/{lease.token.rpartition('/')[2]}-{window.id}.json"
            self._media.put(file_name, payload, durable=False)
            payload = file_name.encode()
        queue = ("camera" if live else "upload") + ("" if window.suspicious and not patrol else "-patrol")
        fields: dict[str, str | bytes] = {"stream": lease.stream_id, "token": lease.token, "id": window.id}
        # Review workers drop and count stale windows. Trimming bounds the queue when no worker consumes it.
        max_age_s = 2 * MAX_LIVE_WINDOW_AGE_S if live else 0
        if not self._queue.add_entry(keys.REVIEW_QUEUE_PREFIX + queue, fields | {"window": payload}, lease, max_age_s):
            if not live:
                self._media.delete_path(payload.decode())
            raise LeaseLostError(lease.stream_id)

    def claim_job(self, queues: Sequence[ReviewQueueName] = REVIEW_QUEUES) -> ReviewJob | None:
        """Claim the oldest job of the first of `queues` that has one. Renew the claim until the job is finished."""
        queues_by_key = {keys.REVIEW_QUEUE_PREFIX + queue: queue for queue in queues}
        if not (entry := self._queue.claim_entry(list(queues_by_key), ABANDONED_AFTER_S)):
            return None
        lease = Lease(entry.fields["stream"].decode(), entry.fields["token"].decode())
        window_id, payload = entry.fields["id"].decode(), entry.fields["window"]
        return ReviewJob(queues_by_key[entry.key], entry.id, lease, window_id, payload, entry.attempts, entry.age_s)

    def wait_for_job(self, timeout_s: float) -> None:
        self._queue.wait_for_entry([keys.REVIEW_QUEUE_PREFIX + queue for queue in REVIEW_QUEUES], timeout_s)

    def load_window(self, job: ReviewJob) -> Window | None:
        """Return the job's window, or None if its file has been deleted."""
        data = job.payload if job.live else self._media.get(job.payload.decode())
        return Window.model_validate_json(data) if data else None

    def renew_claims(self, jobs: Iterable[ReviewJob]) -> None:
        for job in jobs:
            self._queue.renew_claim(keys.REVIEW_QUEUE_PREFIX + job.queue, job.entry_id)

    def finish_job(self, job: ReviewJob, verdict: Verdict | None) -> None:
        """Send the verdict to the worker that submitted the window, and delete the job and its frames."""
        pipeline = self._redis.pipeline()
        if verdict is not None:
            key = keys.VERDICTS_PREFIX + job.lease.worker_id
            pipeline.xadd(key, {"verdict": verdict.model_dump_json()}).expire(key, VERDICT_TTL_S)
        self._queue.complete_entry(keys.REVIEW_QUEUE_PREFIX + job.queue, job.entry_id, pipeline)
        if not job.live:
            self._media.delete_path(job.payload.decode())

    def read_verdicts(self, worker_id: str) -> dict[bytes, Verdict]:
        """Return the worker's unacknowledged verdicts, by entry id."""
        entries = self._redis.xrange(keys.VERDICTS_PREFIX + worker_id, count=1000)
        return {entry_id: Verdict.model_validate_json(fields[b"verdict"]) for entry_id, fields in entries}

    def acknowledge_verdicts(self, worker_id: str, entry_ids: Iterable[bytes]) -> None:
        self._redis.xdel(keys.VERDICTS_PREFIX + worker_id, *entry_ids)

    def get_depths(self) -> dict[ReviewQueueName, int]:
        """Return the number of waiting or claimed windows in each queue."""
        pipeline = self._redis.pipeline(transaction=False)
        for queue in REVIEW_QUEUES:
            pipeline.xlen(keys.REVIEW_QUEUE_PREFIX + queue)
        return dict(zip(REVIEW_QUEUES, pipeline.execute(), strict=True))
