"""Archives a data directory and a profile written by this version, for compatibility tests of later versions.

Run it when FORMAT_VERSION changes, and keep the older archives:

    python -m tests.e2e.stored_data
"""

import hashlib
import json
import tarfile
import tempfile
from pathlib import Path

from schemas.storage import FORMAT_VERSION
from tests.support.rtsp import RtspServer
from tests.support.service import GREY, RED, Service
from tests.support.videos import write_video
from tests.support.waiting import wait_until

ARCHIVE_DIRECTORY = Path(__file__).parent / "stored"
ALARM_LABEL = "an alarm colour"
PASSWORD = "made-up password"


def run_refinement(service, directory):
    """Refine a graph that has one correct and one incorrect cue, using feedback on an upload. Return the refinement."""
    service.set_definitions([ALARM_LABEL])
    cues = [RED, "a yellow screen"]
    graph = {
        "label": ALARM_LABEL,
        "layers": [cues, [ALARM_LABEL]],
        "edges": [{"source": cue, "target": ALARM_LABEL} for cue in cues],
    }
    service.api.put(f"/graphs/{ALARM_LABEL}", json=graph).raise_for_status()
    scenes = [("grey", 12), ("red", 3), ("grey", 12), ("yellow", 3)] * 3
    stream = service.upload_video(write_video(directory / "colours.mp4", scenes, fps=2, size=(64, 48)))
    service.wait_for_state(stream, "done")
    for incident in service.get_incidents(stream):
        feedback = {"correct": incident["start_s"] % 30 < 20}
        service.api.post(f"/incidents/{incident['id']}/feedback", json=feedback).raise_for_status()
    path = f"/refinements/{service.api.post('/refinements').raise_for_status().json()['id']}"
    wait_until(lambda: service.get(path)["state"] not in ("queued", "running"), 240)
    return service.get(path)


def add_camera(service, directory):
    with RtspServer("viewer", PASSWORD) as rtsp, service.subscribe_alerts() as alerts:
        url = rtsp.publish("door", write_video(directory / "door.mp4", [("grey", 8), ("red", 3)], size=(64, 48))).url
        stream = service.add_camera(url, name="Porte d’entrée", username="viewer", password=PASSWORD)
        service.set_definitions([RED], [GREY], stream)
        schedule = {"timezone": "Europe/Paris", "periods": [{"start": "00:00", "end": "00:00"}]}
        rules = {"sensitivity": 0.6, "masks": [[[0, 0], [0.1, 0], [0, 0.1]]], "schedule": schedule}
        service.api.patch(f"/streams/{stream}", json={"rules": rules}).raise_for_status()
        incident = alerts.wait_for_event("incident.closed", stream)["incident"]["id"]
        service.api.patch(f"/incidents/{incident}", json={"keep": True, "acknowledged": True}).raise_for_status()
        service.api.patch(f"/streams/{stream}", json={"paused": True}).raise_for_status()
        alerts.wait_for_event("incident.updated", id=incident, has_clip=True)
        wait_until(lambda: not service.store.leases.get_all())


def fetch_replies(service, paths):
    """Return the API's response for each path: parsed JSON, or the SHA-256 digest of a file."""
    responses = {path: service.api.get(path).raise_for_status() for path in paths}
    return {
        path: reply.json() if "json" in reply.headers["content-type"] else hashlib.sha256(reply.content).hexdigest()
        for path, reply in responses.items()
    }


def list_api_paths(service):
    paths = ["/streams", "/definitions", "/definitions/history", "/incidents", "/refinements", "/channels"]
    for stream in service.get("/streams")["streams"]:
        paths += [f"/streams/{stream['id']}/{resource}" for resource in ("scores", "definitions", "snapshot")]
    for incident in service.get_incidents():
        paths += [f"/incidents/{incident['id']}/{resource}" for resource in ("snapshot", "clip")]
    return [*paths, f"/graphs/{ALARM_LABEL}", f"/graphs/{ALARM_LABEL}/history"]


def main():
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        with Service(directory) as service:
            channel = {"kind": "webhook", "url": "http://127.0.0.1:9/hook", "name": "Unused", "enabled": False}
            service.api.post("/channels", json=channel).raise_for_status()
            assert run_refinement(service, directory)["state"] == "accepted"
            add_camera(service, directory)
            (directory / "replies.json").write_text(
                json.dumps(fetch_replies(service, list_api_paths(service)), indent=1)
            )
            (directory / "profile").write_bytes(service.api.get("/profile").content)
        (service.data_dir / "redis" / "redis.log").unlink()
        ARCHIVE_DIRECTORY.mkdir(exist_ok=True)
        with tarfile.open(ARCHIVE_DIRECTORY / f"format-{FORMAT_VERSION}.tar.xz", "w:xz") as archive:
            for member in ("data", "profile", "replies.json"):
                archive.add(
                    directory / member,
                    member,
                    filter=lambda entry: entry.replace(uid=0, gid=0, uname="", gname="", deep=False),
                )


if __name__ == "__main__":
    main()
