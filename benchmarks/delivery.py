"""Measures webhook latency with and without unresponsive receivers, and the rate at which a backlog drains.

python -m benchmarks.delivery [--incidents 200] [--dead 50]

The gateway, Redis and receivers are real, on loopback. The direct rate posts the same body without the service.
"""

import json
import socket
import time
from tempfile import TemporaryDirectory

import httpx
import numpy as np

from benchmarks.common import create_parser
from schemas.incidents import Incident
from schemas.storage import Store
from schemas.streams import generate_id
from tests.support.receivers import HttpReceiver
from tests.support.service import Cluster
from tests.support.waiting import wait_until


def save_incident(store: Store) -> str:
    times = {"start_s": 0, "alert_s": 1, "peak_s": 1}
    incident = Incident(
        id=generate_id(), stream_id="a", label="fall", score=1, explanation="", definitions_version=1, **times
    )
    store.incidents.save_update("opened", incident)
    return incident.id


def measure_p95_ms(store: Store, arrivals: dict[str, float], count: int) -> float:
    """Return the p95 time from storing an incident to receiving it. Incidents are 50 ms apart, after 10 to warm up."""
    saved_at = {}
    for _ in range(count + 10):
        start = time.perf_counter()
        saved_at[save_incident(store)] = start
        time.sleep(0.05)
    wait_until(lambda: saved_at.keys() <= arrivals.keys())
    return float(np.percentile([arrivals[id] - start for id, start in saved_at.items()][10:], 95) * 1000)


def measure_drain_rate(store: Store, receiver: HttpReceiver, arrivals: dict[str, float], count: int) -> float:
    receiver.stop()
    backlog = [save_incident(store) for _ in range(count)]
    wait_until(lambda: store.channels.get_queue(store.channels.list_all()[0].id).get_status().waiting == count)
    receiver.start()
    wait_until(lambda: backlog[-1] in arrivals, timeout_s=300)
    return (count - 1) / (arrivals[backlog[-1]] - arrivals[backlog[0]])


def measure_direct_rate(receiver: HttpReceiver, count: int) -> float:
    with httpx.Client() as client:
        body, start = receiver.requests[-1].body, time.perf_counter()
        for _ in range(count):
            client.post(receiver.url, content=body)
    return count / (time.perf_counter() - start)


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("--incidents", type=int, default=200)
    parser.add_argument("--dead", type=int, default=50)
    arguments = parser.parse_args()
    arrivals: dict[str, float] = {}

    def record_arrival(body: bytes) -> int:
        arrivals.setdefault(json.loads(body)["incident"]["id"], time.perf_counter())
        return 200

    with (
        TemporaryDirectory() as directory,
        HttpReceiver() as receiver,
        socket.create_server(("127.0.0.1", 0)) as unresponsive,
        Cluster(directory, watch=0, review=0) as service,
    ):
        receiver.choose_status = record_arrival
        store, api = service.store, service.api
        api.post("/channels", json={"kind": "webhook", "url": receiver.url}).raise_for_status()
        baseline_ms = measure_p95_ms(store, arrivals, arguments.incidents)
        print(f"stored to received, p95: {baseline_ms:.1f} ms")
        for count in (arguments.incidents, 25 * arguments.incidents):
            rate = measure_drain_rate(store, receiver, arrivals, count)
            direct_rate = measure_direct_rate(receiver, arguments.incidents)
            print(f"backlog of {count}: {rate:.0f} notifications/s, {rate / direct_rate:.2f} times the direct rate")
        for _ in range(arguments.dead):
            url = f"http://127.0.0.1:{unresponsive.getsockname()[1]}"
            api.post("/channels", json={"kind": "webhook", "url": url}).raise_for_status()
        loaded_ms = measure_p95_ms(store, arrivals, arguments.incidents)
        print(f"with {arguments.dead} dead receivers: {loaded_ms:.1f} ms, {loaded_ms / baseline_ms:.1f} times")


if __name__ == "__main__":
    main()
