"""Claims and releases a watch worker's streams, and turns configuration changes and verdicts into commands."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from queue import SimpleQueue

from redis import RedisError

from schemas.storage import LeaseLostError, Store
from schemas.storage.incident_index import IncidentQuery
from schemas.storage.leases import Lease
from schemas.streams import Stream
from schemas.tasks import REVIEW_TASK_QUEUES
from workers.detection.detection_model import DetectionModel
from workers.detection.marks import EmbeddedMark
from workers.runtime.clock import Clock
from workers.runtime.heartbeat import Heartbeat
from workers.runtime.watch import commands
from workers.runtime.watch.assignment import StreamAssignment
from workers.runtime.watch.config_cache import ConfigCache, is_runnable

log = logging.getLogger(__name__)

REBALANCE_INTERVAL_S = 0.5
OUTAGE_GRACE_PERIOD_S = 2.5
"""After a Redis outage every worker looks dead, until it has had time to send a heartbeat."""


@dataclass
class _OwnedStream:
    lease: Lease
    name: str
    is_camera: bool
    source_version: int
    is_busy: bool
    model: DetectionModel
    marks: tuple[EmbeddedMark, ...] = ()


@dataclass
class Coordinator:
    """Runs on its own thread, so that waiting for Redis delays no sample. It never waits for a model to be built."""

    store: Store
    config: ConfigCache
    review_enabled: bool
    shard_inbox: SimpleQueue[commands.ShardCommand]
    busy_changes: SimpleQueue[commands.BusyChanged]
    heartbeat: Heartbeat
    clock: Clock

    def __post_init__(self) -> None:
        self._owned: dict[str, _OwnedStream] = {}
        self._config_changed = False
        self._next_rebalance_time = 0.0

    def run_step(self) -> None:
        self._config_changed |= self.config.refresh_entries()
        if self._config_changed:
            for owned in self._owned.values():
                with self._handle_stream_errors(owned.name):
                    self._forward_config(owned)
            self._config_changed = False
            self._next_rebalance_time = 0.0
        self._forward_verdicts()
        now = self.clock.monotonic()
        if now >= max(self._next_rebalance_time, self.heartbeat.last_outage_time + OUTAGE_GRACE_PERIOD_S):
            self._next_rebalance_time = now + REBALANCE_INTERVAL_S
            self._rebalance_streams()

    def _forward_config(self, owned: _OwnedStream) -> None:
        stream = self.config.streams.get(owned.lease.stream_id)
        if stream is None:
            self.shard_inbox.put(commands.Abandon(owned.lease))
        elif stream.paused:
            self.shard_inbox.put(commands.Pause(owned.lease))
        else:
            self.config.request_model(stream.id)
            owned.model = self.config.get_model(stream.id) or owned.model
            self.shard_inbox.put(commands.Reconfigure(owned.lease, stream, owned.model))
            self._forward_marks(owned, stream)
            if owned.is_camera and stream.source_version > owned.source_version:
                url = self.store.streams.get_source_url(stream.id) or ""
                self.shard_inbox.put(commands.Reconnect(owned.lease, url))
                owned.source_version = stream.source_version

    def _forward_marks(self, owned: _OwnedStream, stream: Stream) -> None:
        if (marks := self.config.get_marks(stream)) is not owned.marks:
            owned.marks = marks
            self.shard_inbox.put(commands.SetMarks(owned.lease, marks))

    def _forward_verdicts(self) -> None:
        if verdicts := self.store.reviews.read_verdicts(self.heartbeat.id):
            for verdict in verdicts.values():
                if owned := self._owned.get(verdict.stream_id):
                    self.shard_inbox.put(commands.ApplyVerdict(owned.lease, verdict))
            self.store.reviews.acknowledge_verdicts(self.heartbeat.id, verdicts)

    def _rebalance_streams(self) -> None:
        leases = self.store.leases.get_all()
        workers = self.store.workers.list_alive()
        self._reconcile_leases(leases)
        for stream_id in self._owned:  # Retries the builds that failed.
            self.config.request_model(stream_id)
        while not self.busy_changes.empty():
            change = self.busy_changes.get()
            if (owned := self._owned.get(change.lease.stream_id)) and owned.lease == change.lease:
                owned.is_busy = change.is_busy
        capacities = {worker.id: worker.capacity for worker in workers if worker.role == "watch" and worker.ready}
        if self.heartbeat.id not in capacities:
            return
        alive_ids = {worker.id for worker in workers}
        owners = {stream_id: lease.worker_id for stream_id, lease in leases.items() if lease.worker_id in alive_ids}
        assignment = StreamAssignment(self.heartbeat.id, capacities, owners)
        stale_ids = [key for key in leases if key not in owners and not is_runnable(self.config.streams.get(key))]
        claimed_ids = [*self._select_cameras(assignment), *self._select_uploads(assignment)]
        for lease in self.store.leases.claim_streams(self.heartbeat.id, [*claimed_ids, *stale_ids]):
            with self._handle_stream_errors(lease.stream_id):
                self._start_session(lease)
        busy_ids = {stream_id for stream_id, owned in self._owned.items() if owned.is_busy}
        for stream_id in assignment.select_cameras_to_release(self.config.camera_ids, busy_ids):
            if owned := self._owned.get(stream_id):
                self.shard_inbox.put(commands.Release(owned.lease))
        self._plan_review(assignment, [worker.capacity for worker in workers if worker.role == "review"])

    def _reconcile_leases(self, leases: dict[str, Lease]) -> None:
        """Make this worker's sessions agree with the leases in Redis."""
        for stream_id in [key for key, owned in self._owned.items() if leases.get(key) != owned.lease]:
            self.shard_inbox.put(commands.Abandon(self._owned.pop(stream_id).lease))
        for stream_id, lease in leases.items():
            if lease.worker_id == self.heartbeat.id and stream_id not in self._owned:
                # The reply to its claim was lost, or its session failed to start.
                self.store.leases.release_lease(lease)

    def _select_cameras(self, assignment: StreamAssignment) -> list[str]:
        """A camera starts with the previous model of its definitions. It waits only if they have never had one."""
        ready_ids = set(filter(self.config.get_model, self.config.camera_ids))
        selected_ids = assignment.select_cameras_to_claim(self.config.camera_ids, ready_ids)
        for camera_id in selected_ids:
            self.config.request_model(camera_id)
        return [camera_id for camera_id in selected_ids if camera_id in ready_ids]

    def _select_uploads(self, assignment: StreamAssignment) -> list[str]:
        """An upload waits for the current model, so that its results do not depend on when it started."""
        if not self.config.upload_ids:
            return []
        ready_ids = []
        for stream_id in self.config.upload_ids:
            if stream_id in assignment.owners or self.config.get_current_model(stream_id):
                ready_ids.append(stream_id)
            else:
                self.config.request_model(stream_id)
        reading_count = sum(owned.is_busy and not owned.is_camera for owned in self._owned.values())
        crash_counts = self.store.leases.get_crash_counts()
        upload_id = assignment.select_upload(ready_ids, reading_count, crash_counts)
        return [upload_id] if upload_id else []

    def _start_session(self, lease: Lease) -> None:
        stream = self.store.streams.get(lease.stream_id)  # The cached status can be stale.
        model = self.config.get_model(lease.stream_id)
        if stream is None or not is_runnable(stream) or model is None:
            if stream and stream.kind == "camera":
                self.store.incidents.close_open(stream.id, token=lease.token)
            self.store.leases.release_lease(lease)
            return
        is_camera, marks = stream.kind == "camera", self.config.get_marks(stream)
        start = (self._prepare_camera if is_camera else self._prepare_upload)(lease, stream, model)
        self._owned[stream.id] = _OwnedStream(
            lease, stream.name, is_camera, stream.source_version, not is_camera, model, marks
        )
        self.shard_inbox.put(replace(start, marks=marks))

    def _prepare_camera(self, lease: Lease, stream: Stream, model: DetectionModel) -> commands.StartSession:
        """Read what the session needs, and close the incidents that a dead owner left open."""
        try:
            calibration = self.store.history.read_calibration(stream.id)
        except Exception as error:  # An unavailable media store must not keep the camera from being watched.
            log.warning("%r restarts its calibration (%s).", stream.name, type(error).__name__)
            calibration = None
        url = self.store.streams.get_source_url(stream.id) or ""
        scores = self.store.history.get_recent_scores([stream.id])[stream.id]
        self.store.incidents.close_open(stream.id, scores[-1].t if scores else None, lease.token)
        return commands.StartCamera(lease, stream, model, url, calibration, tuple(scores))

    def _prepare_upload(self, lease: Lease, stream: Stream, model: DetectionModel) -> commands.StartSession:
        incidents = tuple(record for _, record in self.store.incidents.find_records(IncidentQuery(streams=[stream.id])))
        crash_count = self.store.leases.get_crash_counts().get(stream.id, 0)
        return commands.StartUpload(lease, stream, model, incidents, crash_count)

    def _plan_review(self, assignment: StreamAssignment, review_capacities: list[int]) -> None:
        max_patrols, has_work = 0, False
        if review_capacities:
            depths = self.store.reviews.get_depths()
            if self.review_enabled and (slot_count := sum(review_capacities)):
                free_slots = max(slot_count - depths["camera"] - depths["upload"], 0)
                max_patrols = assignment.compute_patrol_quota(self.config.camera_ids, free_slots)
                self.config.request_missing_graphs()
            # Camera patrols do not count as work, because there is always another.
            has_windows = any(depth for name, depth in depths.items() if name != "camera-patrol")
            has_work = has_windows or self.store.tasks.has_pending(REVIEW_TASK_QUEUES)
        self.shard_inbox.put(commands.SetReviewLoad(max_patrols, has_work))

    @contextmanager
    def _handle_stream_errors(self, stream_name: str) -> Iterator[None]:
        """Report an error in one stream's setup, so that it does not delay the other streams."""
        try:
            yield
        except LeaseLostError:
            pass
        except RedisError:
            raise
        except Exception as error:
            self.heartbeat.report_setup_error(stream_name, error)
