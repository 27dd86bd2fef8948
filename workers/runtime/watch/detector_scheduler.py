"""Shares a watch worker's object detector between its streams, and loads it without blocking them."""

from concurrent.futures import Executor
from functools import partial

from schemas.storage.leases import Lease
from workers.inference.protocols import VisionModels
from workers.pipeline.object_search import ObjectSearch
from workers.runtime.clock import Clock
from workers.runtime.heartbeat import Heartbeat
from workers.runtime.watch.model_loader import ModelLoader, warm_up_detector
from workers.types import InferencePlan, Sample
from workers.video.pool.messages import FileEnded

DETECTOR_SHARE = 0.75
"""The fraction of the worker's time that cameras may spend in the detector."""
OVERLOADED_DETECTOR_SHARE = 0.3
"""Applies while the worker drops samples, so that the rules without objects keep running."""
MAX_BURST_S = 1.0
WAITING_TTL_S = 1.5
"""A camera that has not repeated its request for this long loses its position in the queue."""
OVERLOAD_DELAY_S = 3.0
OVERLOAD_PROBLEM = (
    f"The object detector cannot keep up, and searches some cameras' motion over {OVERLOAD_DELAY_S:.0f} s late. "
    "Add a worker, or pause some cameras."
)
PROBLEM_TTL_S = 10.0


class DetectorScheduler:
    """A token bucket of seconds, with a FIFO queue of the cameras whose search was deferred.

    No frame waits in the queue: a deferred camera is searched in its newest sample. Uploads are never deferred.
    """

    def __init__(self, models: VisionModels, executor: Executor, heartbeat: Heartbeat, clock: Clock) -> None:
        self.is_overloaded = False
        self._models = models
        self._heartbeat = heartbeat
        self._clock = clock
        self._searches: dict[Lease, ObjectSearch] = {}
        self._loader = ModelLoader(partial(warm_up_detector, models.detector), "the detector", executor, clock)
        self._tokens_s = MAX_BURST_S
        self._refill_time = clock.monotonic()
        self._last_cost_s = 0.0
        self._waiting: dict[Lease, tuple[float, float]] = {}
        """The times of each camera's first and latest request, in order of the first."""

    @property
    def blocks_uploads(self) -> bool:
        """Whether the detector is loading for the first time, or cameras are waiting for it."""
        self._expire_requests()
        return self._loader.poll_first_load() or bool(self._waiting)

    def request_load(self, plan: InferencePlan) -> None:
        """Start to load the detector in the background, if `plan` needs it."""
        if plan.object_classes:
            self._loader.request_load()

    def process_sample(self, lease: Lease, sample: Sample, is_live: bool) -> Sample:
        if lease not in self._searches:
            self._searches[lease] = ObjectSearch(self._models)
        search = self._searches[lease]
        if not search.needs_detector(sample):
            sample = search.process_sample(sample, defer=True)
        elif not self._loader.is_loaded:
            self.request_load(sample.plan)
            search.set_error(self._loader.error)
            sample = search.process_sample(sample, defer=True)
        elif is_live and not self._admit_camera(lease):
            self._heartbeat.increment_counter("detector_frames_deferred")
            sample = search.process_sample(sample, defer=True)
        else:
            sample = self._run_search(search, sample, is_live)
        if search.error:
            self._heartbeat.report_problem(search.error, f"On some streams, {search.error}.", PROBLEM_TTL_S)
        return sample

    def add_error(self, lease: Lease, ended: FileEnded) -> FileEnded:
        return self._searches[lease].add_error(ended) if lease in self._searches else ended

    def remove_stream(self, lease: Lease) -> None:
        self._searches.pop(lease, None)

    def _run_search(self, search: ObjectSearch, sample: Sample, is_live: bool) -> Sample:
        start_time = self._clock.monotonic()
        sample = search.process_sample(sample)
        cost_s = self._clock.monotonic() - start_time
        self._heartbeat.increment_counter("detector_frames")
        self._heartbeat.increment_counter("detector_seconds", cost_s)
        if is_live:
            self._last_cost_s = cost_s
            self._tokens_s -= cost_s
        return sample

    def _admit_camera(self, lease: Lease) -> bool:
        """Admit the camera if the tokens also suffice for the cameras before it in the queue."""
        now, share = self._clock.monotonic(), OVERLOADED_DETECTOR_SHARE if self.is_overloaded else DETECTOR_SHARE
        self._tokens_s = min(MAX_BURST_S, self._tokens_s + (now - self._refill_time) * share)
        self._refill_time = now
        self._expire_requests()
        first_time, _ = self._waiting.get(lease, (now, now))
        self._waiting[lease] = first_time, now
        if now - first_time > OVERLOAD_DELAY_S:
            self._heartbeat.report_problem("detector overload", OVERLOAD_PROBLEM, PROBLEM_TTL_S)
        if is_admitted := self._tokens_s > list(self._waiting).index(lease) * self._last_cost_s:
            del self._waiting[lease]
        return is_admitted

    def _expire_requests(self) -> None:
        """The time of one search is allowed for, because no camera can repeat its request during it."""
        min_time = self._clock.monotonic() - WAITING_TTL_S - self._last_cost_s
        self._waiting = {lease: times for lease, times in self._waiting.items() if times[1] > min_time}
