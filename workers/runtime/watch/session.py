"""The state machine of one stream under one lease. It takes messages, returns effects, and does no I/O."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from enum import Enum, auto

from schemas.base import Float32Array
from schemas.reviews import Verdict, Window
from schemas.settings import DetectionSettings
from schemas.streams import StreamStatus
from workers.detection.results import DetectionResult, IncidentUpdate
from workers.detection.stream_analyzer import StreamAnalyzer
from workers.runtime.clock import Clock
from workers.runtime.watch import commands, writes
from workers.runtime.watch.effects import Effects, SourceAction
from workers.runtime.watch.history_buffer import HistoryBuffer
from workers.types import Sample, SamplingConfig, Verification
from workers.video.pool.messages import ClipReady, DecoderMessage

CLIP_LEAD_IN_S = 5.0


class SessionState(Enum):
    RUNNING = auto()
    DRAINING = auto()
    """Decoding has ended, by a pause or the end of the file. Verdicts or clips are pending."""
    COOLDOWN = auto()
    """A camera has failed. It keeps its lease for a while, so that a lasting fault causes no flood of restarts."""
    CLOSED = auto()


@dataclass(frozen=True)
class SessionConfig:
    input_px: int
    detection: DetectionSettings


@dataclass(frozen=True)
class EmbeddedSample:
    sample: Sample
    vectors: Float32Array


type SessionMessage = commands.SessionCommand | EmbeddedSample | Verification | DecoderMessage


class StreamSession(ABC):
    """The transitions that cameras and uploads share. Each subclass adds the messages of its own kind."""

    def __init__(self, start: commands.StartSession, analyzer: StreamAnalyzer, config: SessionConfig, clock: Clock):
        self.lease = start.lease
        self.stream = start.stream
        self.state = SessionState.RUNNING
        self.status = StreamStatus(**{name: getattr(start.stream, name) for name in StreamStatus.model_fields})
        self.pending_clip_count = 0
        self._model = start.model
        self._analyzer = analyzer
        self._analyzer.set_marks(start.marks)
        self._input_px = config.input_px
        self._clock = clock
        self._target = writes.WriteTarget(start.lease, start.stream.name, is_live=start.stream.kind == "camera")
        self._history = HistoryBuffer(self._target)
        self._effects = Effects()

    @property
    def is_active(self) -> bool:
        return self.state in (SessionState.RUNNING, SessionState.DRAINING)

    @property
    def needs_verification(self) -> bool:
        return self.is_active and self._model.needs_verification

    @property
    @abstractmethod
    def is_busy(self) -> bool: ...

    def handle_message(self, message: SessionMessage) -> Effects:
        """Apply `message`. If this raises, the next call returns the effects that came before the exception."""
        ends_cooldown = self.state is SessionState.COOLDOWN and isinstance(message, commands.Tick | commands.Abandon)
        if self.is_active or ends_cooldown or isinstance(message, ClipReady):
            self._dispatch_message(message)
        effects, self._effects = self._effects, Effects()
        return effects

    def _dispatch_message(self, message: SessionMessage) -> None:
        match message:
            case EmbeddedSample(sample, vectors):
                self._process_sample(sample, vectors)
            case Verification():
                self._analyzer.apply_verification(message)
            case commands.ApplyVerdict():
                self._apply_verdict(message.verdict)
            case commands.DropWindow():
                self._drop_window(message.window_id, message.reason)
            case commands.Reconfigure():
                self._apply_config(message)
            case commands.SetMarks():
                self._analyzer.set_marks(message.marks)
            case commands.Pause() | commands.Release():
                self._release_lease()
            case commands.Abandon():
                self._stop_session(SessionState.CLOSED)
                self._add_writes(writes.DeleteOrphanedHistory(self._target))

    def _process_sample(self, sample: Sample, vectors: Float32Array) -> None:
        result = self._analyzer.process_sample(sample, vectors)
        self._emit_result(result)
        self._add_writes(*self._history.add_sample(sample, result))
        if any(update.snapshot for update in result.updates):  # A mark on an open incident needs its peak.
            self._add_writes(*self._history.observations.flush())
        self._effects.score = result.score
        self._effects.verification_request = result.verification_request

    def _apply_verdict(self, verdict: Verdict) -> None:
        if verdict.window_id in self._analyzer.pending_window_ids:  # A job that ran twice has two verdicts.
            self._emit_result(self._analyzer.apply_verdict(verdict))

    def _drop_window(self, window_id: str, reason: str) -> None:
        self._effects.counter_increments.append(("windows_dropped", 1))
        self._apply_verdict(Verdict(window_id=window_id, stream_id=self.stream.id, error=reason))

    def _apply_config(self, command: commands.Reconfigure) -> None:
        previous_rules, rules = self.stream.rules, command.stream.rules
        previous_config = self._build_sampling_config()
        self.stream = command.stream
        if command.model is not self._model or rules != previous_rules:
            self._model = command.model
            self._emit_result(self._analyzer.reconfigure(command.model, rules))
        if (config := self._build_sampling_config()) != previous_config:
            self._effects.pool_requests.append(config)

    def _release_lease(self) -> None:
        self._stop_session(SessionState.CLOSED)
        self._add_writes(writes.ReleaseLease(self._target))

    def _stop_session(self, state: SessionState) -> None:
        self.state = state
        self._effects.pool_requests.append(SourceAction.CLOSE)

    def _emit_result(self, result: DetectionResult) -> None:
        for update in result.updates:
            self._emit_update(update)
        for window in result.windows:
            self._submit_window(window)

    def _emit_update(self, update: IncidentUpdate) -> None:
        self._add_writes(writes.SaveIncident(self._target, update))
        if update.kind == "closed":
            attach_observations = writes.AttachObservations(self._target, update.incident)
            self._add_writes(*self._history.observations.flush(), attach_observations)

    def _submit_window(self, window: Window, is_patrol: bool = False) -> None:
        self._effects.counter_increments.append(("windows", 1))
        self._add_writes(writes.SubmitWindow(self._target, window, is_patrol))

    def _set_status(self, **changes: object) -> None:
        status = self.status.model_copy(update=changes)
        if status != self.status:
            self.status = status
            self._add_writes(writes.SetStatus(self._target, self.stream, status))

    def _add_writes(self, *new_writes: writes.Write) -> None:
        self._effects.writes += new_writes

    def _build_sampling_config(self) -> SamplingConfig:
        return SamplingConfig.from_rules(self._input_px, self.stream.rules, self._model.inference_plan)

    def _get_reviewed_share(self) -> float:
        return round(self._analyzer.reviewed_share, 3)
