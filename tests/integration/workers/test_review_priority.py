"""The niceness at which a real review worker process calls its models."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from schemas.definitions import Definitions, Lists
from schemas.settings import DetectionSettings, StorageSettings
from schemas.storage import Store
from schemas.tasks import ExamplesRequest, GenerateRequest, ProseRequest, TrialRequest
from tests.support.fakes import ColourDetector, ColourEncoder, ColourVideoEncoder, ScriptedVlm
from tests.support.videos import draw_frame
from tests.support.waiting import wait_until
from workers.images import encode_jpeg
from workers.runtime.review import task_handlers
from workers.runtime.review.worker import ReviewWorker

NICENESS_INCREMENT = 3
pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux has a niceness for each thread")


def run_recording_worker(redis_url, directory):
    """Run a review worker that prints the name and the relative niceness of each call, as a line of JSON."""
    initial_niceness = os.nice(0)

    def record_calls(name, function):
        def call_function(*arguments, **options):
            os.write(1, f"{json.dumps([name, os.nice(0) - initial_niceness])}\n".encode())
            return function(*arguments, **options)

        return call_function

    vlm, encoder = ScriptedVlm(), ColourEncoder()
    vlm.score_questions = record_calls("score_questions", vlm.score_questions)
    encoder.embed_texts = record_calls("embed_texts", encoder.embed_texts)
    for name in ("propose_entries", "build_preview_model", "generate_graph"):
        setattr(task_handlers, name, record_calls(name, getattr(task_handlers, name)))
    ReviewWorker(
        Store(StorageSettings(data_dir=directory / "data", redis_url=redis_url)),
        record_calls("load_vlm", lambda: vlm),
        lambda: encoder,
        ColourDetector(),
        ColourVideoEncoder(),
        DetectionSettings(),
        directory / "cache",
        record_calls("parse_prose", lambda *_: Lists(abnormal=["fall"])),
        NICENESS_INCREMENT,
    ).run()


def test_only_review_and_background_tasks_run_at_low_priority(store, redis_url, tmp_path):
    store.media.put("examples/red", encode_jpeg(draw_frame("red", 0)))
    requests = [
        ProseRequest(text="Skateboarding drives me up the wall."),
        ExamplesRequest(file="examples/red", side="normal"),
        TrialRequest(lists=Definitions(abnormal=["a red screen"]), stream_ids=[], last_s=60),
        GenerateRequest(label="a blue screen", normal=[]),
    ]
    command = [sys.executable, "-m", "tests.integration.workers.test_review_priority", redis_url, tmp_path]
    with subprocess.Popen(command, cwd=Path(__file__).parents[3], stdout=subprocess.PIPE, text=True) as process:
        try:
            wait_until(lambda: any(worker.ready for worker in store.workers.list_alive("review")))
            task_ids = [store.tasks.submit_request(request).id for request in requests]
            wait_until(lambda: all(store.tasks.get(task_id).state == "done" for task_id in task_ids))
        finally:
            process.kill()
        calls = {tuple(json.loads(line)) for line in process.stdout}
    assert calls == {
        *((name, 0) for name in ("parse_prose", "propose_entries", "build_preview_model", "load_vlm", "embed_texts")),
        *((name, NICENESS_INCREMENT) for name in ("score_questions", "generate_graph")),
    }


if __name__ == "__main__":
    run_recording_worker(sys.argv[1], Path(sys.argv[2]))
