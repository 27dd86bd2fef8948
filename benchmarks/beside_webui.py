"""Compares `watchword serve` with NVIDIA's live-vlm-webui 0.4.0, on the same VLM and clips, played live over RTSP.

python -m venv /tmp/webui && /tmp/webui/bin/pip install live-vlm-webui==0.4.0
python -m benchmarks.beside_webui /tmp/webui/bin/live-vlm-webui SET_DIR [--events 8] [--cameras 8]

live-vlm-webui contacts external hosts, so this benchmark moves into a network namespace that has only loopback. It
needs Linux, `unshare`, `ip`, and the models already downloaded.

Each camera loops normal footage from the dataset's test split, and half of them then play an event. Watchword runs
`--cameras` at once. live-vlm-webui runs one at a time, and its answer is the more probable of yes and no.
"""

import os
import statistics
import sys
import time
from dataclasses import dataclass, field
from pathlib import Path

from benchmarks.common import create_parser
from benchmarks.webui_baseline import FrameResult, WebuiClient, is_network_isolated, run_webui
from schemas.datasets import Dataset
from schemas.settings import ModelSettings
from service.components import ComponentFactory
from service.evaluation.datasets import read_dataset
from service.loadtest.alert_matching import EARLY_MARGIN_S, LATE_MARGIN_S
from service.loadtest.rtsp_server import RtspTestServer
from service.loadtest.service_process import ServiceProcess, run_service
from service.loadtest.video_fixtures import FORMATS, CameraFootage, load_event_footage, load_normal_footage
from workers.missionhd.library.lookup import find_graph

WARM_UP_S = 10
WINDOW_S = 12
DRAIN_S = 4
"""The wait after the window, for results that are still in flight."""


class WatchwordClient:
    def __init__(self, service: ServiceProcess, max_cameras: int) -> None:
        self.max_cameras = max_cameras
        self._service = service
        self._origins: dict[str, float] = {}

    def start_stream(self, url: str) -> str:
        stream = self._service.add_stream(url)
        self._origins[stream.id] = stream.created_at.timestamp()
        return stream.id

    def stop_stream(self, stream_id: str) -> list[FrameResult]:
        """Return one result per scored sample, which is an alert if an incident opened on that sample."""
        scores = self._service.call_api("GET", f"/streams/{stream_id}/scores")["scores"]
        self._service.call_api("DELETE", f"/streams/{stream_id}")
        messages = [(at, event) for at, event in self._service.messages if event.stream_id == stream_id]
        alerts = {e.incident.alert_s: at for at, e in messages[::-1] if e.type == "incident.opened" and e.incident}
        origin = self._origins[stream_id]
        times = {round(t, 2): t for t in [*(score["t"] for score in scores), *alerts]}.values()
        return [FrameResult(origin + t, alerts.get(t, origin + t), t in alerts) for t in times]


@dataclass
class AlertStatistics:
    frame_count: int = 0
    watched_s: float = 0.0
    delays_s: list[float] = field(default_factory=list)
    false_alert_count: int = 0

    def add_clip(self, footage: CameraFootage, event_s: float, start: float, results: list[FrameResult]) -> None:
        self.frame_count += sum(start <= result.captured_at < start + WINDOW_S for result in results)
        onset, end = start + footage.onset_s, start + WINDOW_S
        first, last = (onset - EARLY_MARGIN_S, onset + event_s + LATE_MARGIN_S) if footage.label else (0, end)
        alerts = [result.answered_at for result in results if result.is_alert and first <= result.captured_at <= last]
        if alerts and footage.label:
            self.delays_s.append(min(alerts) - onset)
        self.false_alert_count += bool(alerts and not footage.label)


def load_clips(dataset: Dataset, event_count: int) -> list[tuple[CameraFootage, float]]:
    """Return alternating event and normal footage, each with the duration of its event in seconds."""
    videos, format = dataset.get_split("test"), FORMATS["360p"]
    normal_footage = [load_normal_footage(format, 1, video.path) for video in videos if not video.events][:event_count]
    clips = []
    for video, normal in zip((video for video in videos if video.events), normal_footage, strict=False):
        footage = load_event_footage(format, 1, video.path, event := video.events[0], normal)
        event_s = min(event.end_s - event.start_s, WINDOW_S - footage.onset_s - LATE_MARGIN_S)
        clips += [(footage, event_s), (normal, 0.0)]
    return clips


def play_clips(client: WatchwordClient | WebuiClient, clips: list[tuple[CameraFootage, float]]) -> AlertStatistics:
    stats = AlertStatistics()
    with RtspTestServer() as rtsp:
        for index in range(0, len(clips), client.max_cameras):
            batch = clips[index : index + client.max_cameras]
            camera_ids = [rtsp.add_camera(footage.loop_video) for footage, _ in batch]
            stream_ids = [client.start_stream(rtsp.get_url(camera_id)) for camera_id in camera_ids]
            time.sleep(WARM_UP_S)
            starts = []
            for camera_id, (footage, _) in zip(camera_ids, batch, strict=True):
                rtsp.play_once(camera_id, footage.event_video)
                starts.append(time.time())
            time.sleep(WINDOW_S + DRAIN_S)
            for stream_id, start, (footage, event_s) in zip(stream_ids, starts, batch, strict=True):
                stats.add_clip(footage, event_s, start, client.stop_stream(stream_id))
            stats.watched_s += WINDOW_S
            rtsp.remove_cameras()
    return stats


def print_results(results: dict[str, AlertStatistics], event_count: int) -> None:
    print(f"{'':16}{'frames scored/s':>17}{'events detected':>17}{'median delay, s':>17}{'normal clips alerted':>22}")
    for name, stats in results.items():
        delay = f"{statistics.median(stats.delays_s):.1f}" if stats.delays_s else "-"
        detected, false_alerts = (f"{n} of {event_count}" for n in (len(stats.delays_s), stats.false_alert_count))
        print(f"{name:16}{stats.frame_count / stats.watched_s:17.2f}{detected:>17}{delay:>17}{false_alerts:>22}")
    watchword_rate, webui_rate = (stats.frame_count / stats.watched_s for stats in results.values())
    if webui_rate:
        print(f"\n{watchword_rate / webui_rate:.1f} times the frames scored, counting crop samples and still samples.")


def main(factory: ComponentFactory) -> None:
    parser = create_parser(__doc__)
    parser.add_argument("program", type=Path)
    parser.add_argument("set_dir", type=Path)
    parser.add_argument("--events", type=int, default=8)
    parser.add_argument("--cameras", type=int, default=8)
    arguments = parser.parse_args()
    if not is_network_isolated():
        script = ["sh", "-c", 'ip link set lo up && exec "$@"', "sh", sys.executable, *sys.orig_argv[1:]]
        os.execvp("unshare", ["unshare", "--map-root-user", "--net", *script])

    dataset, settings = read_dataset(arguments.set_dir), ModelSettings()
    assert dataset.lists, f"{arguments.set_dir} has no definitions.json"
    clips = load_clips(dataset, arguments.events)
    print(f"Encoded {sum(len(clip.loop_video) + len(clip.event_video) for clip, _ in clips)} frames.", flush=True)
    with run_service(factory.get_command(), {}) as service:
        service.call_api("PUT", "/definitions", json=dataset.lists.model_dump())
        service.wait_until(lambda: not service.call_api("GET", "/readyz")["degraded"], 300)
        watchword_stats = play_clips(WatchwordClient(service, arguments.cameras), clips)
    labels = sorted({footage.label for footage, _ in clips if footage.label})
    question = find_graph(labels[0], factory.load_encoder(settings)).question if len(labels) == 1 else None
    question = (question or f"Does this show {' or '.join(labels)}?") + " Answer yes or no."
    print(f"live-vlm-webui asks: {question}", flush=True)
    with run_webui(arguments.program.absolute(), factory.load_vlm(settings), question) as webui:
        print_results({"Watchword": watchword_stats, "live-vlm-webui": play_clips(webui, clips)}, len(clips) // 2)


if __name__ == "__main__":
    main(ComponentFactory())
