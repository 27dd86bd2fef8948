"""Times pages of incidents over HTTP with few and with many stored, and measures the gateway's memory.

python -m benchmarks.incident_pages [--streams 100] [--incidents 100000] [--requests 100]
"""

import time
from tempfile import TemporaryDirectory
from typing import Any

import httpx
import numpy as np
import psutil

from benchmarks.common import create_parser, print_comparison
from benchmarks.seeding import seed_store
from schemas.storage import Store
from tests.support.service import Cluster


def build_queries(stream_id: str, incident_count: int) -> dict[str, dict[str, Any]]:
    return {
        "newest": {},
        "deep cursor": {"cursor": incident_count // 10},
        "one stream": {"stream": stream_id},
        "four filters": {"stream": stream_id, "label": "fall", "status": "confirmed", "min_score": 0.9},
        "common words": {"q": "man lying floor"},
        "a rare word": {"q": "umbrellas"},
        "words with no match": {"q": "ladder fence"},
    }


def measure_p95_ms(api: httpx.Client, path: str, query: dict[str, Any], request_count: int) -> float:
    responses = [api.get(path, params=query).raise_for_status() for _ in range(request_count + 3)][3:]
    return float(np.percentile([response.elapsed.total_seconds() * 1000 for response in responses], 95))


def measure_pages(stream_count: int, incident_count: int, request_count: int) -> dict[str, float]:
    with TemporaryDirectory() as directory, Cluster(directory, watch=0, review=0) as cluster:
        store: Store = cluster.store
        stream_ids = seed_store(store, stream_count, incident_count)
        metrics = {
            f"{name}, p95 ms": measure_p95_ms(cluster.api, "/incidents", query, request_count)
            for name, query in build_queries(stream_ids[0], incident_count).items()
        }
        metrics["/healthz, p95 ms"] = measure_p95_ms(cluster.api, "/healthz", {}, request_count)
        start = time.perf_counter()
        assert cluster.api.get("/incidents/export").text.count("\n") == incident_count + 1
        metrics["export of all, s"] = time.perf_counter() - start
        metrics["gateway, MB (PSS)"] = psutil.Process(cluster.gateways[0].pid).memory_full_info().pss / 1e6
        metrics["Redis, MB"] = store.redis.info("memory")["used_memory"] / 1e6
        return metrics


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("--streams", type=int, default=100)
    parser.add_argument("--incidents", type=int, default=100_000)
    parser.add_argument("--requests", type=int, default=100)
    arguments = parser.parse_args()
    counts = 1000, arguments.incidents
    runs = [measure_pages(arguments.streams, count, arguments.requests) for count in counts]
    print_comparison({"incidents stored": counts}, runs)


if __name__ == "__main__":
    main()
