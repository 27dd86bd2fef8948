"""Measures the per-stream overhead without models or decoding, and checks that every subscriber gets every event.

python -m benchmarks.plumbing [--streams 100 1000] [--subscribers 200] [--seconds 60]

It runs two gateways, three watch workers, a review worker and Redis, each as a process. The models and the cameras are
scripted (scripted_cameras.py). Leases, detection, review jobs, history, incidents and WebSockets are real.
"""

import asyncio
import json
import os
import time
from argparse import Namespace
from collections import Counter
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from datetime import datetime
from tempfile import TemporaryDirectory

import httpx
import numpy as np
import psutil
from websockets.asyncio.client import ClientConnection, connect

from benchmarks.common import create_parser, print_comparison
from benchmarks.scripted_cameras import WATCHWORD_COMMAND
from schemas.sampling import SAMPLES_PER_S
from schemas.storage import Store
from service.cli.main import THREAD_POOL_ENVIRONMENT
from tests.support.redis import find_free_port
from tests.support.service import Cluster
from tests.support.waiting import wait_until

WARM_UP_S = 15
DELIVERY_TIMEOUT_S = 60

type ProcessesByRole = dict[str, list[psutil.Process]]


class ScriptedCluster(Cluster):
    def __init__(self, directory: str, stream_count: int) -> None:
        super().__init__(directory, watch=3, review=1, capacity=stream_count)
        self._command[:] = WATCHWORD_COMMAND


@dataclass
class Subscriber:
    event_ids: list[str] = field(default_factory=list)
    latencies_s: list[float] = field(default_factory=list)

    async def receive_events(self, websocket: ClientConnection) -> None:
        async for text in websocket:
            event = json.loads(text)
            self.event_ids.append(event["id"])
            if event["type"] == "incident.opened" and (incident := event["incident"])["source"] == "watch":
                started_at = datetime.fromisoformat(incident["started_at"]).timestamp()
                self.latencies_s.append(time.time() - started_at - (incident["alert_s"] - incident["start_s"]))


def measure_cpu_s(processes: ProcessesByRole) -> Counter[str]:
    return Counter({role: sum(sum(p.cpu_times()[:2]) for p in group) for role, group in processes.items()})


def measure_scored_fraction(store: Store, start: float, end: float) -> float:
    """Return the fraction of due samples that were scored, on every tenth stream."""
    streams = store.streams.list_all()[::10]
    spans = ((s.id, start - s.created_at.timestamp(), end - s.created_at.timestamp()) for s in streams)
    return sum(len(store.history.read_scores(*span)) for span in spans) / (len(streams) * (end - start) * SAMPLES_PER_S)


async def measure_load(cluster: Cluster, ports: list[int], roles: ProcessesByRole, arguments: Namespace) -> dict:
    store, subscribers = cluster.store, [Subscriber() for _ in range(arguments.subscribers)]
    headers, stream_count = {"Authorization": f"Bearer {cluster.token}"}, len(store.streams.list_all())
    async with AsyncExitStack() as stack:
        for index, subscriber in enumerate(subscribers):
            url = f"ws://127.0.0.1:{ports[index % len(ports)]}/alerts"
            websocket = await stack.enter_async_context(connect(url, additional_headers=headers, proxy=None))
            stack.callback(asyncio.create_task(subscriber.receive_events(websocket)).cancel)
        last_id, initial_cpu_s, start = store.events.get_latest_id(), measure_cpu_s(roles), time.time()
        await asyncio.sleep(arguments.seconds)
        cpu_s, end = measure_cpu_s(roles) - initial_cpu_s, time.time()
        expected = [event.id for event in store.events.read(last_id, 10**6)]
        while time.time() < end + DELIVERY_TIMEOUT_S and not all(expected[-1] in s.event_ids for s in subscribers):
            await asyncio.sleep(0.5)
    await asyncio.sleep(2)  # The last scores have not been written to Redis yet.
    expected_set, scale = set(expected), 1000 / stream_count / (end - start)
    received = [[id for id in subscriber.event_ids if id in expected_set] for subscriber in subscribers]
    return {
        "due samples scored, %": 100 * measure_scored_fraction(store, start, end),
        "events": len(expected),
        "subscribers with all, in order": received.count(expected),
        "frame to WebSocket, p95 ms": 1000 * np.percentile([*s.latencies_s for s in subscribers], 95),
        **{f"{role}, CPU ms per stream-second": cpu_s[role] * scale for role in roles},
        "all, CPU ms per stream-second": cpu_s.total() * scale,
        **{f"{role}, MB each (PSS)": max(p.memory_full_info().pss for p in roles[role]) / 1e6 for role in roles},
    }


def measure_cluster(stream_count: int, arguments: Namespace) -> dict[str, float]:
    with TemporaryDirectory() as directory, ScriptedCluster(directory, stream_count) as cluster:
        store, ports = cluster.store, [cluster.port, find_free_port()]
        gateways = [*cluster.gateways, cluster.spawn_process("gateway", port=ports[1])]
        wait_until(
            lambda: httpx.get(f"http://127.0.0.1:{ports[1]}/healthz", trust_env=False), ignored_errors=httpx.HTTPError
        )
        cluster.set_definitions()
        urls = [f"rtsp://127.0.0.1:9/{index}/{arguments.event_every_s}" for index in range(stream_count)]
        cluster.api.post("/streams/import", json=urls).raise_for_status()
        wait_until(lambda: all(s.state == "running" for s in store.streams.list_all()), 300, "every stream to run")
        time.sleep(WARM_UP_S)
        groups = {"gateway": gateways, "watch": cluster.watchers, "review": cluster.reviewers}
        groups["Redis"] = [cluster.redis.process]
        roles = {role: [psutil.Process(process.pid) for process in group] for role, group in groups.items()}
        return asyncio.run(measure_load(cluster, ports, roles, arguments))


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("--streams", type=int, nargs="+", default=[100, 1000])
    parser.add_argument("--subscribers", type=int, default=200)
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--event-every-s", type=int, default=600, help="on each camera")
    arguments = parser.parse_args()
    os.environ.update(THREAD_POOL_ENVIRONMENT)  # scripted_cameras imports numpy before the command can set these.
    print_comparison({"streams": arguments.streams}, [measure_cluster(n, arguments) for n in arguments.streams])


if __name__ == "__main__":
    main()
