"""Measures the startup and recovery times and memory of `serve`, with the real models and RTSP cameras on loopback.

python -m benchmarks.serving [--scripted]
"""

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from benchmarks.common import create_parser
from tests.support.rtsp import RtspServer
from tests.support.service import GREY, RED, Service
from tests.support.videos import write_video
from tests.support.waiting import wait_until

ADDED_CAMERA_COUNT = 4
NEW_CLASS = "a green screen"


def time_action(name: str, action: Callable[[], object], condition: Callable[[], object] = lambda: True) -> None:
    start = time.monotonic()
    action()
    wait_until(condition, 300, name)
    print(f"{name}: {time.monotonic() - start:.2f} s", flush=True)


def measure_pss_mb(service: Service, role: str | None = None) -> float:
    processes = [service.find_process(role)] if role else service.get_descendants()
    return sum(process.memory_full_info().pss for process in processes) / 1e6


def measure_service(service: Service, rtsp: RtspServer, url: str) -> None:
    time_action("Ready", service.start)
    time_action("Review ready, after that", lambda: None, lambda: not service.get_degraded_text())
    service.set_definitions()
    stream = service.add_camera(url)

    def get_latest_score() -> dict:
        return wait_until(lambda: service.get_scores(stream, limit=1))[0]

    wait_until(lambda: get_latest_score()["t"] > 20)
    print(f"p95 from frame to score: {service.store.workers.list_alive('watch')[0].gauges['frame_age_seconds']:.2f} s")
    time_action(
        "A new class is scored",
        lambda: service.set_definitions([RED, NEW_CLASS], [GREY]),
        lambda: NEW_CLASS in get_latest_score()["classes"],
    )
    print(f"PSS: gateway {measure_pss_mb(service, 'gateway'):.0f} MB, all of serve {measure_pss_mb(service):.0f} MB")
    initial_mb, t = measure_pss_mb(service) - measure_pss_mb(service, "review"), get_latest_score()["t"]
    added_streams = [service.add_camera(f"{url}?{index}") for index in range(ADDED_CAMERA_COUNT)]
    wait_until(lambda: get_latest_score()["t"] > t + 30, 120)
    added_mb = measure_pss_mb(service) - measure_pss_mb(service, "review") - initial_mb
    print(f"PSS for each added camera: {added_mb / ADDED_CAMERA_COUNT:.1f} MB")
    for added_stream in added_streams:
        service.api.delete(f"/streams/{added_stream}")

    t = get_latest_score()["t"]
    time_action(
        "Watched again after the watch worker is killed",
        service.find_process("watch").kill,
        lambda: get_latest_score()["t"] > t + 2,
    )
    with service.subscribe_alerts() as alerts:
        time_action("A stalled camera is reported", rtsp.stall, lambda: alerts.find_events("stream.offline"))
        time_action("Its recovery is reported", rtsp.resume, lambda: alerts.find_events("stream.online"))
    time_action("Stopped", service.stop)


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("--scripted", action="store_true")
    arguments = parser.parse_args()
    time_action("--help", lambda: subprocess.run([sys.executable, "-m", "service.cli", "--help"], capture_output=True))
    with tempfile.TemporaryDirectory() as directory, RtspServer() as rtsp:
        video = write_video(Path(directory) / "grey.mp4", [("grey", 10)], fps=15, size=(640, 360))
        service = Service(directory, real_models=not arguments.scripted)
        try:
            measure_service(service, rtsp, rtsp.publish("camera", video).url)
        finally:
            service.stop()


if __name__ == "__main__":
    main()
