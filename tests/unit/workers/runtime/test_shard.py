from concurrent.futures import Future
from dataclasses import replace
from unittest.mock import Mock, create_autospec

import pytest

from schemas.storage.leases import Lease
from tests.support.fakes import create_vision_models
from tests.support.verification import request_verification_each_second
from tests.unit.workers.runtime.support import (
    ENCODER,
    LEASE,
    create_camera_start,
    create_config,
    create_sample,
    create_upload_start,
    drain_queue,
    filter_by_type,
)
from workers.runtime.watch import commands, writes
from workers.runtime.watch.detector_scheduler import DetectorScheduler
from workers.runtime.watch.metrics import PUBLISH_INTERVAL_S
from workers.runtime.watch.shard import CLIP_TIMEOUT_S, TICK_INTERVAL_S, StreamShard
from workers.runtime.watch.verification_scheduler import VerificationScheduler
from workers.video.pool.decoder_pool import DecoderPool
from workers.video.pool.messages import CameraOnline, ClipReady, FileEnded, SamplesDropped

OTHER_LEASE = Lease("yard", "worker/1")


class ShardDriver:
    """A shard with a mock pool and a mock writer. Each poll advances the clock by one tick."""

    def __init__(self, inbox, heartbeat, clock, review="off"):
        self.clock = clock
        self.ready_messages = []
        self.writes = []
        self.pool = create_autospec(DecoderPool, instance=True)
        self.pool.poll.side_effect = self._poll_messages
        self.writer = Mock(submit_write=self.writes.append, needs_backpressure=False, pending_count=0)
        self.writer.peak_stream_count = 0
        config = create_config(review)
        scheduler = DetectorScheduler(create_vision_models(), Mock(), heartbeat, clock)
        self.executor = Mock(submit=Mock(return_value=Future()))
        verification_scheduler = VerificationScheduler(create_vision_models(), self.executor, heartbeat, clock)
        self.shard = StreamShard(
            self.pool,
            ENCODER,
            scheduler,
            verification_scheduler,
            100,
            config,
            self.writer,
            Mock(),
            inbox,
            heartbeat,
            clock,
        )

    def _poll_messages(self, *_):
        self.clock.now += TICK_INTERVAL_S
        messages, self.ready_messages = self.ready_messages, []
        return messages

    def send_commands(self, *new_commands):
        for command in new_commands:
            self.shard.inbox.put(command)
        self.shard.run_step()

    def send_messages(self, *messages):
        self.ready_messages += messages
        self.shard.run_step()

    def play_colour(self, lease, colour, from_s, to_s):
        self.send_messages(*((lease, create_sample(index / 2, colour)) for index in range(from_s * 2, to_s * 2)))

    def find_writes(self, write_type):
        return filter_by_type(self.writes, write_type)


@pytest.fixture
def driver(inbox, heartbeat, clock):
    return ShardDriver(inbox, heartbeat, clock)


def test_scores_of_a_batch_are_one_write(driver):
    driver.send_commands(create_camera_start(), create_camera_start(OTHER_LEASE))
    driver.send_messages((LEASE, create_sample(0)), (OTHER_LEASE, create_sample(0)))
    [write] = driver.find_writes(writes.AppendScores)
    assert [lease for lease, _ in write.scores] == [LEASE, OTHER_LEASE]


def test_scores_of_an_upload_precede_its_final_writes(driver):
    driver.send_commands(create_upload_start())
    driver.shard.upload_files.fetch_file.assert_called_once_with(LEASE)
    driver.send_messages((LEASE, create_sample(0)), (LEASE, FileEnded(0.5, 0.5)))
    write_types = [type(write) for write in driver.writes]
    assert write_types.index(writes.AppendScores) < write_types.index(writes.DeleteTemporaryData)
    assert drain_queue(driver.shard.busy_changes) == [commands.BusyChanged(LEASE, False)]


def test_exception_fails_only_its_own_session(driver):
    driver.send_commands(create_camera_start(), create_camera_start(OTHER_LEASE))
    driver.send_messages((LEASE, replace(create_sample(0), t=None)), (OTHER_LEASE, create_sample(0)))
    [failure] = [write for write in driver.find_writes(writes.SetStatus) if write.status.error]
    assert (failure.target.lease, "TypeError" in failure.status.error) == (LEASE, True)
    driver.pool.close.assert_called_once_with(LEASE)
    assert [lease for lease, _ in driver.find_writes(writes.AppendScores)[0].scores] == [OTHER_LEASE]


def test_session_that_cannot_be_created_is_reported_and_released(driver, heartbeat):
    driver.send_commands(replace(create_upload_start(), model=None), commands.Pause(LEASE))
    assert [type(write) for write in driver.writes] == [writes.ReleaseLease]
    assert "could not be set up" in heartbeat.get_status().problems[0]


@pytest.mark.parametrize("needs_backpressure", [True, False])
def test_files_are_paused_while_the_writer_needs_backpressure(driver, needs_backpressure):
    driver.writer.needs_backpressure = needs_backpressure
    driver.shard.run_step()
    driver.pool.set_files_paused.assert_called_once_with(needs_backpressure)


def test_clip_is_attached_after_its_session_has_closed(driver):
    driver.send_commands(create_camera_start())
    driver.play_colour(LEASE, "red", 0, 3)
    assert drain_queue(driver.shard.busy_changes) == [commands.BusyChanged(LEASE, True)]
    driver.send_commands(commands.Release(LEASE))
    driver.send_messages((LEASE, ClipReady("incident", b"mp4")))
    assert [write.mp4 for write in driver.find_writes(writes.AttachClip)] == [b"mp4"]


def test_shutdown_releases_leases_and_waits_a_limited_time_for_clips(driver, clock):
    driver.send_commands(create_camera_start(), create_upload_start(OTHER_LEASE))
    driver.play_colour(LEASE, "red", 0, 3)
    start_time = clock.now
    driver.shard.release_sessions()
    assert [write.target.lease for write in driver.find_writes(writes.ReleaseLease)] == [LEASE, OTHER_LEASE]
    assert clock.now - start_time == CLIP_TIMEOUT_S


def test_patrols_respect_the_quota_and_rotate_between_cameras(inbox, heartbeat, clock):
    driver = ShardDriver(inbox, heartbeat, clock, review="auto")
    for lease in (LEASE, OTHER_LEASE):
        driver.send_commands(create_camera_start(lease))
        driver.send_messages((lease, CameraOnline()))
        driver.play_colour(lease, "grey", 0, 10)
    driver.writes.clear()
    driver.send_commands(commands.SetReviewLoad(max_patrols=1, review_has_work=False))
    driver.play_colour(LEASE, "grey", 10, 20)
    [patrol] = [write for write in driver.find_writes(writes.SubmitWindow) if write.is_patrol]
    driver.send_commands(commands.DropWindow(LEASE, patrol.window.id, "timeout"))
    patrols = [write for write in driver.find_writes(writes.SubmitWindow) if write.is_patrol]
    assert [write.target.lease for write in patrols] == [LEASE, OTHER_LEASE]


def test_metrics_use_the_injected_clock(driver, heartbeat, clock):
    driver.send_commands(create_camera_start(), create_upload_start(OTHER_LEASE))
    clock.now += PUBLISH_INTERVAL_S
    driver.send_messages((LEASE, replace(create_sample(0), arrived_at=clock.time())), (LEASE, SamplesDropped(2)))
    status = heartbeat.get_status()
    assert [status.gauges[name] for name in ("cameras", "uploads", "frame_age_seconds")] == [1, 1, TICK_INTERVAL_S]
    assert (status.counters["samples_total"], status.counters["samples_dropped_total"]) == (1, 2)
    assert "cannot keep up" in status.problems[0]


def test_cameras_run_and_uploads_pause_until_the_verification_models_load(driver, monkeypatch):
    verifications = request_verification_each_second(monkeypatch)
    driver.send_commands(create_camera_start())
    driver.play_colour(LEASE, "red", 0, 2)
    driver.pool.set_files_paused.assert_called_with(True)
    assert (len(driver.find_writes(writes.AppendScores)[0].scores), verifications) == (4, [])
    driver.executor.submit.return_value.set_result(driver.executor.submit.call_args.args[0]())
    driver.play_colour(LEASE, "red", 2, 4)
    driver.pool.set_files_paused.assert_called_with(False)
    assert [len(each.detections.objects) for each in verifications] == [1, 1]
