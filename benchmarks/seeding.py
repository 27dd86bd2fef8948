"""Fills a store with synthetic cameras and incidents, through the methods that workers call."""

import random

from schemas.incidents import Incident
from schemas.storage import Store
from schemas.streams import StreamConfig, generate_id

LABELS = ["fall", "fighting", "fire or smoke", "road accident", "vandalism"]
ACTORS = ["A man", "A woman", "Two people", "A child", "A worker", "A cyclist", "A dog", "A forklift", "A delivery van"]
ACTIONS = ["lying", "running", "climbing", "standing", "arguing", "carrying a box", "kneeling", "waving", "turning"]
LOCATIONS = ["on the floor", "by the fence", "near a ladder", "at the gate", "under the stairs", "beside a parked car"]


def seed_store(store: Store, stream_count: int, incident_count: int) -> list[str]:
    """Return the stream ids. One incident in 10,000 mentions an umbrella, as a rare search term."""
    store.redis.config_set("appendfsync", "everysec")  # Makes seeding faster.
    rng = random.Random(0)
    url = "rtsp://127.0.0.1:9/…"
    configs = [StreamConfig(kind="camera", name=f"Camera {index}", url=url) for index in range(stream_count)]
    stream_ids = [store.streams.add(config, f"rtsp://127.0.0.1:9/{config.id}").id for config in configs]
    for index in range(incident_count):
        label, caption = rng.choice(LABELS), " ".join(map(rng.choice, (ACTORS, ACTIONS, LOCATIONS)))
        incident = Incident(
            id=generate_id(),
            stream_id=rng.choice(stream_ids),
            label=label,
            start_s=index,
            alert_s=index + 1,
            peak_s=index + 2,
            end_s=index + 5,
            score=round(rng.uniform(0.3, 1), 3),
            status=rng.choice(["suspected", "confirmed", "confirmed", "dismissed"]),
            explanation=f"Matches “{label}”. {caption}{'' if index % 10_000 else ', with an umbrella'}.",
            paths=[f"{caption.lower()} → danger → {label}"],
            definitions_version=1,
        )
        store.incidents.save_update("closed", incident)
    return stream_ids
