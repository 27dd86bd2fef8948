"""Review through llama.cpp's real `llama-server`, with the default VLM and the scripted encoder."""

import subprocess
import tempfile
from contextlib import closing, contextmanager
from pathlib import Path

import httpx
import pytest

from schemas.errors import VlmError
from schemas.settings import ModelSettings
from tests.support.gguf_conversion import convert_smolvlm
from tests.support.programs import find_program
from tests.support.redis import find_free_port
from tests.support.service import RED, Service
from tests.support.videos import write_video
from tests.support.waiting import wait_until
from workers.images import encode_jpeg
from workers.inference.factory import DEFAULT_VLM
from workers.inference.model_download import resolve_model_directory
from workers.inference.vlm.openai_vlm import OpenAiVlm
from workers.photos import load_photo

pytestmark = pytest.mark.models


@pytest.fixture(scope="module")
def gguf_paths():
    with tempfile.TemporaryDirectory() as directory:  # pytest would keep 2 GB for each of its last three runs.
        paths = Path(directory, "smolvlm.gguf"), Path(directory, "projector.gguf")
        convert_smolvlm(resolve_model_directory(DEFAULT_VLM), *paths)
        yield paths


@contextmanager
def run_llama_server(*arguments):
    port = find_free_port()
    url = f"http://127.0.0.1:{port}"
    options = ["--host", "127.0.0.1", "--port", str(port), "--ctx-size", "2048", "--parallel", "1", "--no-warmup"]
    with subprocess.Popen([find_program("llama-server"), *options, *arguments]) as process:
        try:
            wait_until(
                lambda: process.poll() is not None or httpx.get(f"{url}/health", trust_env=False).is_success,
                description="llama-server",
                ignored_errors=httpx.HTTPError,
            )
            assert process.poll() is None
            yield url
        finally:
            process.kill()


def test_review_scores_and_captions_an_incident(gguf_paths, tmp_path):
    model_path, projector_path = gguf_paths
    video = write_video(tmp_path / "event.mp4", [("red", 2)])
    with (
        run_llama_server("--model", model_path, "--mmproj", projector_path) as url,
        Service(tmp_path, vlm_url=url) as service,
    ):
        service.set_definitions(abnormal=[RED], normal=[])
        stream_id = service.upload_video(video)
        service.wait_for_state(stream_id, "done", timeout_s=240)
        [incident] = [incident for incident in service.get_incidents(stream_id) if incident["label"] == RED]
        [worker] = service.store.workers.list_alive("review")
    assert worker.model == incident["review"]["model"] == model_path.name
    assert incident["status"] != "dismissed"
    caption = incident["explanation"].rpartition(": “")[2]
    assert caption != incident["explanation"] and "red" in caption.lower(), incident["explanation"]


def test_a_missing_projector_is_named(gguf_paths):
    with (
        run_llama_server("--model", gguf_paths[0]) as url,
        closing(OpenAiVlm(ModelSettings(vlm_url=url))) as vlm,
        pytest.raises(VlmError, match="--mmproj"),
    ):
        vlm.score_questions([encode_jpeg(load_photo("cat"))], ["Is there a cat? Answer yes or no."])
