from concurrent.futures import Future
from unittest.mock import Mock

import pytest

from schemas.errors import InputError
from schemas.streams import Stream
from tests.support.fakes import ColourVideoEncoder, create_vision_models
from tests.unit.workers.runtime.support import create_sample
from workers.pipeline.object_search import RETRY_INTERVAL_S
from workers.runtime.watch import verification_scheduler
from workers.types import VerificationRequest

REQUEST = VerificationRequest((create_sample(0, "red").jpeg,), None, ("red",), frozenset())
CAMERA, OTHER_CAMERA = (Stream(id=name, kind="camera", name=name) for name in ("door", "yard"))
UPLOAD = Stream(id="file", kind="upload", name="file")
COST_S = 0.5


@pytest.fixture
def loads():
    return []


@pytest.fixture
def scheduler(clock, heartbeat, loads):
    class SlowEncoder(ColourVideoEncoder):
        def embed_clips(self, clips):
            clock.now += COST_S
            return self.embed_texts(["red"])

    def submit_load(_):
        loads.append(Future())
        return loads[-1]

    models = create_vision_models(video_encoder=SlowEncoder())
    scheduler = verification_scheduler.VerificationScheduler(models, Mock(submit=submit_load), heartbeat, clock)
    scheduler.request_load()
    return scheduler


def test_failed_load_is_reported_unblocks_uploads_and_is_retried(scheduler, loads, clock, heartbeat):
    assert scheduler.blocks_uploads
    loads[0].set_exception(InputError("no network"))
    assert not scheduler.blocks_uploads
    scheduler.request_load()
    assert (len(loads), scheduler.verify_candidate(REQUEST, UPLOAD)) == (1, None)
    assert "no network" in heartbeat.get_status().problems[0]
    clock.now += RETRY_INTERVAL_S
    scheduler.request_load()
    assert not scheduler.blocks_uploads
    loads[1].set_result(None)
    assert not scheduler.blocks_uploads
    assert scheduler.verify_candidate(REQUEST, UPLOAD).similarities == {"red": pytest.approx(1)}
    assert heartbeat.get_status().problems == []


def test_busy_camera_keeps_to_the_share_and_starves_no_other_stream(scheduler, loads, clock, heartbeat):
    loads[0].set_result(None)
    assert not scheduler.blocks_uploads
    start_time = clock.now
    while clock.now < start_time + 40:
        clock.now += 0.1
        scheduler.verify_candidate(REQUEST, CAMERA)
    counters = heartbeat.get_status().counters
    expected_s = 40 * verification_scheduler.VERIFICATION_SHARE
    assert expected_s <= counters["verification_seconds_total"] <= expected_s + verification_scheduler.MAX_BURST_S
    assert counters["verifications_skipped_total"] > counters["verifications_total"]
    assert scheduler.verify_candidate(REQUEST, OTHER_CAMERA) is not None
    assert all(scheduler.verify_candidate(REQUEST, UPLOAD) for _ in range(20))
