"""Times the console in headless Chromium, with few streams and incidents and with many.

python -m benchmarks.console [--streams 100] [--incidents 100000] [--repeats 20]

The gateway and Redis are real. A thread simulates the watch workers: it gives every camera a 640x360 image, and scores
for five classes at the sample rate.
"""

import random
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from tempfile import TemporaryDirectory
from typing import Any

import cv2
import numpy as np
from playwright.sync_api import Browser, Page

from benchmarks.common import create_parser, print_comparison
from benchmarks.seeding import LABELS, seed_store
from schemas.background import start_loop
from schemas.incidents import Score
from schemas.sampling import SAMPLE_INTERVAL_S, SAMPLES_PER_S
from schemas.storage import Store
from schemas.storage.worker_registry import WorkerStatus
from schemas.streams import StreamStatus, get_utc_now
from tests.support.browser import DESKTOP, launch_chromium
from tests.support.gateway import create_incident
from tests.support.service import Cluster
from workers.images import encode_jpeg
from workers.photos import load_photo

IDLE_S = 10
HISTORY_S = 120
SCROLL_SCRIPT = """async () => {
  const nextFrame = () => new Promise(requestAnimationFrame), intervals = [];
  for (let step = 0, previous = await nextFrame(); step < 300; step++) {
    scrollBy(0, step < 150 ? 20 : -20);
    const time = await nextFrame();
    intervals.push(time - previous);
    previous = time;
  }
  return intervals;
}"""


@contextmanager
def simulate_watch_worker(store: Store) -> Iterator[None]:
    worker, cameras = WorkerStatus(id="watch", role="watch", ready=True), store.streams.list_all()
    store.workers.send_heartbeat(worker)
    leases = store.leases.claim_streams(worker.id, [camera.id for camera in cameras])
    leased = [(camera, lease) for camera, lease in zip(cameras, leases, strict=True) if lease]
    jpeg = encode_jpeg(cv2.resize(load_photo("coffee"), (640, 360)).astype(np.uint8))
    for camera, lease in leased:
        store.streams.set_status(camera, StreamStatus(state="running", reviewed_share=0.2), lease.token)
        store.history.write_latest_image(camera.id, jpeg)

    def create_score(t: float) -> Score:
        classes = {label: round(random.random() / 4, 3) for label in LABELS}
        return Score(t=t, score=max(classes.values()), classes=classes, at=get_utc_now())

    def publish_scores(age_s: float = 0) -> None:
        store.workers.send_heartbeat(worker)
        at = time.time() - age_s
        store.history.append_scores([(lease, create_score(at - c.created_at.timestamp())) for c, lease in leased])

    for index in range(HISTORY_S * SAMPLES_PER_S, 0, -1):
        publish_scores(index * SAMPLE_INTERVAL_S)
    stop = threading.Event()
    thread = start_loop("scores", publish_scores, stop, SAMPLE_INTERVAL_S)
    try:
        yield
    finally:
        stop.set()
        thread.join()


def measure_p95_ms(page: Page, repeats: int, action: Callable[[int], object], condition: Callable[[int], str]) -> float:
    """Time each `action` until the frame in which the script `condition` is true, including Playwright's overhead."""
    times_ms = []
    for index in range(repeats + 1):
        start = time.perf_counter()
        action(index)
        page.wait_for_function(f"() => {condition(index)}")
        times_ms.append((time.perf_counter() - start) * 1000)
    return float(np.percentile(times_ms[1:], 95))


def measure_busy_percent(page: Page) -> float:
    session = page.context.new_cdp_session(page)
    session.send("Performance.enable")
    page.wait_for_timeout(IDLE_S * 1000)
    metrics = {metric["name"]: metric["value"] for metric in session.send("Performance.getMetrics")["metrics"]}
    return 100 * metrics["TaskDuration"] / IDLE_S


def measure_interactions(page: Page, store: Store, stream_count: int, repeats: int) -> dict[str, float]:
    def open_route(route: str) -> None:
        page.evaluate("(route) => { document.querySelector('main').replaceChildren(); location = route; }", route)

    def query_count(selector: str) -> str:
        return f"document.querySelectorAll('{selector}').length"

    def query_text(selector: str) -> str:
        return f"document.querySelector('{selector}')?.textContent"

    def save_alert(index: int) -> None:
        store.incidents.save_update("opened", create_incident(f"live{index}", label=f"alert {index}!"))

    wall_drawn = f"{query_count('.tile img')} && {query_count('.tile path[stroke]')}"
    incident_count, words = query_count(".incident"), ["umbrella", "kneeling"]
    measure = partial(measure_p95_ms, page, repeats)
    return {
        "open the wall, p95 ms": measure(lambda i: open_route(f"#/?repeat={i}"), lambda _: wall_drawn),
        "main thread busy on the wall, %": measure_busy_percent(page),
        "frame while scrolling, p95 ms": float(np.percentile(page.evaluate(SCROLL_SCRIPT), 95)),
        "filter the wall, p95 ms": measure(
            lambda i: page.get_by_label("Find").fill("" if i % 2 else "no such camera"),
            lambda i: f"{query_count('.tile')} === {stream_count if i % 2 else 0}",
        ),
        "alert stored to shown, p95 ms": measure(
            save_alert, lambda i: f"{query_text('.toasts')}.includes('alert {i}!')"
        ),
        "open the incidents, p95 ms": measure(
            lambda i: open_route(f"#/incidents?repeat={i}"), lambda _: f"{incident_count} === 50"
        ),
        "text search, p95 ms": measure(
            lambda i: page.get_by_label("Search").fill(words[i % 2]),
            lambda i: (
                f"{query_text('.incident')}?.includes('{words[i % 2]}') && {incident_count} !== {50 * (1 - i % 2)}"
            ),
        ),
    }


def measure_console(browser: Browser, stream_count: int, incident_count: int, repeats: int) -> dict[str, float]:
    with TemporaryDirectory() as directory, Cluster(directory, watch=0, review=0) as cluster:
        store: Store = cluster.store
        seed_store(store, stream_count, incident_count)
        with simulate_watch_worker(store), browser.new_context(**dict[str, Any](DESKTOP)) as context:
            page = context.new_page()
            page.goto(f"{cluster.url}/#token={cluster.token}")
            page.get_by_text("Alerts on").wait_for()
            return measure_interactions(page, store, stream_count, repeats)


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("--streams", type=int, default=100)
    parser.add_argument("--incidents", type=int, default=100_000)
    parser.add_argument("--repeats", type=int, default=20)
    arguments = parser.parse_args()
    streams, incidents = (4, arguments.streams), (1000, arguments.incidents)
    with launch_chromium() as browser:
        runs = [measure_console(browser, streams[i], incidents[i], arguments.repeats) for i in range(2)]
    print_comparison({"streams": streams, "incidents": incidents}, runs)


if __name__ == "__main__":
    main()
