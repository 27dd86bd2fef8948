"""Measures the CPU time, memory and file handles of the service's processes."""

import time
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil
from redis import Redis

from schemas.storage import get_private_socket_path
from service.loadtest.results import ResourceReading

MB = 2**20
STAGE_BY_ARGUMENT = {"workers.video.pool.process_main": "decode"} | {
    name: name for name in ("watch", "inference", "review", "gateway")
}


@dataclass(frozen=True)
class ResourceUsage:
    at: float
    cpu_s: dict[str, float]
    """By stage, since each process started."""
    memory_mb: dict[str, float]
    """By stage: PSS, or USS where the system does not report PSS."""
    handle_count: int
    redis_mb: float

    @property
    def non_review_mb(self) -> float:
        """The memory that depends on the number of cameras."""
        return sum(mb for stage, mb in self.memory_mb.items() if stage != "review")

    def to_reading(self, start_at: float) -> ResourceReading:
        t, total_mb = self.at - start_at, sum(self.memory_mb.values())
        return ResourceReading(t=t, memory_mb=total_mb, handles=self.handle_count, redis_mb=self.redis_mb)


def measure_usage(data_dir: Path) -> ResourceUsage:
    """Measure all descendants of this process, which are the service. This process itself is the "player" stage."""
    cpu_s: defaultdict[str, float] = defaultdict(float, player=time.process_time())
    memory_mb: defaultdict[str, float] = defaultdict(float)
    handle_count = 0
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            stage, memory = _get_stage(process), process.memory_full_info()
            cpu_s[stage] += sum(process.cpu_times()[:2])
            memory_mb[stage] += getattr(memory, "pss", memory.uss) / MB
            handle_count += process.num_fds()
    with Redis(unix_socket_path=str(get_private_socket_path(data_dir))) as redis:
        redis_mb = redis.info("memory")["used_memory"] / MB
    return ResourceUsage(time.time(), dict(cpu_s), dict(memory_mb), handle_count, redis_mb)


def _get_stage(process: psutil.Process) -> str:
    if process.name().startswith(("redis", "valkey")):
        return "redis"
    return next((STAGE_BY_ARGUMENT[arg] for arg in process.cmdline() if arg in STAGE_BY_ARGUMENT), "supervisor")
