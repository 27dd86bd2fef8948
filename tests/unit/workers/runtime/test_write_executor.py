"""The writes of an upload's earlier analysis must not change the results of its next one."""

from unittest.mock import Mock

import pytest

from schemas.incidents import Score
from schemas.rules import Rules
from schemas.storage import LeaseLostError
from schemas.storage.worker_registry import WorkerStatus
from schemas.streams import StreamConfig
from workers.runtime.watch import writes
from workers.runtime.watch.write_executor import WriteExecutor

SCORES = [Score(t=0, score=0.25, classes={})]
STALE_SCORES = [Score(t=0, score=0.75, classes={})]
WINDOW_FILE = "windows/yard/window"


@pytest.mark.parametrize(
    ("write_type", "arguments"),
    [
        (writes.WriteScores, [tuple(STALE_SCORES)]),
        (writes.AdjustScores, [Mock(adjust_scores=lambda scores: STALE_SCORES)]),
        (writes.DeleteHistory, []),
        (writes.DeleteTemporaryData, []),
    ],
)
def test_a_write_from_before_a_change_of_rules_is_rejected(store, write_type, arguments):
    store.streams.add(StreamConfig(id="yard", kind="upload", name="Yard"))
    store.workers.send_heartbeat(WorkerStatus(id="worker", role="watch"))
    [lease] = store.leases.claim_streams("worker", ["yard"])
    rules = Rules(masks=[[(0, 0), (0.5, 0), (0, 0.5)]])
    store.streams.update("yard", lambda config: config.model_copy(update={"rules": rules}))
    store.history.write_scores("yard", SCORES)
    store.media.put(WINDOW_FILE, b"frames")
    write = write_type(writes.WriteTarget(lease, "Yard", is_live=False), *arguments)
    with pytest.raises(LeaseLostError):
        WriteExecutor(store, "encoder", Mock()).execute_write(write)
    assert (store.history.read_scores("yard"), store.media.has_file(WINDOW_FILE)) == (SCORES, True)
