"""Decides how many watch workers `serve` runs, and whether they share an inference process."""

import os
from pathlib import Path

from schemas.settings import ModelSettings, WorkerSettings
from service.supervisor.process_supervisor import ChildProcess

CORES_PER_WATCH_WORKER = 4
"""A worker's detection loop takes one core, and the decoders of its cameras take the others."""


def choose_watch_worker_count(workers: WorkerSettings, models: ModelSettings) -> int:
    """On a CPU the encoder is the bottleneck, so one worker is enough. With a GPU, the workers' Python loops are."""
    if workers.watch_workers:
        return workers.watch_workers
    uses_cuda = models.device == "cuda" or (models.device == "auto" and Path("/dev/nvidiactl").exists())
    return max(1, (os.process_cpu_count() or 1) // CORES_PER_WATCH_WORKER) if uses_cuda else 1


def create_watch_processes(
    watchword_command: list[str], count: int, socket_path: Path
) -> tuple[list[ChildProcess], list[ChildProcess]]:
    """Return the inference processes and the watch workers. A single worker runs the encoder itself."""
    environment = {**os.environ, "WATCHWORD_INFERENCE_SOCKET": str(socket_path)} if count > 1 else None
    command = [*watchword_command, "worker"]
    inference = [ChildProcess("inference process", [*command, "inference"], environment)] if count > 1 else []
    workers = [
        ChildProcess("watch worker", [*command, "watch"], environment, buffers_writes=True) for _ in range(count)
    ]
    return inference, workers
