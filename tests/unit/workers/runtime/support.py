"""A fake clock, and builders of the watch runtime's inputs."""

from functools import cache

from schemas.definitions import Definitions
from schemas.settings import DetectionSettings
from schemas.storage.leases import Lease
from schemas.streams import Stream
from tests.support.fakes import ColourEncoder, ScriptedVlm
from tests.support.videos import draw_frame
from workers.images import encode_jpeg
from workers.pipeline.model_builder import build_detection_model
from workers.runtime.watch import commands
from workers.runtime.watch.session import SessionConfig
from workers.suvad.reviewer import Reviewer
from workers.types import Motion, Sample

ENCODER = ColourEncoder()
LEASE = Lease("door", "worker/1")


class FakeClock:
    def __init__(self):
        self.now = 1000.0

    def monotonic(self):
        return self.now

    def time(self):
        return self.now + 1e9


@cache
def build_model(label="a red screen"):
    return build_detection_model(ENCODER, Definitions(abnormal=[label], normal=["a grey screen"], version=1))


def create_config(review="off"):
    return SessionConfig(ENCODER.input_px, DetectionSettings(review=review))


def create_camera_start(lease=LEASE, **fields):
    stream = Stream(id=lease.stream_id, kind="camera", name=lease.stream_id)
    return commands.StartCamera(lease, stream, build_model(), "rtsp://viewer:secret@camera.invalid/", **fields)


def create_upload_start(lease=LEASE, **fields):
    stream = Stream(id=lease.stream_id, kind="upload", name=lease.stream_id)
    return commands.StartUpload(lease, stream, build_model(), **fields)


def create_sample(t, colour="grey"):
    image = draw_frame(colour, 0, (32, 32), moving=False)
    jpeg = encode_jpeg(image)
    return Sample(t, t, [image], jpeg, jpeg, Motion(moving_fraction=0.1))


def review_window(window):
    return Reviewer(ScriptedVlm(), lambda: ENCODER).review_window(window)


def filter_by_type(items, item_type):
    return [item for item in items if isinstance(item, item_type)]


def drain_queue(queue):
    return [queue.get() for _ in range(queue.qsize())]
