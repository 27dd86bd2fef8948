"""A watch worker's counters and gauges."""

from collections import deque
from collections.abc import Sequence
from statistics import fmean

import numpy as np

from schemas.streams import StreamStatus
from workers.runtime.clock import Clock
from workers.runtime.heartbeat import Heartbeat
from workers.types import Sample

PUBLISH_INTERVAL_S = 2.0
OVERLOAD_PROBLEM = "A watch worker cannot keep up, and is dropping samples evenly. Add a worker, or pause some cameras."


class WatchMetrics:
    def __init__(self, heartbeat: Heartbeat, clock: Clock) -> None:
        self._heartbeat = heartbeat
        self._clock = clock
        self._frame_ages_s: deque[float] = deque(maxlen=10_000)
        self._busy_s = 0.0
        self._publish_time: float | None = None

    def record_frame_age(self, sample: Sample) -> None:
        """Record the time from a live frame's arrival to its score."""
        self._frame_ages_s.append(self._clock.time() - sample.arrived_at)

    def record_batch(self, samples: Sequence[Sample], embed_s: float, model_s: float, detect_s: float) -> None:
        self._busy_s += embed_s + model_s + detect_s
        self._heartbeat.increment_counter("samples", len(samples))
        self._heartbeat.increment_counter("samples_still", sum(not sample.images for sample in samples))
        self._heartbeat.increment_counter("pictures_embedded", sum(len(sample.images) for sample in samples))
        self._heartbeat.increment_counter("embed_seconds", embed_s)
        self._heartbeat.increment_counter("detect_seconds", detect_s)

    def publish_gauges(self, cameras: Sequence[StreamStatus], upload_count: int, pending_write_count: int) -> None:
        now = self._clock.monotonic()
        if self._publish_time is not None and now - self._publish_time < PUBLISH_INTERVAL_S:
            return
        self._heartbeat.gauges = {
            "cameras": len(cameras),
            "uploads": upload_count,
            "load": 0.0 if self._publish_time is None else self._busy_s / (now - self._publish_time),
            "frame_age_seconds": float(np.percentile(self._frame_ages_s or [0.0], 95)),
            "reviewed_share": fmean([camera.reviewed_share or 0 for camera in cameras] or [0]),
            "writes_waiting": pending_write_count,
        }
        is_overloaded = any(camera.overloaded for camera in cameras)
        self._heartbeat.report_problem("overload", OVERLOAD_PROBLEM if is_overloaded else None)
        self._frame_ages_s.clear()
        self._busy_s = 0.0
        self._publish_time = now
