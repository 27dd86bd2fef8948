"""Formats the incidents of `scan`, ranked by score, as a terminal table or an HTML page."""

import base64
from dataclasses import dataclass

from rich import box
from rich.table import Column, Table
from rich.text import Text

from schemas.definitions import Lists
from schemas.incidents import Incident
from service.batch.html_report import Timeline, build_timeline, format_count, format_duration, render_template
from service.terminal import create_console, escape_text
from workers.pipeline.file_scanner import FileScanOutput

MAX_SNAPSHOTS = 300
"""Only this many of the highest-ranked incidents keep their snapshots."""
STATUS_STYLES = {"confirmed": "bold red", "suspected": "yellow", "dismissed": "dim"}


@dataclass
class ReportedIncident:
    video: Timeline
    incident: Incident
    snapshot: bytes | None

    @property
    def time_range(self) -> str:
        end_s = self.incident.end_s
        return f"{format_duration(self.incident.start_s)}–{'' if end_s is None else format_duration(end_s)}"

    @property
    def snapshot_base64(self) -> str:
        return base64.b64encode(self.snapshot or b"").decode()


class ScanReport:
    """Keeps a bounded summary of each scan, so that a directory of any size fits in memory."""

    def __init__(self) -> None:
        self.videos: list[Timeline] = []
        self.incidents: list[ReportedIncident] = []
        """Sorted by descending score, with dismissed incidents last."""

    def add_scan(self, scan: FileScanOutput) -> None:
        video = build_timeline(len(self.videos), scan.result)
        self.videos.append(video)
        if incidents := scan.result.incidents:
            for incident in incidents:
                self.incidents.append(ReportedIncident(video, incident, scan.snapshots.get(incident.id)))
            self.incidents.sort(key=lambda item: (item.incident.status == "dismissed", -item.incident.score))
            for item in self.incidents[MAX_SNAPSHOTS:]:
                item.snapshot = None

    @property
    def failed_videos(self) -> list[Timeline]:
        return [video for video in self.videos if video.error]

    @property
    def undismissed(self) -> list[ReportedIncident]:
        return [item for item in self.incidents if item.incident.status != "dismissed"]

    def format_summary(self) -> str:
        incident_count = format_count(len(self.undismissed), "incident")
        duration = format_duration(sum(video.analysed_s for video in self.videos))
        parts = [f"{incident_count} in {duration} of video, from {format_count(len(self.videos), 'file')}."]
        if dismissed_count := len(self.incidents) - len(self.undismissed):
            parts.append(f"Review dismissed {dismissed_count} more.")
        if failed_count := len(self.failed_videos):
            parts.append(f"{format_count(failed_count, 'file')} could not be read completely, and may contain more.")
        return " ".join(parts)

    def print_table(self) -> None:
        columns = [Column(name, overflow="fold") for name in ("Score", "Label", "Video", "Time", "Status", "Why")]
        columns[0].no_wrap = columns[3].no_wrap = columns[4].no_wrap = True
        table = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
        for item in self.undismissed:
            incident = item.incident
            status = Text(incident.status, STATUS_STYLES[incident.status])
            cells = map(escape_text, (f"{incident.score:.2f}", incident.label, item.video.name, item.time_range))
            table.add_row(*cells, status, escape_text(incident.explanation))
        console = create_console()
        if table.rows:
            console.print(table, "")
        for video in self.failed_videos:
            console.print(escape_text(f"{video.name}: {video.error}"), style="red")
        console.print(self.format_summary())

    def render_page(self, lists: Lists) -> bytes:
        videos = sorted(self.videos, key=lambda video: (not video.error, -video.peak))
        return render_template("scan.html", report=self, videos=videos, lists=lists, max_snapshots=MAX_SNAPSHOTS)
