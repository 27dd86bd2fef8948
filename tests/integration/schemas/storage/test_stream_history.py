import numpy as np
import pytest

from schemas.incidents import Score
from schemas.storage.leases import Lease
from schemas.storage.stream_history import RECENT_SCORES_DURATION_S, SCORE_FILE_DURATION_S
from schemas.storage.worker_registry import WorkerStatus
from workers.detection.observations import Observation
from workers.pipeline import observation_format
from workers.runtime.watch.history_buffer import SCORE_FLUSH_INTERVAL_S, SegmentBuffer
from workers.runtime.watch.writes import WriteScores
from workers.types import Motion


def create_score(t):
    return Score(t=t, score=0.25, classes={"fall": 0.25})


@pytest.fixture
def lease(store):
    store.workers.send_heartbeat(WorkerStatus(id="worker", role="watch"))
    return store.leases.claim_streams("worker", ["door"])[0]


def record_scores(store, lease, times):
    """Store scores like a worker that is killed before its final flush."""
    buffer = SegmentBuffer(WriteScores, None, SCORE_FILE_DURATION_S, SCORE_FLUSH_INTERVAL_S)
    for t in times:
        for write in buffer.add_item(create_score(t)):
            store.history.write_scores("door", list(write.scores))
    store.history.append_scores([(lease, create_score(t)) for t in times])


def test_every_score_is_read_once_from_the_files_and_redis_together(store, lease):
    times = np.arange(0, 1000, 0.5).tolist()
    record_scores(store, lease, times)
    assert [score.t for score in store.history.read_scores("door")] == times
    assert [score.t for score in store.history.read_scores("door", 299, 301)] == [299, 299.5, 300, 300.5, 301]
    assert [score.t for score in store.history.iter_newest_scores("door")] == times[::-1]
    assert store.history.get_recent_scores(["door"])["door"][0].t > 999 - RECENT_SCORES_DURATION_S
    assert store.history.get_recent_scores(["door", "none"], 1) == {
        "door": [*map(create_score, times[-3:])],
        "none": [],
    }


def test_unanalysed_time_is_a_gap(store, lease):
    record_scores(store, lease, [0, 0.5, 1, 30, 30.5])
    assert store.history.find_gaps(store.history.read_scores("door")) == [(1, 30)]


def test_scores_with_a_lost_lease_are_discarded(store, lease):
    store.history.append_scores([(Lease("door", "worker/old"), create_score(1)), (lease, create_score(2))])
    assert store.history.read_scores("door") == [create_score(2)]


@pytest.mark.parametrize("kept_bytes", [0, 5, 40])
def test_truncated_score_file_loses_only_its_own_scores(store, kept_bytes):
    store.history.write_scores("door", [create_score(1)])
    store.history.write_scores("door", [create_score(400)])
    name = f"scores/door/{min(store.media.list_names('scores/door'))}"
    store.media.put(name, store.media.get(name)[:kept_bytes])
    assert store.history.read_scores("door") == [create_score(400)]


def test_observations_round_trip_and_repeated_vectors_are_stored_once():
    rng = np.random.default_rng(0)
    one, three = (rng.standard_normal((count, 768)).astype(np.float32) for count in (1, 3))
    observations = [Observation(t, vectors, Motion()) for t, vectors in enumerate([one, three, three, three, one])]
    data = observation_format.serialize_observations(observations, "encoder")
    for before, after in zip(observations, observation_format.deserialize_observations(data, "encoder"), strict=True):
        assert (after.t, after.motion) == (before.t, before.motion)
        np.testing.assert_allclose(after.vectors, before.vectors, atol=2e-3)
    assert len(data) < 6 * 768 * 2
    assert (
        observation_format.deserialize_observations(data, "another encoder")
        == observation_format.deserialize_observations(data[:100], "encoder")
        == []
    )
