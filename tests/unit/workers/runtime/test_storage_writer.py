import threading
from itertools import permutations
from typing import get_args
from unittest.mock import Mock

import pytest
from redis import RedisError

from schemas.incidents import Score
from schemas.reviews import Window
from schemas.storage import DiskFullError, LeaseLostError
from schemas.storage.leases import Lease
from tests.support.redis import RedisServer
from tests.support.waiting import wait_until
from tests.unit.workers.runtime.support import LEASE, create_upload_start, drain_queue, filter_by_type
from workers.runtime.watch import commands, writes
from workers.runtime.watch.storage_writer import DISK_FULL_TIMEOUT_S, PROBLEM_TTL_S, StorageWriter
from workers.runtime.watch.write_executor import WriteExecutor
from workers.runtime.watch.write_queue import MAX_SCORES_PER_WRITE

QUEUE_NAMES = get_args(writes.QueueName)
CAMERA = writes.WriteTarget(LEASE, "door", is_live=True)
UPLOAD = writes.WriteTarget(LEASE, "door", is_live=False)
ALERT = writes.SaveIncident(CAMERA, "update")
LIVE_SCORES = writes.AppendScores(())
WINDOW = Window.model_construct(id="window")


class RecordingExecutor:
    def __init__(self):
        self.executed = []
        self.before_write = lambda write: None

    def execute_write(self, write):
        self.before_write(write)
        self.executed.append(write)

    def record_failure(self, write, reason):
        pass


@pytest.fixture
def executor():
    return RecordingExecutor()


@pytest.fixture
def writer(executor, inbox, heartbeat, clock):
    return StorageWriter(executor, inbox, heartbeat, clock)


def submit_writes(writer, *new_writes):
    for write in new_writes:
        writer.submit_write(write)


def process_queues(writer, names=QUEUE_NAMES):
    """Empty the queues in `names`, always serving the first that has a write."""
    while any(writer.process_next(name, timeout_s=0) for name in names):
        pass


def create_score_file(target, *times):
    return writes.WriteScores(target, tuple(Score(t=t, score=0, classes={}) for t in times))


def create_live_scores(*times):
    return writes.AppendScores(tuple((LEASE, Score(t=t, score=0, classes={})) for t in times))


def test_alert_waits_for_no_other_queue(writer, executor):
    submit_writes(
        writer,
        LIVE_SCORES,
        create_score_file(CAMERA, 0),
        writes.SaveIncident(UPLOAD, "update"),
        writes.AttachClip(CAMERA, "incident", b"mp4"),
        writes.ReleaseLease(CAMERA),
        ALERT,
    )
    process_queues(writer, ["alerts"])
    assert executor.executed == [ALERT]


@pytest.mark.parametrize(
    ("earlier_writes", "last_write"),
    [
        ([LIVE_SCORES, ALERT], writes.ReleaseLease(CAMERA)),
        ([LIVE_SCORES, create_score_file(UPLOAD, 0)], writes.ReleaseLease(UPLOAD)),
        ([ALERT], writes.AttachClip(CAMERA, "incident", b"mp4")),
        ([ALERT, create_score_file(CAMERA, 0)], writes.AttachObservations(CAMERA, "incident")),
        (
            [
                LIVE_SCORES,
                writes.SaveIncident(UPLOAD, "update"),
                writes.AttachObservations(UPLOAD, "incident"),
                writes.CutClip(UPLOAD, "incident", "path", 0, 1),
                writes.DeleteTemporaryData(UPLOAD),
            ],
            writes.FinishUpload(UPLOAD, "stream", "status"),
        ),
    ],
)
def test_write_follows_its_dependencies_under_any_thread_priority(writer, executor, earlier_writes, last_write):
    for names in permutations(QUEUE_NAMES):
        executor.executed.clear()
        submit_writes(writer, *earlier_writes, last_write)
        process_queues(writer, names)
        assert executor.executed.index(last_write) == len(earlier_writes)


def test_newer_write_replaces_queued_write_of_same_file(writer, executor):
    newer_writes = [writes.WriteLatestImage(CAMERA, b"new"), create_score_file(CAMERA, 0, 1)]
    next_file = create_score_file(CAMERA, 300)
    submit_writes(writer, writes.WriteLatestImage(CAMERA, b"old"), create_score_file(CAMERA, 0), next_file)
    submit_writes(writer, *newer_writes)
    process_queues(writer)
    assert executor.executed == [*newer_writes, next_file]


def test_file_of_a_new_analysis_is_written_after_the_old_history_is_deleted(writer, executor):
    new_target = writes.WriteTarget(Lease(LEASE.stream_id, "worker/2"), "door", is_live=False)
    expected = [create_score_file(UPLOAD, 0), writes.DeleteHistory(new_target), create_score_file(new_target, 0)]
    submit_writes(writer, *expected)
    process_queues(writer)
    assert executor.executed == expected


def test_full_queue_drops_its_oldest_scores_and_reports_it(writer, executor, heartbeat, clock):
    batches = [create_live_scores(*[t] * MAX_SCORES_PER_WRITE) for t in range(writer.capacity + 3)]
    submit_writes(writer, *batches)
    status = heartbeat.get_status()
    assert (writer.pending_count, status.counters) == (writer.capacity, {"writes_dropped_total": 3})
    assert "scores data was dropped" in status.problems[0]
    clock.now += PROBLEM_TTL_S
    assert heartbeat.get_status().problems == []
    process_queues(writer)
    assert executor.executed == batches[3:]


def test_failed_score_file_is_written_when_the_disk_has_space_again(writer, executor):
    score_file, image = create_score_file(CAMERA, 0), writes.WriteLatestImage(CAMERA, b"jpeg")
    executor.before_write = Mock(side_effect=[DiskFullError(), None, None])
    writer.submit_write(score_file)
    process_queues(writer)
    assert writer.list_unsent_writes() == [score_file]
    writer.submit_write(image)
    process_queues(writer)
    assert (executor.executed, writer.list_unsent_writes()) == ([image, score_file], [])


def test_full_queue_keeps_incidents_and_returns_windows(writer, executor, heartbeat, inbox):
    alerts = [ALERT] * (writer.capacity + 1)
    submit_writes(writer, *alerts, writes.SubmitWindow(CAMERA, WINDOW))
    process_queues(writer)
    assert executor.executed == alerts
    assert "over capacity" in heartbeat.get_status().problems[0]
    assert drain_queue(inbox) == [commands.DropWindow(LEASE, "window", "the write queue was full")]


def test_upload_writes_cause_backpressure_and_are_never_dropped(writer, executor):
    score_files = [create_score_file(UPLOAD, index) for index in range(writer.capacity + 1)]
    submit_writes(writer, *score_files)
    assert writer.needs_backpressure
    process_queues(writer)
    assert (executor.executed, writer.needs_backpressure) == (score_files, False)


def test_failed_write_is_reported_without_its_text_and_stops_nothing(writer, executor, heartbeat, inbox):
    errors = [LeaseLostError("door"), DiskFullError(), OSError("s3://key:secret@bucket"), None]
    executor.before_write = Mock(side_effect=errors)
    submit_writes(writer, *[writes.SubmitWindow(CAMERA, WINDOW)] * 3, ALERT)
    process_queues(writer)
    assert [command.reason for command in drain_queue(inbox)] == [str(DiskFullError()), "a write failed with OSError"]
    status = heartbeat.get_status()
    assert status.problems == ["Some alerts data could not be stored: a write failed with OSError."]
    assert (status.counters, executor.executed) == ({"writes_failed_total": 2}, [ALERT])


def test_writes_wait_for_redis_and_keep_their_order(writer, executor, clock):
    attempts = []
    with RedisServer() as server, server.create_client() as redis:

        def push_update(write):
            attempts.append(write)
            redis.rpush("list", write.update)

        executor.before_write = push_update
        server.kill()
        writer.start()
        submit_writes(writer, *(writes.SaveIncident(CAMERA, index) for index in range(3)))
        wait_until(lambda: len(attempts) > 1)
        assert not writer.drain_queues(clock.now)
        server.start()
        assert writer.drain_queues(clock.now + 60)
        assert redis.lrange("list", 0, -1) == [b"0", b"1", b"2"]


def test_outage_drops_live_windows_and_keeps_every_score(writer, executor, inbox, heartbeat, clock):
    is_retrying, is_available = threading.Event(), threading.Event()
    errors = [RedisError()]

    def simulate_outage(write):
        if errors:
            raise errors.pop()
        is_retrying.set()
        is_available.wait(60)

    executor.before_write = simulate_outage
    writer.start()
    writer.submit_write(create_live_scores(0))
    assert is_retrying.wait(60)
    submit_writes(writer, *map(create_live_scores, range(1, 1000)))
    submit_writes(writer, writes.SubmitWindow(CAMERA, WINDOW), writes.SubmitWindow(UPLOAD, WINDOW))
    is_available.set()
    assert writer.drain_queues(clock.now + 60)
    batches = filter_by_type(executor.executed, writes.AppendScores)
    assert [score.t for batch in batches for _, score in batch.scores] == list(range(1000))
    assert heartbeat.get_status().counters == {"writes_dropped_total": 1}
    assert drain_queue(inbox) == [commands.DropWindow(LEASE, "window", "Redis was unavailable")]


@pytest.mark.parametrize(
    ("full_disk_s", "expected_state"), [(0, "done"), (1, "done"), (2 * DISK_FULL_TIMEOUT_S, "failed")]
)
def test_upload_fails_only_if_the_disk_stays_full(inbox, heartbeat, clock, full_disk_s, expected_state):
    store, stream = Mock(), create_upload_start().stream.model_copy(update={"analysed_s": 1})
    recovery_time = clock.now + full_disk_s

    def write_scores(*_):
        if clock.now < recovery_time:
            clock.now += DISK_FULL_TIMEOUT_S
            raise DiskFullError

    store.history.write_scores = write_scores
    writer = StorageWriter(WriteExecutor(store, "encoder", Mock()), inbox, heartbeat, clock)
    submit_writes(writer, create_score_file(UPLOAD, 0), writes.FinishUpload(UPLOAD, stream, stream))
    process_queues(writer)
    assert store.streams.set_status.call_args.args[1].state == expected_state
    store.leases.release_lease.assert_called_once_with(LEASE)


@pytest.mark.parametrize(
    ("failure_count", "expected_state", "expected_times"), [(1, "done", [0, 600]), (2, "failed", [0])]
)
def test_score_adjustment_waits_for_disk_space_and_applies_once(
    inbox, heartbeat, clock, failure_count, expected_state, expected_times
):
    store, stream = Mock(), create_upload_start().stream.model_copy(update={"analysed_s": 1})
    errors, written_times = [DiskFullError()] * failure_count, []

    def write_scores(_, scores):
        if written_times and errors:
            clock.now += DISK_FULL_TIMEOUT_S
            raise errors.pop()
        written_times.append(scores[0].t)

    store.history.read_score_files.return_value = [[Score(t=t, score=0, classes={})] for t in (0, 600)]
    store.history.write_scores = write_scores
    writer = StorageWriter(WriteExecutor(store, "encoder", Mock()), inbox, heartbeat, clock)
    submit_writes(
        writer, writes.AdjustScores(UPLOAD, Mock(adjust_scores=list)), writes.FinishUpload(UPLOAD, stream, stream)
    )
    process_queues(writer)
    assert (store.streams.set_status.call_args.args[1].state, written_times) == (expected_state, expected_times)
