"""Prometheus metrics: service-wide ones, read from Redis at each scrape, and those of this gateway."""

import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import get_args

from prometheus_client import CollectorRegistry, Histogram, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from schemas.storage import Store, keys
from schemas.storage.worker_registry import WorkerRole, WorkerStatus
from schemas.streams import Stream, StreamState, get_utc_now
from service.api.event_broadcaster import EventBroadcaster


def _build_gauge(name: str, help_text: str, label: str, values: dict[str, float]) -> Metric:
    family = GaugeMetricFamily(f"watchword_{name}", help_text, labels=[label])
    for label_value, value in values.items():
        family.add_metric([label_value], value)
    return family


@dataclass(eq=False)
class ServiceCollector(Collector):
    store: Store
    broadcaster: EventBroadcaster

    def collect(self) -> Iterator[Metric]:
        store = self.store
        yield from self._collect_stream_metrics(store.streams.list_all())
        yield from _collect_worker_metrics(store.workers.list_alive())
        depths = {str(queue): float(depth) for queue, depth in store.reviews.get_depths().items()}
        yield _build_gauge("review_queue_depth", "Windows waiting for a verdict.", "lane", depths)
        opened_count = int(store.redis.get(keys.INCIDENT_COUNT) or 0)
        yield CounterMetricFamily("watchword_incidents_opened", "Incidents ever opened.", opened_count)
        for name, help_text, value in (
            ("incidents", "Stored incidents.", store.incidents.get_count()),
            ("evidence_bytes", "Total size of the incidents' files.", store.incidents.get_evidence_bytes()),
            ("disk_room_bytes", "This gateway's free disk space above the reserve.", store.media.get_available_bytes()),
            ("subscribers", "Open WebSockets on this gateway.", self.broadcaster.subscriber_count),
        ):
            yield GaugeMetricFamily(f"watchword_{name}", help_text, value)

    def _collect_stream_metrics(self, streams: list[Stream]) -> Iterator[Metric]:
        counts = Counter("paused" if stream.paused else stream.state for stream in streams)
        states = (*get_args(StreamState), "paused")
        yield _build_gauge("streams", "Streams by state.", "state", {state: counts[state] for state in states})
        cameras = [stream for stream in streams if stream.kind == "camera" and not stream.paused]
        recent_scores = self.store.history.get_recent_scores([camera.id for camera in cameras], 0)
        times = {stream_id: scores[-1].at for stream_id, scores in recent_scores.items() if scores}
        ages_s = {stream_id: (get_utc_now() - at).total_seconds() for stream_id, at in times.items() if at}
        shares = {camera.id: camera.reviewed_share for camera in cameras if camera.reviewed_share is not None}
        yield _build_gauge("camera_up", "1 while running.", "stream", {c.id: c.state == "running" for c in cameras})
        yield _build_gauge("camera_frame_age_seconds", "Time since the last scored frame arrived.", "stream", ages_s)
        yield _build_gauge("camera_dropped_samples", "Shed under load.", "stream", {c.id: c.dropped for c in cameras})
        yield _build_gauge("camera_reviewed_share", "Fraction of windows that were reviewed.", "stream", shares)


def _collect_worker_metrics(workers: list[WorkerStatus]) -> Iterator[Metric]:
    counts = Counter(worker.role for worker in workers if worker.ready)
    yield _build_gauge("workers_ready", "Ready workers.", "role", {role: counts[role] for role in get_args(WorkerRole)})
    families: dict[str, CounterMetricFamily | GaugeMetricFamily] = {}
    for worker in workers:
        for family_type, values in ((CounterMetricFamily, worker.counters), (GaugeMetricFamily, worker.gauges)):
            for name, value in values.items():
                if name not in families:
                    help_text = f"{name.replace('_', ' ').capitalize()}, by worker."
                    families[name] = family_type(f"watchword_{name}", help_text, labels=["worker", "role"])
                families[name].add_metric([worker.id, worker.role], value)
    yield from families.values()


def create_registry(store: Store, broadcaster: EventBroadcaster) -> CollectorRegistry:
    registry = CollectorRegistry()
    registry.register(ServiceCollector(store, broadcaster))
    ProcessCollector(registry=registry)
    return registry


class RequestMetricsMiddleware:
    """Records request latency by route pattern, so that client input never becomes a label value."""

    def __init__(self, app: ASGIApp, registry: CollectorRegistry) -> None:
        self.app = app
        self.latency = Histogram(
            "watchword_request_seconds",
            "Time from the start of a request to the start of its response.",
            ["route", "status"],
            buckets=(0.01, 0.03, 0.1, 0.3, 1, 10),
            registry=registry,
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        start_s = time.perf_counter()

        async def send_and_record(message: Message) -> None:
            if message["type"] == "http.response.start":
                route = getattr(scope.get("route"), "path", "other")
                self.latency.labels(route, message["status"]).observe(time.perf_counter() - start_s)
            await send(message)

        await self.app(scope, receive, send_and_record)
