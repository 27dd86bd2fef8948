"""Decides which queues a review worker serves, and which jobs it skips."""

from dataclasses import dataclass

from schemas.storage.review_queue import MAX_LIVE_WINDOW_AGE_S, ReviewJob, ReviewQueueName

MAX_ATTEMPTS = 3
LIVE_TIMEOUT_S = 45.0
UPLOAD_TIMEOUT_S = 600.0
OUTAGE_GRACE_PERIOD_S = 20.0
"""How long an upload's windows wait for a failing VLM before they get an unknown verdict."""


@dataclass(frozen=True)
class SkipReason:
    counter: str
    message: str


def list_queues_to_serve(last_patrol_queue: ReviewQueueName | None, tasks_running: bool) -> list[ReviewQueueName]:
    """List the queues by priority: suspicious windows, then the two patrol queues in alternation."""
    patrol_queues: list[ReviewQueueName] = [] if tasks_running else ["upload-patrol", "camera-patrol"]
    return ["camera", "upload", *(patrol_queues[::-1] if last_patrol_queue == "upload-patrol" else patrol_queues)]


def list_queues_to_skip(outage_s: float, has_healthy_peer: bool) -> list[ReviewQueueName]:
    """List the queues that a worker with a failing VLM answers as unknown, so that no window waits indefinitely."""
    if has_healthy_peer:
        return []
    camera_queues: list[ReviewQueueName] = ["camera", "camera-patrol"]
    return [*camera_queues, "upload", "upload-patrol"] if outage_s > OUTAGE_GRACE_PERIOD_S else camera_queues


def get_skip_reason(job: ReviewJob, vlm_problem: str | None) -> SkipReason | None:
    if job.attempts > MAX_ATTEMPTS:
        return SkipReason("reviews_set_aside", f"it stopped a review worker {MAX_ATTEMPTS} times, and is not retried")
    if job.live and job.waited_s > MAX_LIVE_WINDOW_AGE_S:
        return SkipReason("reviews_stale", "review was too busy to reach it in time")
    return SkipReason("reviews_failed", vlm_problem) if vlm_problem else None


def get_timeout_s(job: ReviewJob) -> float:
    return LIVE_TIMEOUT_S if job.live else UPLOAD_TIMEOUT_S
