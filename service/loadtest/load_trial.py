"""Runs one trial: plays a fixed number of cameras through the service, and measures it."""

import math
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from statistics import fmean

import numpy as np

from schemas.definitions import Lists
from schemas.sampling import SAMPLES_PER_S
from schemas.streams import Stream
from service.loadtest.alert_matching import AlertMatcher, PlayedEvent
from service.loadtest.resource_usage import ResourceUsage, measure_usage
from service.loadtest.results import MAX_VERDICT_S, MIN_SCORED_FRACTION, TrialResult
from service.loadtest.rtsp_server import RtspTestServer
from service.loadtest.service_process import ServiceProcess
from service.loadtest.video_fixtures import FPS, CameraFootage

CONNECT_TIMEOUT_S = 60.0
WARM_UP_S = 15.0
"""Cameras run for this long before measurement starts, so that each has calibrated to its scene."""
DRAIN_S = 4.0
"""The maximum time for which a sample can be queued before it is scored or dropped."""
MAX_READINGS = 60
WATCH_STAGES = ("embed", "detector", "verification", "detect")
SCORES_PER_REQUEST = 7200
GOLDEN_RATIO_FRACTION = 0.618034
"""Its multiples, modulo 1, spread any number of cameras evenly over a loop."""


@dataclass(frozen=True)
class TrialPlan:
    normal_footage: Sequence[CameraFootage]
    event_footage: Sequence[CameraFootage]
    duration_s: float
    events_per_minute: float
    review_enabled: bool
    demo_lists: Lists | None
    """The definitions of the cameras that play the demo scene, if the global ones differ."""

    @property
    def event_times_s(self) -> list[float]:
        event_count = math.ceil(self.duration_s * self.events_per_minute / 60)
        return [index * 60 / self.events_per_minute for index in range(event_count)]

    def assign_footage(self, camera_count: int) -> list[CameraFootage]:
        """Return the footage for each camera. The cameras that play events come first."""
        event_count = min(camera_count, len(self.event_times_s))
        groups = (self.event_footage, event_count), (self.normal_footage, camera_count - event_count)
        return [footage[index % len(footage)] for footage, count in groups for index in range(count)]


@dataclass(frozen=True)
class TrialCamera:
    rtsp_id: int
    footage: CameraFootage
    stream: Stream


class TrialRunner:
    def __init__(self, service: ServiceProcess, rtsp: RtspTestServer, plan: TrialPlan) -> None:
        self._service = service
        self._rtsp = rtsp
        self._plan = plan
        self._max_camera_count = 1
        # The first camera initializes shared state, which must not count as a per-camera cost.
        with self._run_cameras(1, WARM_UP_S / 3):
            self._baseline = measure_usage(service.data_dir)

    def run_trial(self, camera_count: int, abort_early: bool) -> TrialResult:
        """Measure `camera_count` cameras. With `abort_early`, stop as soon as the trial is certain to fail."""
        with self._run_cameras(camera_count, WARM_UP_S) as cameras:
            matcher = AlertMatcher(self._service.messages, [camera.stream for camera in cameras])
            initial_counters = self._read_counters()
            self._rtsp.max_lag_s = 0.0
            usages, frame_ages_s, played = self._play_and_measure(cameras, initial_counters, abort_early)
            counts, lag_s = self._read_counters(), self._rtsp.max_lag_s
            counts.subtract(initial_counters)
            first, last = usages[0], usages[-1]
            time.sleep(max(0.0, max([last.at, *(event.end_at for event in played)]) + DRAIN_S - time.time()))
            scored = [self._measure_scored_fraction(camera.stream, first.at, last.at) for camera in cameras]
            if self._plan.review_enabled and not (abort_early and min(scored) < MIN_SCORED_FRACTION):
                self._service.wait_until(lambda: not matcher.has_pending_verdict(played), MAX_VERDICT_S)
            streams = self._service.list_streams()
        # Memory is rarely returned to the system, so only the largest trial so far shows the cost per camera.
        is_largest = camera_count > self._max_camera_count
        self._max_camera_count = max(camera_count, self._max_camera_count)
        duration_s = last.at - first.at
        worker_s, searched_count = duration_s * self._count_watch_workers(), counts["detector_frames"]
        return TrialResult(
            cameras=camera_count,
            duration_s=duration_s,
            reviewing=self._plan.review_enabled,
            scored_share=fmean(scored),
            worst_scored_share=min(scored),
            still_share=_compute_ratio(counts["samples_still"], counts["samples"]) or 0.0,
            score_p95_s=_compute_p95(frame_ages_s) or 0.0,
            alert_p95_s=_compute_p95(matcher.compute_alert_latencies()),
            relay_p95_s=_compute_p95(matcher.compute_relay_latencies()) or 0.0,
            events=[matcher.match_event(event) for event in played],
            other_incidents=matcher.count_unmatched_alerts(played, last.at),
            reviewed_share=fmean(stream.reviewed_share or 0 for stream in streams),
            cores={stage: max(0, used - first.cpu_s.get(stage, 0)) / duration_s for stage, used in last.cpu_s.items()},
            watch_load=sum(counts[f"{stage}_seconds"] for stage in WATCH_STAGES) / worker_s,
            detector_load=counts["detector_seconds"] / worker_s,
            detector_ms=_compute_ratio(1000 * counts["detector_seconds"], searched_count),
            searched_share=_compute_ratio(searched_count, searched_count + counts["detector_frames_deferred"]),
            embed_ms=_compute_ratio(1000 * counts["embed_seconds"], counts["pictures_embedded"]),
            pictures_per_s=counts["pictures_embedded"] / duration_s,
            detect_ms=_compute_ratio(1000 * counts["detect_seconds"], counts["samples"]),
            review_s=_compute_ratio(counts["review_seconds"], counts["reviews_judged"] + counts["reviews_failed"]),
            memory_mb=last.memory_mb,
            camera_mb=(last.non_review_mb - self._baseline.non_review_mb) / (camera_count - 1) if is_largest else None,
            readings=[usage.to_reading(first.at) for usage in usages],
            player_late_s=lag_s,
        )

    def _count_watch_workers(self) -> int:
        return max(1, sum(worker.role == "watch" for worker in self._service.list_workers()))

    def _play_and_measure(
        self, cameras: Sequence[TrialCamera], initial_counters: Counter[str], abort_early: bool
    ) -> tuple[list[ResourceUsage], list[float], list[PlayedEvent]]:
        """Play the events on schedule until the trial ends. Return resource usages, frame ages and the events."""
        plan, usages = self._plan, [measure_usage(self._service.data_dir)]
        frame_ages_s: list[float] = []
        played: list[PlayedEvent] = []
        max_dropped = 2 * (1 - MIN_SCORED_FRACTION) * len(cameras) * SAMPLES_PER_S * plan.duration_s
        while (elapsed_s := time.time() - usages[0].at) < plan.duration_s:
            if len(played) < len(plan.event_times_s) and elapsed_s >= plan.event_times_s[len(played)]:
                camera = cameras[len(played) % len(cameras)]
                if all(event.end_at < time.time() for event in played if event.stream_id == camera.stream.id):
                    played.append(self._play_event(camera))
            if time.time() - usages[-1].at >= max(10.0, plan.duration_s / MAX_READINGS):
                usages.append(measure_usage(self._service.data_dir))
            time.sleep(1)
            workers = [worker for worker in self._service.list_workers() if worker.role == "watch"]
            frame_ages_s += [worker.gauges.get("frame_age_seconds", 0.0) for worker in workers]
            dropped = sum(worker.counters.get("samples_dropped_total", 0) for worker in workers)
            if abort_early and dropped - initial_counters["samples_dropped"] > max_dropped and elapsed_s > 10:
                break
        return [*usages, measure_usage(self._service.data_dir)], frame_ages_s, played

    def _play_event(self, camera: TrialCamera) -> PlayedEvent:
        footage, video, now = camera.footage, camera.footage.event_video, time.time()
        self._rtsp.play_once(camera.rtsp_id, video)
        return PlayedEvent(camera.stream.id, footage.label or "", now + footage.onset_s, now + len(video) / FPS)

    @contextmanager
    def _run_cameras(self, camera_count: int, warm_up_s: float) -> Iterator[list[TrialCamera]]:
        service, cameras = self._service, []
        assigned = self._plan.assign_footage(camera_count)
        videos = [footage.loop_video for footage in assigned]  # Encode them all before any camera starts.
        for index, (footage, video) in enumerate(zip(assigned, videos, strict=True)):
            rtsp_id = self._rtsp.add_camera(video, phase=index * GOLDEN_RATIO_FRACTION % 1)
            stream = service.add_stream(self._rtsp.get_url(rtsp_id))
            cameras.append(TrialCamera(rtsp_id, footage, stream))
            if footage.is_demo and self._plan.demo_lists:
                service.call_api("PUT", f"/streams/{stream.id}/definitions", json=self._plan.demo_lists.model_dump())
        service.wait_until(lambda: all(s.state == "running" for s in service.list_streams()), CONNECT_TIMEOUT_S)
        time.sleep(warm_up_s)
        yield cameras
        for camera in cameras:
            service.call_api("DELETE", f"/streams/{camera.stream.id}")
        self._rtsp.remove_cameras()

    def _read_counters(self) -> Counter[str]:
        totals: Counter[str] = Counter()
        for worker in self._service.list_workers():
            totals.update({name.removesuffix("_total"): value for name, value in worker.counters.items()})
        return totals

    def _measure_scored_fraction(self, stream: Stream, start_at: float, end_at: float) -> float:
        """Count the scores that the API returns, so that a sample lost at any stage counts as unscored."""
        first, end = (math.ceil((at - stream.created_at.timestamp()) * SAMPLES_PER_S) for at in (start_at, end_at))
        scored_indices = set()
        for page in range(first, end, SCORES_PER_REQUEST):
            query = {"from_s": page / SAMPLES_PER_S - 0.01, "to_s": min(page + SCORES_PER_REQUEST, end) / SAMPLES_PER_S}
            scores = self._service.call_api("GET", f"/streams/{stream.id}/scores", params=query)["scores"]
            scored_indices |= {int((score["t"] + 2.5e-4) * SAMPLES_PER_S) for score in scores}
        return len(scored_indices.intersection(range(first, end))) / (end - first)


def _compute_ratio(total: float, count: float) -> float | None:
    return total / count if count > 0 else None


def _compute_p95(values: Sequence[float]) -> float | None:
    return float(np.percentile(values, 95)) if values else None
