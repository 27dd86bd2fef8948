"""The review worker: judges windows with the vision-language model, and runs the slow tasks."""

import logging
import os
import threading
import time
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path

from schemas import background
from schemas.reviews import Verdict
from schemas.settings import DetectionSettings
from schemas.storage import Store
from schemas.storage.review_queue import ReviewJob, ReviewQueueName
from schemas.task_runner import run_next_task
from schemas.tasks import BACKGROUND_TASK_QUEUES, INTERACTIVE_TASK_QUEUES, TaskQueueName
from workers.inference.protocols import Encoder, ObjectDetector, VideoEncoder, Vlm
from workers.runtime.heartbeat import Heartbeat
from workers.runtime.review import queue_policy
from workers.runtime.review.fit_loader import create_review_fit_loader
from workers.runtime.review.priority import NormalPriorityEncoder, NormalPriorityThread
from workers.runtime.review.task_handlers import ProseParser, ReviewTaskHandler
from workers.runtime.review.vlm_monitor import VlmHealthMonitor

# SciPy takes a second to import, which is better spent after the first heartbeat and at a low priority.
lazy from workers.suvad.reviewer import Reviewer

log = logging.getLogger(__name__)

POLL_INTERVAL_S = 0.5
SLOW_REVIEW_S = 60.0
WATCHDOG_TIMEOUT_S = 120.0
"""A VLM call that is this far past its deadline will never return, so the process exits."""
PROBLEM_TTL_S = 600.0


class ReviewWorker:
    def __init__(
        self,
        store: Store,
        load_vlm: Callable[[], Vlm],
        load_encoder: Callable[[], Encoder],
        detector: ObjectDetector,
        video_encoder: VideoEncoder,
        detection: DetectionSettings,
        cache_dir: Path,
        parse_prose: ProseParser,
        nice: int = 0,
    ) -> None:
        self._store = store
        self._review_enabled = detection.review != "off"
        self._nice = nice
        self._heartbeat = Heartbeat(store.workers, "review")
        # Interactive tasks wait for a model that is loading, so none may load at review's priority.
        self._monitor = VlmHealthMonitor(partial(NormalPriorityThread("vlm-loader").call_function, load_vlm))
        encoder_thread = NormalPriorityThread("encoder")
        get_encoder = cache(lambda: NormalPriorityEncoder(load_encoder(), encoder_thread))
        get_fits = create_review_fit_loader(store)
        self._get_reviewer = cache(lambda: Reviewer(self._monitor.get_vlm(), get_encoder, get_fits=get_fits))
        self._task_handler = ReviewTaskHandler(
            store,
            self._monitor.get_vlm,
            get_encoder,
            detector,
            video_encoder,
            detection,
            cache_dir,
            self._wait_for_idle,
            parse_prose,
        )
        self._running_jobs: dict[ReviewJob, float] = {}
        """The wall time at which each job started."""
        self._jobs_changed = threading.Condition()
        self._last_patrol_queue: ReviewQueueName | None = None

    def run(self) -> None:
        """Run until a stop signal. Unfinished jobs and tasks are left for the next worker."""
        stop = background.install_stop_handlers()
        self._heartbeat.ready = not self._review_enabled
        with self._heartbeat, background.Watchdog(WATCHDOG_TIMEOUT_S) as watchdog:
            monitor_thread = background.start_loop("monitor", partial(self._monitor_jobs, watchdog), stop, 1.0)
            self._start_task_loops(INTERACTIVE_TASK_QUEUES, stop)
            os.nice(self._nice)  # On Linux this affects only this thread, and those that it starts from now on.
            self._start_task_loops(BACKGROUND_TASK_QUEUES, stop)
            if self._review_enabled:
                background.start_loop("dispatcher", self._dispatch_job, stop)
            while not stop.is_set():  # `stop.wait` would hold the lock that the signal handler needs.
                time.sleep(0.1)
            monitor_thread.join(1.0)

    def _start_task_loops(self, queues: tuple[TaskQueueName, ...], stop: threading.Event) -> None:
        for queue in queues:
            background.start_loop(queue, partial(run_next_task, self._store.tasks, queue, self._task_handler), stop)

    def _dispatch_job(self) -> None:
        self._wait_until(lambda: len(self._running_jobs) < max(self._heartbeat.capacity, 1))
        self._monitor.probe_if_due()
        self._publish_vlm_status()
        job = self._store.reviews.claim_job(self._select_queues())
        if job is None:
            self._store.reviews.wait_for_job(POLL_INTERVAL_S)
            return
        if job.queue.endswith("patrol"):
            self._last_patrol_queue = job.queue
        with self._jobs_changed:
            if any((job.queue, job.entry_id) == (other.queue, other.entry_id) for other in self._running_jobs):
                return  # After a long Redis outage, this worker's own job looks abandoned.
            self._running_jobs[job] = time.time()
        if job.attempts > 1:  # It may have crashed the last worker, so it runs alone.
            self._wait_until(lambda: len(self._running_jobs) == 1)
            self._run_job(job)
        else:
            threading.Thread(target=self._run_job, args=[job], name="review", daemon=True).start()

    def _select_queues(self) -> list[ReviewQueueName]:
        if self._monitor.is_healthy:
            return queue_policy.list_queues_to_serve(self._last_patrol_queue, bool(self._task_handler.active_queues))
        peers = (worker for worker in self._store.workers.list_alive("review") if worker.id != self._heartbeat.id)
        return queue_policy.list_queues_to_skip(self._monitor.get_outage_s(), any(peer.capacity for peer in peers))

    def _run_job(self, job: ReviewJob) -> None:
        try:
            verdict = background.retry_until_available(partial(self._review_job, job))
            background.retry_until_available(partial(self._store.reviews.finish_job, job, verdict))
        except Exception:
            log.exception("The review of a window of stream %s failed, and will be retried", job.lease.stream_id)
        finally:
            with self._jobs_changed:
                del self._running_jobs[job]
                self._jobs_changed.notify_all()

    def _review_job(self, job: ReviewJob) -> Verdict | None:
        """Return the verdict, or None if the lease of the session that submitted `job` has ended."""
        if not self._store.leases.is_held(job.lease):
            return None
        heartbeat = self._heartbeat
        create_verdict = partial(Verdict, window_id=job.window_id, stream_id=job.lease.stream_id)
        if skip := queue_policy.get_skip_reason(job, self._monitor.problem):
            heartbeat.increment_counter(skip.counter)
            if skip.counter != "reviews_failed" and job.queue != "camera-patrol":
                heartbeat.report_problem(skip.counter, f"A window was not reviewed: {skip.message}.", PROBLEM_TTL_S)
            return create_verdict(error=skip.message)
        if (window := self._store.reviews.load_window(job)) is None:
            return create_verdict(error="its frames are gone")
        start_time = time.time()
        verdict = self._get_reviewer().review_window(window, start_time + queue_policy.get_timeout_s(job))
        latency_s = time.time() - start_time
        self._monitor.record_result(verdict.outcome == "judged")
        heartbeat.increment_counter("reviews_judged" if verdict.outcome == "judged" else "reviews_failed")
        heartbeat.increment_counter("review_seconds", latency_s)
        heartbeat.gauges |= {"vlm_latency_seconds": latency_s, "review_wait_seconds": job.waited_s}
        heartbeat.report_problem("verdict", verdict.error and f"A review failed: {verdict.error}.", SLOW_REVIEW_S)
        return verdict

    def _publish_vlm_status(self) -> None:
        monitor, heartbeat = self._monitor, self._heartbeat
        problem = monitor.problem and f"Review is down, so incidents stay suspected: {monitor.problem}."
        heartbeat.report_problem("model", problem)
        if monitor.is_healthy != heartbeat.ready:
            heartbeat.capacity = self._get_reviewer().concurrency if monitor.is_healthy else 0
            if monitor.is_healthy:
                heartbeat.model = monitor.get_vlm().name
                log.info("Ready to review with %s.", heartbeat.model)
            heartbeat.ready = monitor.is_healthy
            heartbeat.send_status()

    def _monitor_jobs(self, watchdog: background.Watchdog) -> None:
        """Renew the claims on the running jobs, and feed `watchdog` while no VLM call is past its deadline."""
        with self._jobs_changed:
            start_times = dict(self._running_jobs)
        now = time.time()
        deadlines = [start_time + queue_policy.get_timeout_s(job) for job, start_time in start_times.items()]
        if now < min([self._monitor.probe_deadline, *deadlines]):
            watchdog.reset_timer()
        is_slow = any(now - start_time > SLOW_REVIEW_S for start_time in start_times.values())
        self._heartbeat.report_problem("slow", f"A review is taking over {SLOW_REVIEW_S:.0f} s." if is_slow else None)
        self._store.reviews.renew_claims(start_times)

    def _wait_for_idle(self) -> None:
        """Delay background work while a suspicious window or an interactive task needs the VLM."""
        deadline = time.monotonic() + SLOW_REVIEW_S
        while time.monotonic() < deadline and ("review" in self._task_handler.active_queues or self._has_urgent_jobs()):
            time.sleep(POLL_INTERVAL_S)

    def _has_urgent_jobs(self) -> bool:
        depths = self._store.reviews.get_depths()
        return bool(depths["camera"] or depths["upload"])

    def _wait_until(self, condition: Callable[[], bool]) -> None:
        with self._jobs_changed:
            self._jobs_changed.wait_for(condition)
