"""A load test's results and pass criteria. The field names are the keys of `bench --json`."""

import math
from collections.abc import Sequence

from pydantic import Field, computed_field

from schemas.base import Model

MIN_SCORED_FRACTION = 0.99
MIN_SEARCHED_FRACTION = 0.75
MAX_LATENCY_S = 1.5
MAX_VERDICT_S = 30.0
MAX_PLAYER_LAG_S = 1.0
SATURATION_LOAD = 0.85


class EventResult(Model):
    label: str
    delay_s: float | None = Field(description="From the onset to the alert on the WebSocket. Null if it was missed.")
    verdict_s: float | None = Field(description="From the alert to its verdict. Null if none came; 0 if not needed.")
    status: str | None


class ResourceReading(Model):
    t: float
    memory_mb: float
    handles: int
    redis_mb: float


class TrialResult(Model):
    cameras: int
    duration_s: float
    reviewing: bool
    scored_share: float = Field(description="The fraction of the samples due at the sample rate that were scored.")
    worst_scored_share: float
    still_share: float = Field(description="The fraction of the scored samples that skipped the encoder.")
    score_p95_s: float = Field(description="From a frame's arrival to its score, over all samples.")
    alert_p95_s: float | None = Field(description="From a frame's arrival to its alert on the WebSocket.")
    relay_p95_s: float = Field(description="From a worker's publishing an event to the WebSocket.")
    events: list[EventResult]
    other_incidents: int = Field(description="Incidents that match no played event.")
    reviewed_share: float
    cores: dict[str, float] = Field(description="CPU time divided by wall time, by stage.")
    watch_load: float = Field(description="The fraction of the time in which a watch worker's loop was busy.")
    embed_ms: float | None = Field(description="Per image.")
    pictures_per_s: float
    detect_ms: float | None = Field(description="Per sample.")
    detector_ms: float | None = Field(default=None, description="Per frame that the object detector searched.")
    detector_load: float = Field(default=0.0, description="The part of `watch_load` that the object detector used.")
    searched_share: float | None = Field(
        default=None, description="The fraction of the frames due for the object detector that were not deferred."
    )
    review_s: float | None = Field(description="Per window.")
    memory_mb: dict[str, float]
    camera_mb: float | None = Field(description="Memory per camera after the first.")
    readings: list[ResourceReading]
    player_late_s: float

    @computed_field  # type: ignore[prop-decorator]
    @property
    def latency_p95_s(self) -> float:
        """The larger of the measured alert latency and an estimate from all samples, since few raise an alert."""
        return max(self.alert_p95_s or 0.0, self.score_p95_s + self.relay_p95_s)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def recall(self) -> float | None:
        return sum(event.delay_s is not None for event in self.events) / len(self.events) if self.events else None

    @computed_field  # type: ignore[prop-decorator]
    @property
    def failures(self) -> list[str]:
        reasons = []
        if self.worst_scored_share < MIN_SCORED_FRACTION:
            reasons.append(f"a camera had only {self.worst_scored_share:.1%} of its samples scored")
        if self.searched_share is not None and self.searched_share < MIN_SEARCHED_FRACTION:
            reasons.append(f"the object detector searched only {self.searched_share:.0%} of the frames that were due")
        if self.latency_p95_s >= MAX_LATENCY_S:
            reasons.append(f"p95 from frame to WebSocket was {self.latency_p95_s:.2f} s")
        if self.player_late_s > MAX_PLAYER_LAG_S:
            reasons.append(f"the machine was too busy to play the cameras: {self.player_late_s:.1f} s late")
        if self._has_late_verdict():
            reasons.append(f"an incident had no verdict within {MAX_VERDICT_S:.0f} s")
        return reasons

    @computed_field  # type: ignore[prop-decorator]
    @property
    def held(self) -> bool:
        return not self.failures

    @computed_field  # type: ignore[prop-decorator]
    @property
    def bottleneck(self) -> str:
        """The limiting stage. Review uses all idle CPU time, so it counts only if late verdicts are the one failure."""
        if self._has_late_verdict() and len(self.failures) == 1:
            return "review"
        cores = {stage: used for stage, used in self.cores.items() if stage != "review"}
        stage = "watch" if self.watch_load > SATURATION_LOAD else max(cores, key=cores.__getitem__)
        if stage == "watch" and self.detector_load > self.watch_load / 2:
            return "object detector"
        encoder_load = (self.embed_ms or 0) * self.pictures_per_s / 1000
        return stage if stage != "watch" else "encoder" if encoder_load >= self.watch_load / 2 else "detection"

    def _has_late_verdict(self) -> bool:
        waits_s = (math.inf if e.verdict_s is None else e.verdict_s for e in self.events if e.delay_s is not None)
        return self.reviewing and max(waits_s, default=0) > MAX_VERDICT_S


class LoadTestReport(Model):
    cores: int
    resolution: str
    motion: float
    footage: str
    models: list[str]
    ready_s: float = Field(description="From starting `serve` until it is ready for cameras.")
    trials: list[TrialResult]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def cameras_held(self) -> int:
        return max((trial.cameras for trial in self.trials if trial.held), default=0)


def choose_camera_count(trials: Sequence[TrialResult], core_count: int, max_count: int) -> int | None:
    """Scale up by the last trial's headroom until one fails, then bisect. Return None at a precision of 10%."""
    max_held = max((trial.cameras for trial in trials if trial.held), default=0)
    min_failed = min((trial.cameras for trial in trials if not trial.held), default=None)
    if min_failed is not None:
        return (max_held + min_failed) // 2 if min_failed - max_held > max(1, max_held / 10) else None
    if max_held >= max_count:
        return None
    last = trials[-1]
    load = max(last.watch_load, sum(used for stage, used in last.cores.items() if stage != "review") / core_count)
    return min(max_count, math.ceil(max_held * min(8.0, max(1.25, SATURATION_LOAD / max(load, 0.01)))))
