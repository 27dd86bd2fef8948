from collections import Counter
from concurrent.futures import Future
from dataclasses import replace
from unittest.mock import Mock

import pytest

from schemas.errors import InputError
from schemas.storage.leases import Lease
from tests.support.fakes import ColourDetector, create_vision_models
from tests.unit.workers.runtime.support import LEASE, create_sample
from workers.pipeline.object_search import RETRY_INTERVAL_S
from workers.runtime.watch.detector_scheduler import DETECTOR_SHARE, DetectorScheduler
from workers.types import DetectorFrame, InferencePlan
from workers.video.pool.message_queue import StreamQueue
from workers.video.pool.messages import FileEnded
from workers.video.sampling.regions import FULL_FRAME

PLAN = InferencePlan(object_classes=frozenset({"person"}))
STILL = replace(create_sample(0, "red"), plan=PLAN)
MOVING = replace(STILL, detector_frame=DetectorFrame(STILL.jpeg, FULL_FRAME, (), True))
COST_S = 0.4


@pytest.fixture
def loads():
    return []


@pytest.fixture
def heartbeat():
    return Mock()


@pytest.fixture
def scheduler(clock, heartbeat, loads):
    class SlowDetector(ColourDetector):
        def detect_objects(self, images):
            clock.now += COST_S
            return [[] for _ in images]

    def submit_load(*_):
        loads.append(Future())
        return loads[-1]

    scheduler = DetectorScheduler(
        create_vision_models(None, SlowDetector()), Mock(submit=submit_load), heartbeat, clock
    )
    scheduler.request_load(InferencePlan())
    assert loads == []
    scheduler.request_load(PLAN)
    return scheduler


def test_frame_that_arrives_while_loading_is_searched_afterwards(scheduler, loads):
    assert scheduler.blocks_uploads
    assert scheduler.process_sample(LEASE, MOVING, is_live=True).detections is None
    loads[0].set_result(None)
    assert not scheduler.blocks_uploads
    assert scheduler.process_sample(LEASE, STILL, is_live=True).detections is not None


def test_failed_load_is_reported_and_retried_while_samples_continue(scheduler, loads, heartbeat, clock):
    loads[0].set_exception(InputError("it could not be downloaded"))
    assert not scheduler.blocks_uploads
    sample = scheduler.process_sample(LEASE, MOVING, is_live=False)
    assert (sample.detections, sample.plan, len(sample.images)) == (None, InferencePlan(), 1)
    assert "could not be downloaded" in heartbeat.report_problem.call_args.args[1]
    clock.now += RETRY_INTERVAL_S
    scheduler.process_sample(LEASE, STILL, is_live=False)
    assert not scheduler.blocks_uploads
    loads[1].set_result(None)
    assert not scheduler.blocks_uploads
    assert scheduler.process_sample(LEASE, STILL, is_live=False).plan == PLAN
    assert "could not be downloaded" in scheduler.add_error(LEASE, FileEnded(1, 1)).error


@pytest.mark.parametrize("camera_count", [3, 8])
def test_overloaded_detector_is_shared_evenly_within_its_share_of_the_time(scheduler, loads, clock, camera_count):
    loads[0].set_result(None)
    assert not scheduler.blocks_uploads
    start_time, duration_s, counts = clock.now, 30, Counter()
    for index in range(2 * duration_s * camera_count):
        clock.now = max(clock.now, start_time + index / 2 / camera_count)
        lease = Lease(str(index % camera_count), "worker/1")
        counts[lease] += scheduler.process_sample(lease, MOVING, is_live=True).detections is not None
    assert max(counts.values()) - min(counts.values()) <= 1
    assert counts.total() * COST_S / duration_s == pytest.approx(DETECTOR_SHARE, abs=0.15)
    assert clock.now - start_time < duration_s + 2


def test_dropped_sample_passes_its_detector_frame_to_the_next():
    queue = StreamQueue(is_live=True)
    queue.put(MOVING)
    queue.put(replace(STILL, t=5))
    assert [(sample.t, sample.detector_frame) for sample in queue.messages] == [(5, MOVING.detector_frame)]
