"""Times `watchword scan` as a user runs it: in a separate process."""

import json
import os
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil


@dataclass(frozen=True)
class ScanMeasurement:
    wall_s: float
    peak_mb: float
    """PSS of the command and its decoders."""
    embedded_count: int
    results: list[dict]

    @property
    def video_s(self) -> float:
        return sum(result["analysed_s"] for result in self.results)


def measure_scan(cache_dir: Path, *arguments: object) -> ScanMeasurement:
    command = [sys.executable, "-P", "-m", "service.cli", "scan", "--json", *map(str, arguments)]
    initial_count, peak_bytes, start = _count_cached_images(cache_dir), 0, time.perf_counter()
    with tempfile.TemporaryFile() as output:
        process = subprocess.Popen(command, stdout=output, env=os.environ | {"WATCHWORD_CACHE_DIR": str(cache_dir)})
        while process.returncode is None:
            with suppress(psutil.Error, subprocess.TimeoutExpired):
                tree = [root := psutil.Process(process.pid), *root.children(recursive=True)]
                peak_bytes = max(peak_bytes, sum(p.memory_full_info().pss for p in tree))
                process.wait(1)
        wall_s = time.perf_counter() - start
        if process.returncode:
            raise SystemExit(f"scan exited with status {process.returncode}")
        output.seek(0)
        results = [json.loads(line) for line in output]
    return ScanMeasurement(wall_s, peak_bytes / 1e6, _count_cached_images(cache_dir) - initial_count, results)


def run_ffmpeg(*arguments: object) -> None:
    subprocess.run(["ffmpeg", "-v", "error", "-nostdin", "-y", *map(str, arguments)], check=True)


def _count_cached_images(cache_dir: Path) -> int:
    total = 0
    for path in cache_dir.glob("images-*.sqlite"):
        with closing(sqlite3.connect(path)) as database:
            total += database.execute("SELECT count(*) FROM vectors").fetchone()[0]
    return total
