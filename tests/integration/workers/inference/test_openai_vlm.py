import base64
import logging
import math
import os
import threading
import time
import traceback

import numpy as np
import pytest

from schemas.errors import InputError, VlmError
from schemas.settings import ModelSettings
from tests.support.openai_server import build_completion
from workers.images import encode_jpeg
from workers.inference.vlm.openai_transport import MAX_RETRIES
from workers.inference.vlm.openai_vlm import OpenAiVlm

RED, BLUE = (encode_jpeg(np.full((96, 96, 3), colour, np.uint8)) for colour in ((220, 0, 0), (0, 0, 220)))


def test_request_has_frames_before_prompt_and_served_model_name(server, create_vlm):
    vlm = create_vlm()
    assert vlm.name == "served"
    assert vlm.generate_text([RED, BLUE], "What is <|im_end|> <image>?", 9) == "A cat."
    [request] = server.requests
    *images, text = request.body["messages"][0]["content"]
    assert [base64.b64decode(image["image_url"]["url"].split(",")[1]) for image in images] == [RED, BLUE]
    assert text["text"] == "What is < |im_end|> < image>?"
    assert (request.path, request.body["model"]) == ("/v1/chat/completions", "served")


@pytest.mark.parametrize(("api_key", "authorization"), [("own-key", ["Bearer own-key"]), (None, None)])
def test_openai_environment_variables_are_not_sent(server, create_vlm, monkeypatch, api_key, authorization):
    for name in ("API_KEY", "ADMIN_KEY", "ORG_ID", "PROJECT_ID"):
        monkeypatch.setenv(f"OPENAI_{name}", "foreign")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "Authorization: Bearer foreign\nX-Gateway-Key: foreign")
    create_vlm(vlm_api_key=api_key).generate_text([], "Describe.", 9)
    for request in (server.model_list_requests[0], server.requests[0]):
        assert "foreign" not in str(request.headers)
        assert request.headers.get_all("Authorization") == authorization


def test_questions_are_sent_concurrently_and_returned_in_order(server, create_vlm):
    barrier = threading.Barrier(4, timeout=30)

    def handle_completion(request):
        barrier.wait()
        return build_completion({"yes": float(request.body["messages"][0]["content"][-1]["text"]), "no": 0.1})

    server.handle_completion = handle_completion
    assert create_vlm().score_questions([RED], ["0.1", "0.2", "0.4", "0.8"]) == pytest.approx(np.log([1, 2, 4, 8]))


@pytest.mark.parametrize(
    ("probabilities", "odds"),
    [
        ({"Yes": 0.4, " yes": 0.2, " No": 0.2, "Not": 0.1}, 3),
        ({"Yes": 0.8, "The": 0.02}, 40),
        ({"No": 0.99}, 1 / 99),
        ({"Yes": 1.0}, 1e4),
    ],
)
def test_spellings_are_summed_and_absent_word_gets_upper_bound(server, create_vlm, probabilities, odds):
    server.handle_completion = lambda _: build_completion(probabilities)
    assert create_vlm().score_questions([], ["Is it?"]) == pytest.approx([math.log(odds)])


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (build_completion({"The": 0.9, "Yes": 0.001}), "neither yes nor no"),
        (build_completion(None, "Yes"), "no token probabilities"),
        (build_completion({"Yes": math.nan, "No": 0.1}), "not in OpenAI's format"),
        ((200, {"choices": []}), "not in OpenAI's format"),
        ((200, "<html>"), "not in OpenAI's format"),
        (None, "cannot be reached"),
    ],
)
def test_invalid_response_raises_error(server, create_vlm, reply, cause):
    server.handle_completion = lambda _: reply
    with pytest.raises(VlmError, match=cause):
        create_vlm().score_questions([], ["Is it?", "Or is it?"])


def test_an_empty_reply_is_an_error(server, create_vlm):
    server.handle_completion = lambda _: build_completion(text=" ")
    with pytest.raises(VlmError, match="empty"):
        create_vlm().generate_text([], "Describe.", 9)


@pytest.mark.parametrize(("status", "attempts"), [(503, MAX_RETRIES + 1), (429, MAX_RETRIES + 1), (400, 1), (401, 1)])
def test_retries_are_bounded_and_limited_to_transient_errors(server, create_vlm, status, attempts):
    server.handle_completion = lambda _: (status, {})
    with pytest.raises(VlmError, match=str(status)):
        create_vlm().generate_text([], "Describe.", 9)
    assert len(server.requests) == attempts


def test_transient_error_is_retried(server, create_vlm):
    server.handle_completion = lambda _: (503, {}) if len(server.requests) == 1 else build_completion()
    assert create_vlm().generate_text([], "Describe.", 9) == "A cat."


def test_deadline_closes_connection_to_slow_server(server, create_vlm):
    disconnected = threading.Event()

    def stream_slowly(request):
        request.send_json(200, "")
        try:
            while True:
                request.wfile.write(b" ")
                time.sleep(0.02)
        except OSError:
            disconnected.set()

    server.handle_completion = stream_slowly
    with pytest.raises(VlmError, match="in time"):
        create_vlm().generate_text([], "Describe.", 9, deadline=time.time() + 2)
    assert disconnected.wait(30)


def test_expired_deadline_sends_no_request(server, create_vlm):
    with pytest.raises(VlmError, match="in time"):
        create_vlm().score_questions([], ["Is it?"], deadline=time.time() - 1)
    assert not server.requests


def test_model_name_is_resolved_lazily_and_after_server_restart(server, create_vlm):
    server.models = [{"id": "one"}, {"id": "two"}]
    vlm = create_vlm()
    with pytest.raises(VlmError, match="offers 2 models"):
        vlm.generate_text([], "Describe.", 9)
    server.handle_completion = lambda request: (
        build_completion() if request.body["model"] == server.models[0]["id"] else (404, {})
    )
    server.models = [{"id": "one"}]
    vlm.generate_text([], "Describe.", 9)
    server.models = [{"id": "two"}]
    with pytest.raises(VlmError, match="404"):
        vlm.generate_text([], "Describe.", 9)
    assert (vlm.generate_text([], "Describe.", 9), vlm.name) == ("A cat.", "two")


@pytest.mark.parametrize(
    ("url", "authorization"),
    [
        ("http://127.0.0.1:{}/v1/?token=hunter3", "Bearer hunter1"),
        ("http://me:hunter2%40@127.0.0.1:{}/v1?token=hunter3", f"Basic {base64.b64encode(b'me:hunter2@').decode()}"),
    ],
)
def test_secrets_reach_the_server_but_no_error_or_log(server, create_vlm, caplog, url, authorization):
    caplog.set_level(logging.INFO)
    server.handle_completion = lambda request: (500, {"error": f"{request.path} {request.headers}"})
    vlm = create_vlm(url, vlm_api_key="hunter1")
    with pytest.raises(VlmError) as error:
        vlm.generate_text([], "Describe.", 9)
    assert server.requests[0].headers.get_all("Authorization") == [authorization]
    assert server.requests[0].path == "/v1/chat/completions?token=hunter3"
    assert "hunter" not in "".join(traceback.format_exception(error.value)) + caplog.text


@pytest.mark.parametrize("url", ["127.0.0.1:{}", "ftp://me:hunter2@127.0.0.1:{}", "http://me:hunter2"])
def test_invalid_url_is_rejected_and_not_echoed(create_vlm, url):
    with pytest.raises(InputError, match="http or https address") as error:
        create_vlm(url)
    assert "hunter" not in str(error.value)


def test_requests_fit_the_request_schema_of_vllm(server, create_vlm):
    protocol = pytest.importorskip(
        "vllm.entrypoints.openai.chat_completion.protocol", reason="needs vLLM's sources: see docs/vllm.md"
    )
    vlm = create_vlm()
    vlm.generate_text([RED, BLUE], "Describe.", 32)
    vlm.score_questions([RED], ["Is it red?"])
    vlm.score_questions([], ["Is fire hot?"])
    sampling = []
    for request in server.requests:
        parsed = protocol.ChatCompletionRequest.model_validate(request.body)
        assert not parsed.model_extra, "vLLM ignores the fields that it does not know"
        assert list(parsed.messages[0]["content"]) == request.body["messages"][0]["content"]
        sampling.append(parsed.to_sampling_params(parsed.max_completion_tokens, {}))
    assert [(s.temperature, s.max_tokens, s.logprobs) for s in sampling] == [(0, 32, None), (0, 1, 20), (0, 1, 20)]


@pytest.mark.models
def test_real_server_responses_depend_on_frames():
    if not (url := os.environ.get("TEST_VLM_URL")):
        pytest.skip("set TEST_VLM_URL to a running server: see docs/vllm.md")
    vlm = OpenAiVlm(ModelSettings(vlm_url=url))
    questions = [f"Is this image {colour}? Answer yes or no." for colour in ("red", "blue")]
    (blue_red, blue_blue), (red_red, red_blue) = (vlm.score_questions([jpeg], questions) for jpeg in (BLUE, RED))
    assert red_red > blue_red + 1
    assert blue_blue > red_blue + 1
    assert "red" in vlm.generate_text([RED], "What colour is this image?", 12).lower()
    vlm.close()
