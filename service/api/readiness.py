"""The readiness check: whether the service can raise alerts, and what is degraded."""

from pydantic import Field
from redis import RedisError

from schemas.base import Model
from schemas.settings import GatewaySettings
from schemas.storage import Store
from schemas.storage.worker_registry import WorkerStatus
from schemas.streams import Stream
from service.api.outages import FULL_DISK_CAUSE, describe_redis_error, is_disk_full
from service.notifications.health import list_channel_problems


class Readiness(Model):
    ready: bool = Field(description="True if alerts can be raised: Redis is writable and a watch worker is ready.")
    degraded: list[str] = Field(description="One message for each current problem. No message names a camera.")


def check_readiness(store: Store, settings: GatewaySettings) -> Readiness:
    try:
        workers, streams = store.workers.list_alive(), store.streams.list_all()
        channel_problems = list_channel_problems(store)
        is_writable = store.redis.info("persistence").get("aof_last_write_status", "ok") == "ok"
    except RedisError as error:
        return Readiness(ready=False, degraded=[f"{describe_redis_error(store, error)}, so no alert can be raised."])
    degraded = [] if is_writable else ["Redis cannot write to its disk, so no alert can be raised."]
    # The private Redis exits at its first write to a full disk, and answers reads between its restart and the next.
    if not store.settings.redis_url and is_disk_full(store.settings.data_dir):
        is_writable, degraded = False, [f"{FULL_DISK_CAUSE}, so no alert can be raised."]
    degraded += _list_worker_problems(workers, settings) + _list_camera_problems(streams) + channel_problems
    if failure := store.media.failure:
        degraded.append(f"Uploads, snapshots and clips have stopped, because {failure}; alerts go on.")
    if is_writable and store.media.get_available_bytes() <= 0:
        degraded.append("The disk is nearly full. Uploads, snapshots and clips have stopped; alerts go on.")
    return Readiness(ready=is_writable and any(w.ready and w.role == "watch" for w in workers), degraded=degraded)


def _list_worker_problems(workers: list[WorkerStatus], settings: GatewaySettings) -> list[str]:
    effects = {"watch": "no stream is being watched"}
    if settings.review != "off":
        effects["review"] = "incidents stay suspected, with no review"
    problems = []
    for role, effect in effects.items():
        role_workers = [worker for worker in workers if worker.role == role]
        if not any(worker.ready for worker in role_workers):
            problems.append(f"No {role} worker is {'ready' if role_workers else 'running'}, so {effect}.")
    return [*problems, *dict.fromkeys(problem for worker in workers for problem in worker.problems)]


def _list_camera_problems(streams: list[Stream]) -> list[str]:
    cameras = [stream for stream in streams if stream.kind == "camera" and not stream.paused]
    counts = {
        "offline": sum(camera.state in ("offline", "failed") for camera in cameras),
        "waiting for a worker": sum(camera.state == "queued" for camera in cameras),
        "covered, frozen or turned": sum(camera.state == "running" and camera.health != "ok" for camera in cameras),
        "sampled less often, for lack of capacity": sum(c.state == "running" and c.overloaded for c in cameras),
    }
    return [f"{n} {'camera is' if n == 1 else 'cameras are'} {problem}." for problem, n in counts.items() if n]
