"""Builds the watch worker's threads, and stops them in order."""

import logging
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from queue import SimpleQueue

import numpy as np

from schemas import background
from schemas.limits import MAX_STREAMS
from schemas.sampling import SAMPLES_PER_S
from schemas.settings import DetectionSettings
from schemas.storage import Store
from schemas.storage.leases import Lease
from schemas.task_runner import run_next_task
from workers.inference.protocols import Encoder, VisionModels
from workers.runtime.heartbeat import Heartbeat
from workers.runtime.watch.commands import ShardCommand
from workers.runtime.watch.config_cache import ConfigCache
from workers.runtime.watch.coordinator import Coordinator
from workers.runtime.watch.detector_scheduler import DetectorScheduler
from workers.runtime.watch.replay import Replayer
from workers.runtime.watch.session import SessionConfig
from workers.runtime.watch.shard import MAX_BATCH_S, StreamShard
from workers.runtime.watch.spooler import Spooler
from workers.runtime.watch.storage_writer import StorageWriter
from workers.runtime.watch.task_handlers import WatchTaskHandler
from workers.runtime.watch.upload_files import UploadFiles
from workers.runtime.watch.verification_scheduler import VerificationScheduler
from workers.runtime.watch.write_executor import WriteExecutor
from workers.video.pool.decoder_pool import DecoderPool

log = logging.getLogger(__name__)

COORDINATOR_INTERVAL_S = 0.1
CHECKPOINT_INTERVAL_S = 1.0
REPLAY_INTERVAL_S = 2.0
MODEL_THREAD_COUNT = 4
"""Large definitions take a minute to embed, and must not delay the models of other streams."""
TASK_THREAD_COUNT = 4
"""A connection test can block for seconds, and must not delay the next task."""
STALL_TIMEOUT_S = 8.0
"""If the shard blocks for this long, heartbeats stop, and other workers take over its streams."""
WATCHDOG_TIMEOUT_S = 90.0
"""If the shard blocks for this long, the process exits."""
SHUTDOWN_TIMEOUT_S = 4.0


def measure_images_per_s(encoder: Encoder) -> float:
    """Warm up the encoder. Return its best rate over several growing batches, so that a load spike does not count."""
    image = np.random.default_rng(0).integers(0, 256, (encoder.input_px, encoder.input_px, 3), np.uint8)
    encoder.embed_images([image])
    best_rate = 0.0
    for batch_size in (2, 2, 16, 64, 64):
        if batch_size > max(best_rate * MAX_BATCH_S, 2):
            break
        start_time = time.perf_counter()
        encoder.embed_images([image] * batch_size)
        best_rate = max(best_rate, batch_size / (time.perf_counter() - start_time))
    return best_rate


def run_watch_worker(
    store: Store,
    pool: DecoderPool[Lease],
    load_models: Callable[[], VisionModels],
    detection: DetectionSettings,
    capacity: int | None = None,
) -> bool:
    """Run until a stop signal. Return False if an incident could be neither stored nor spooled."""
    with Heartbeat(store.workers, "watch") as heartbeat, pool:
        models = load_models()
        encoder = models.encoder
        images_per_s = measure_images_per_s(encoder)
        inbox: SimpleQueue[ShardCommand] = SimpleQueue()
        upload_files = UploadFiles(store.media, inbox)
        writer = StorageWriter(WriteExecutor(store, encoder.name, upload_files), inbox, heartbeat, time)
        session_config = SessionConfig(encoder.input_px, detection)
        loader = ThreadPoolExecutor(1, "model-loader")
        schedulers = (
            DetectorScheduler(models, loader, heartbeat, time),
            VerificationScheduler(models, loader, heartbeat, time),
        )
        shard = StreamShard(
            pool, encoder, *schedulers, images_per_s, session_config, writer, upload_files, inbox, heartbeat, time
        )
        config = ConfigCache(store, encoder, ThreadPoolExecutor(MODEL_THREAD_COUNT, "models"), heartbeat, time)
        coordinator = Coordinator(store, config, detection.review != "off", inbox, shard.busy_changes, heartbeat, time)
        replayer = Replayer(store, writer, heartbeat)
        spooler = Spooler(store.settings.data_dir, writer.list_unsent_writes, heartbeat)
        writer.start()
        background.retry_until_available(replayer.replay_spool_files)  # First, so that a replayed file is reused.
        spooler.save_checkpoint()
        background.retry_until_available(config.refresh_entries)
        config.wait_for_global_model()
        stop = background.install_stop_handlers()
        heartbeat.model = encoder.name
        heartbeat.capacity = capacity or int(np.clip(images_per_s / SAMPLES_PER_S, 1, MAX_STREAMS))
        heartbeat.ready = True
        heartbeat.send_status()
        log.info("Ready to watch with %s, at %.0f images per second.", encoder.name, images_per_s)
        background.start_loop("spool", spooler.save_checkpoint, stop, CHECKPOINT_INTERVAL_S)
        background.start_loop("replay", replayer.run_step, stop, REPLAY_INTERVAL_S)
        coordinator_thread = background.start_loop("coordinator", coordinator.run_step, stop, COORDINATOR_INTERVAL_S)
        process_task = partial(run_next_task, store.tasks, "watch", WatchTaskHandler(store, encoder))
        for _ in range(TASK_THREAD_COUNT):
            background.start_loop("tasks", process_task, stop)
        try:
            with background.Watchdog(WATCHDOG_TIMEOUT_S) as watchdog:
                while not stop.is_set():
                    watchdog.reset_timer()
                    heartbeat.liveness_deadline = time.monotonic() + STALL_TIMEOUT_S
                    shard.run_step()
            heartbeat.ready = False
            spooler.save_checkpoint()  # The next calls block if the inference process has already exited.
            coordinator_thread.join(1.0)
            shard.run_step()
            shard.release_sessions()
            writer.drain_queues(time.monotonic() + SHUTDOWN_TIMEOUT_S)
        finally:
            is_saved = spooler.save_and_close()
        return is_saved
