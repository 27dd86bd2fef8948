"""The watch worker's main loop: embeds the samples of its streams in batches, and drives their sessions."""

import logging
from dataclasses import dataclass, field
from queue import SimpleQueue

from schemas.incidents import Score
from schemas.storage.leases import Lease
from workers.inference.protocols import Encoder
from workers.pipeline.batch_inference import embed_samples
from workers.runtime.clock import Clock
from workers.runtime.heartbeat import Heartbeat
from workers.runtime.watch import commands
from workers.runtime.watch.admission import CropRateLimiter, UploadThrottle
from workers.runtime.watch.camera_session import CameraSession
from workers.runtime.watch.detector_scheduler import DetectorScheduler
from workers.runtime.watch.effects import Effects, OpenSource, RequestClip, SourceAction
from workers.runtime.watch.metrics import WatchMetrics
from workers.runtime.watch.session import EmbeddedSample, SessionConfig, SessionMessage, SessionState, StreamSession
from workers.runtime.watch.storage_writer import StorageWriter
from workers.runtime.watch.upload_files import UploadFiles
from workers.runtime.watch.upload_session import UploadSession
from workers.runtime.watch.verification_scheduler import VerificationScheduler
from workers.runtime.watch.writes import AppendScores, ReleaseLease, WriteTarget
from workers.types import Sample, SamplingConfig, VerificationRequest
from workers.video.pool.decoder_pool import DecoderPool
from workers.video.pool.messages import DecoderMessage, FileEnded

log = logging.getLogger(__name__)

POLL_TIMEOUT_S = 0.05
TICK_INTERVAL_S = 0.25
CLIP_TIMEOUT_S = 2.0
MAX_BATCH_S = 0.25
"""The longest that one batch should delay the next sample."""


@dataclass
class StreamShard:
    pool: DecoderPool[Lease]
    encoder: Encoder
    detector_scheduler: DetectorScheduler
    verification_scheduler: VerificationScheduler
    images_per_s: float
    config: SessionConfig
    writer: StorageWriter
    upload_files: UploadFiles
    inbox: SimpleQueue[commands.ShardCommand]
    heartbeat: Heartbeat
    clock: Clock
    busy_changes: SimpleQueue[commands.BusyChanged] = field(default_factory=SimpleQueue)

    def __post_init__(self) -> None:
        self._batch_size = int(min(max(self.images_per_s * MAX_BATCH_S, 4), 256))
        self._crop_limiter = CropRateLimiter(self.images_per_s)
        self._throttle = UploadThrottle()
        self._metrics = WatchMetrics(self.heartbeat, self.clock)
        self._sessions: dict[Lease, StreamSession] = {}
        self._scores: list[tuple[Lease, Score]] = []
        self._max_patrols = 0
        self._next_tick_time = 0.0

    def run_step(self) -> None:
        while not self.inbox.empty():
            self._handle_command(self.inbox.get())
        start_time = self.clock.monotonic()
        is_model_busy = self.verification_scheduler.blocks_uploads | self.detector_scheduler.blocks_uploads
        self.pool.set_files_paused(self._throttle.is_paused or self.writer.needs_backpressure or is_model_busy)
        messages = self.pool.poll(POLL_TIMEOUT_S, self._batch_size)
        self._throttle.record_wait(self.clock.monotonic() - start_time)
        if messages:
            self._process_batch([(lease, message) for lease, message in messages if self._should_admit(lease, message)])
        if (now := self.clock.monotonic()) >= self._next_tick_time:
            self._next_tick_time = now + TICK_INTERVAL_S
            self._run_tick()

    def release_sessions(self) -> None:
        """Close the open incidents and release the leases, so that another worker can take over at once."""
        for lease in self._sessions:
            self._handle_command(commands.Release(lease))
        deadline = self.clock.monotonic() + CLIP_TIMEOUT_S
        sessions = self._sessions.values()
        while any(session.pending_clip_count for session in sessions) and self.clock.monotonic() < deadline:
            self._process_batch(self.pool.poll(POLL_TIMEOUT_S))

    def _handle_command(self, command: commands.ShardCommand) -> None:
        if isinstance(command, commands.SetReviewLoad):
            self._max_patrols = command.max_patrols
            self._throttle.review_has_work = command.review_has_work
            return
        if isinstance(command, commands.StartSession):
            self._create_session(command)
        self._deliver_message(command.lease, command)
        if (session := self._sessions.get(command.lease)) and session.needs_verification:
            self.verification_scheduler.request_load()

    def _create_session(self, start: commands.StartSession) -> None:
        try:
            if isinstance(start, commands.StartCamera):
                self._sessions[start.lease] = CameraSession(start, self.config, self.clock)
            elif isinstance(start, commands.StartUpload):
                self._sessions[start.lease] = UploadSession(start, self.config, self.clock)
        except Exception as error:
            self.heartbeat.report_setup_error(start.stream.name, error)
            self.writer.submit_write(ReleaseLease(WriteTarget(start.lease, start.stream.name, is_live=True)))
        self.writer.peak_stream_count = max(self.writer.peak_stream_count, len(self._sessions))

    def _should_admit(self, lease: Lease, message: DecoderMessage) -> bool:
        session = self._sessions.get(lease)
        if not isinstance(session, CameraSession) or not isinstance(message, Sample):
            return True
        now = self.clock.monotonic()
        return self._crop_limiter.admit_sample(now, len(message.images), message.is_crop, session.latest_score)

    def _process_batch(self, messages: list[tuple[Lease, DecoderMessage]]) -> None:
        samples = [message for _, message in messages if isinstance(message, Sample)]
        start_time = self.clock.monotonic()
        vectors = iter(embed_samples(self.encoder, samples) if samples else [])
        embed_s = self.clock.monotonic() - start_time
        upload_image_count, model_s = 0, 0.0
        for lease, message in messages:
            if not isinstance(message, Sample):
                self._flush_scores()  # The final writes of an upload must follow its scores.
                self._deliver_message(
                    lease,
                    self.detector_scheduler.add_error(lease, message) if isinstance(message, FileEnded) else message,
                )
                continue
            search_start_time = self.clock.monotonic()
            sample = self._search_objects(lease, message)
            model_s += self.clock.monotonic() - search_start_time
            request = self._deliver_message(lease, EmbeddedSample(sample, next(vectors))).verification_request
            if isinstance(self._sessions.get(lease), CameraSession):
                self._metrics.record_frame_age(message)
            else:
                upload_image_count += len(message.images)
            if request:
                model_s += self._verify_candidate(self._sessions[lease], request)
        self._flush_scores()
        if upload_image_count:
            self._throttle.record_work(embed_s * upload_image_count / sum(len(sample.images) for sample in samples))
        self._metrics.record_batch(samples, embed_s, model_s, self.clock.monotonic() - start_time - embed_s - model_s)

    def _search_objects(self, lease: Lease, sample: Sample) -> Sample:
        if (session := self._sessions.get(lease)) is None:
            return sample
        start_time, is_live = self.clock.monotonic(), isinstance(session, CameraSession)
        sample = self.detector_scheduler.process_sample(lease, sample, is_live)
        if sample.detections and not is_live:
            self._throttle.record_work(self.clock.monotonic() - start_time)
        return sample

    def _verify_candidate(self, session: StreamSession, request: VerificationRequest) -> float:
        """Answer `request`, unless the scheduler skips it. Return the seconds spent."""
        start_time = self.clock.monotonic()
        if verification := self.verification_scheduler.verify_candidate(request, session.stream):
            self._deliver_message(session.lease, verification)
        cost_s = self.clock.monotonic() - start_time
        if isinstance(session, UploadSession):
            self._throttle.record_work(cost_s)
        return cost_s

    def _flush_scores(self) -> None:
        if self._scores:
            self.writer.submit_write(AppendScores(tuple(self._scores)))
            self._scores.clear()

    def _run_tick(self) -> None:
        for lease, session in list(self._sessions.items()):
            self._handle_command(commands.Tick(lease))
            if session.state is SessionState.CLOSED and not session.pending_clip_count:
                del self._sessions[lease]
                self.detector_scheduler.remove_stream(lease)
        active = [session for session in self._sessions.values() if session.is_active]
        cameras = [session for session in active if isinstance(session, CameraSession)]
        statuses = [camera.status for camera in cameras]
        self._metrics.publish_gauges(statuses, len(active) - len(cameras), self.writer.pending_count)
        is_overloaded = any(status.overloaded for status in statuses)
        self.detector_scheduler.is_overloaded = self.verification_scheduler.is_overloaded = is_overloaded
        if not is_overloaded:
            self._schedule_patrols(cameras)

    def _schedule_patrols(self, cameras: list[CameraSession]) -> None:
        """Fill the free patrol slots, starting with the camera that has waited longest."""
        free_slots = self._max_patrols - sum(len(camera.patrol_window_ids) for camera in cameras)
        for camera in sorted(cameras, key=lambda camera: camera.last_patrol_time):
            if free_slots <= 0:
                break
            previous_count = len(camera.patrol_window_ids)
            self._handle_command(commands.Patrol(camera.lease))
            free_slots -= len(camera.patrol_window_ids) - previous_count

    def _deliver_message(self, lease: Lease, message: SessionMessage) -> Effects:
        """Pass `message` to its session, if that still exists. An exception fails that session and no other."""
        if (session := self._sessions.get(lease)) is None:
            return Effects()
        was_busy = session.is_busy
        try:
            self._apply_effects(lease, effects := session.handle_message(message))
        except Exception as error:
            log.exception("Detection failed on %r", session.stream.name)
            reason = f"detection failed with {type(error).__name__}: see the watch worker's log"
            self._apply_effects(lease, effects := session.handle_message(commands.Fail(lease, reason)))
        if session.is_busy != was_busy:
            self.busy_changes.put(commands.BusyChanged(lease, not was_busy))
        return effects

    def _apply_effects(self, lease: Lease, effects: Effects) -> None:
        for write in effects.writes:
            self.writer.submit_write(write)
        if effects.score:
            self._scores.append((lease, effects.score))
        for name, amount in effects.counter_increments:
            self.heartbeat.increment_counter(name, amount)
        for request in effects.pool_requests:
            match request:
                case OpenSource(source, config):
                    self.detector_scheduler.request_load(config.plan)
                    self.pool.open(lease, source, config)
                case SamplingConfig():
                    self.detector_scheduler.request_load(request.plan)
                    self.pool.set_sampling_config(lease, request)
                case RequestClip(incident_id, from_s, to_s):
                    self.pool.request_clip(lease, incident_id, from_s, to_s)
                case SourceAction.FETCH:
                    self.upload_files.fetch_file(lease)
                case SourceAction.CLOSE:
                    self.pool.close(lease)
