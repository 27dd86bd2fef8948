"""A camera's session: adds connection status, live clips, patrols and calibration."""

import logging
import random
from math import inf

from schemas.base import Float32Array
from schemas.reviews import Verdict, Window
from schemas.sampling import GAP_S
from schemas.storage.review_queue import MAX_LIVE_WINDOW_AGE_S
from workers.detection.results import IncidentUpdate
from workers.detection.stream_analyzer import StreamAnalyzer
from workers.runtime.clock import Clock
from workers.runtime.review.queue_policy import LIVE_TIMEOUT_S
from workers.runtime.watch import commands, writes
from workers.runtime.watch.effects import OpenSource, RequestClip
from workers.runtime.watch.session import CLIP_LEAD_IN_S, SessionConfig, SessionMessage, SessionState, StreamSession
from workers.types import Sample
from workers.video.pool.messages import CameraOffline, CameraOnline, CameraSource, ClipReady, SamplesDropped

log = logging.getLogger(__name__)

CLIP_AFTER_ALERT_S = 10.0
MAX_CLIP_BEFORE_ALERT_S = 60.0
VERDICT_TIMEOUT_S = MAX_LIVE_WINDOW_AGE_S + LIVE_TIMEOUT_S + 10
OVERLOAD_TTL_S = 10.0
STATUS_INTERVAL_S = 10.0
CALIBRATION_INTERVAL_S = 60.0
COOLDOWN_S = 30.0


def _create_analyzer(start: commands.StartCamera, config: SessionConfig) -> StreamAnalyzer:
    stream = start.stream
    arguments = stream.id, start.model, stream.rules, config.detection, stream.created_at
    try:
        return StreamAnalyzer(*arguments, start.calibration)
    except Exception as error:  # An unusable calibration must not keep the camera from being watched.
        log.warning("%r restarts its calibration (%s).", stream.name, type(error).__name__)
        return StreamAnalyzer(*arguments)


class CameraSession(StreamSession):
    def __init__(self, start: commands.StartCamera, config: SessionConfig, clock: Clock) -> None:
        super().__init__(start, _create_analyzer(start, config), config, clock)
        self.latest_score = 0.0
        self.last_patrol_time = -inf
        self.patrol_window_ids: set[str] = set()
        self._url = start.url
        self._verdict_deadlines: dict[str, float] = {}
        self._open_incident_ids: set[str] = set()
        self._last_sample_s = inf
        self._dropped_count = start.stream.dropped
        self._last_drop_time = -inf
        self._cooldown_deadline = inf
        self._next_status_time = clock.monotonic() + STATUS_INTERVAL_S * random.random()
        self._next_calibration_time = clock.monotonic() + CALIBRATION_INTERVAL_S * random.uniform(0.5, 1)

    @property
    def is_busy(self) -> bool:
        """Whether a handover would truncate an incident, or lose its verdict or its clip."""
        awaits_verdict = len(self._verdict_deadlines) > len(self.patrol_window_ids)
        return bool(self._open_incident_ids or self.pending_clip_count or awaits_verdict)

    def _dispatch_message(self, message: SessionMessage) -> None:
        match message:
            case commands.StartCamera():
                if message.recent_scores:  # If the last owner died, they are only in Redis.
                    self._add_writes(writes.MergeScores(self._target, message.recent_scores))
                self._open_source()
            case commands.Tick():
                self._check_timers(self._clock.monotonic())
            case commands.Patrol():
                self._submit_patrol()
            case commands.Reconfigure() if self.state is SessionState.DRAINING:
                self._apply_config(message)
                self._open_source()
            case commands.Reconnect():
                self._url = message.url
                self._emit_result(self._analyzer.interrupt())
                self._set_status(state="connecting", error=None)
                self._open_source()
            case commands.Pause():
                if self.state is SessionState.RUNNING:
                    self._stop_session(SessionState.DRAINING)
                    self._emit_result(self._analyzer.interrupt())
            case commands.Abandon():
                self._add_writes(*self._history.scores.flush())  # Without the lease, they cannot be stored in Redis.
                super()._dispatch_message(message)
            case commands.Fail():
                self._set_status(state="offline", error=message.reason)
                self._stop_session(SessionState.COOLDOWN)
                self._cooldown_deadline = self._clock.monotonic() + COOLDOWN_S
            case CameraOnline():
                log.info("Watching %r.", self.stream.name)
                self._set_status(state="running", error=None)
            case CameraOffline(reason):
                log.warning("%r is offline: %s.", self.stream.name, reason)
                self._emit_result(self._analyzer.interrupt())
                self._add_writes(*self._history.flush())
                self._set_status(state="offline", error=reason)
            case SamplesDropped(count) if count:
                self._effects.counter_increments.append(("samples_dropped", count))
                self._dropped_count += count
                self._last_drop_time = self._clock.monotonic()
                if not self.status.overloaded:
                    self._set_status(overloaded=True, dropped=self._dropped_count)
            case ClipReady(incident_id, mp4, error):
                self.pending_clip_count -= 1
                if mp4 is None:
                    log.warning("An incident on %r has no clip: %s.", self.stream.name, error)
                else:
                    self._add_writes(writes.AttachClip(self._target, str(incident_id), mp4))
            case _:
                super()._dispatch_message(message)

    def _open_source(self) -> None:
        self.state = SessionState.RUNNING
        source = CameraSource(self._url, self.stream.created_at.timestamp())
        self._effects.pool_requests.append(OpenSource(source, self._build_sampling_config()))
        if self.status.state != "offline":
            self._set_status(state="connecting", overloaded=False)

    def _process_sample(self, sample: Sample, vectors: Float32Array) -> None:
        if sample.t - self._last_sample_s > GAP_S and not self.status.overloaded:
            self._emit_result(self._analyzer.interrupt())
        self._last_sample_s = sample.t
        super()._process_sample(sample, vectors)
        if self._effects.score:
            self.latest_score = self._effects.score.score
        if sample.health != self.status.health:
            self._set_status(health=sample.health)

    def _check_timers(self, now: float) -> None:
        if self.state is SessionState.COOLDOWN:
            if now >= self._cooldown_deadline:
                super()._release_lease()  # The failed analyzer is not used again.
            return
        for window_id in [window_id for window_id, deadline in self._verdict_deadlines.items() if now > deadline]:
            self._drop_window(window_id, "no review worker answered in time")
        if self.state is SessionState.DRAINING and not self.is_busy:
            self._release_lease()
        elif now >= self._next_status_time:
            self._next_status_time = now + STATUS_INTERVAL_S
            overloaded = now - self._last_drop_time < OVERLOAD_TTL_S
            reviewed_share = self._get_reviewed_share()
            self._set_status(reviewed_share=reviewed_share, dropped=self._dropped_count, overloaded=overloaded)
        elif now >= self._next_calibration_time:
            self._next_calibration_time = now + CALIBRATION_INTERVAL_S
            self._save_calibration()

    def _submit_patrol(self) -> None:
        is_online = self.state is SessionState.RUNNING and self.status.state == "running"
        if is_online and (window := self._analyzer.create_patrol_window()):
            self.last_patrol_time = self._clock.monotonic()
            self.patrol_window_ids.add(window.id)
            self._submit_window(window, is_patrol=True)

    def _submit_window(self, window: Window, is_patrol: bool = False) -> None:
        self._verdict_deadlines[window.id] = self._clock.monotonic() + VERDICT_TIMEOUT_S
        super()._submit_window(window, is_patrol)

    def _apply_verdict(self, verdict: Verdict) -> None:
        self._verdict_deadlines.pop(verdict.window_id, None)
        self.patrol_window_ids.discard(verdict.window_id)
        super()._apply_verdict(verdict)

    def _emit_update(self, update: IncidentUpdate) -> None:
        super()._emit_update(update)
        incident = update.incident
        if incident.end_s is None:
            self._open_incident_ids.add(incident.id)
        else:
            self._open_incident_ids.discard(incident.id)
        if update.kind == "opened":
            from_s = max(incident.start_s - CLIP_LEAD_IN_S, incident.alert_s - MAX_CLIP_BEFORE_ALERT_S)
            self.pending_clip_count += 1
            self._effects.pool_requests.append(RequestClip(incident.id, from_s, incident.alert_s + CLIP_AFTER_ALERT_S))

    def _release_lease(self) -> None:
        self._emit_result(self._analyzer.interrupt())
        self._add_writes(*self._history.flush())
        self._save_calibration()
        self._set_status(overloaded=False, dropped=self._dropped_count)
        super()._release_lease()

    def _save_calibration(self) -> None:
        if self._last_sample_s < inf:
            self._add_writes(writes.WriteCalibration(self._target, self._analyzer.serialize_calibration()))
