"""The VLM client against scripts of the ways in which OpenAI-compatible servers differ."""

import json
import math

import pytest

from schemas.errors import VlmError
from tests.support.openai_server import build_completion

ANSWER = build_completion({"Yes": 0.6, "No": 0.3}, "Yes")
EXPECTED_LOG_ODDS = pytest.approx([math.log(2)])


def build_error(status, message):
    return status, {"error": {"message": message}}


def reply_as_ollama(request):
    """Ollama has no `max_completion_tokens`, and enables thinking unless `reasoning_effort` is "none"."""
    if request.body.get("reasoning_effort") != "none":
        return build_completion({"Thinking": 0.99}, "", reasoning="Thinking")
    return build_completion({"Yes": 0.6, "No": 0.3}, " ".join(["Yes"] * request.body.get("max_tokens", 100)))


def reply_as_llama_cpp(request):
    """llama.cpp passes `enable_thinking` to the model's chat template."""
    if request.body.get("chat_template_kwargs", {}).get("enable_thinking", True):
        return build_completion({"Thinking": 0.99}, "", reasoning_content="Thinking")
    return ANSWER


def reply_as_openai_chat_model(request):
    if unknown_fields := sorted(request.body.keys() & {"chat_template_kwargs", "reasoning_effort"}):
        return build_error(400, f"Unrecognized request arguments supplied: {', '.join(unknown_fields)}")
    if request.body.keys() >= {"max_tokens", "max_completion_tokens"}:
        return build_error(400, "Setting 'max_tokens' and 'max_completion_tokens' at the same time is not supported.")
    return ANSWER


def reply_as_openai_reasoning_model(request):
    if "chat_template_kwargs" in request.body:
        return build_error(400, "Unknown parameter: 'chat_template_kwargs'.")
    if "max_tokens" in request.body:
        return build_error(400, "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.")
    if "temperature" in request.body:
        return build_error(400, "Unsupported value: 'temperature' does not support 0 with this model.")
    return ANSWER


def reply_as_strict_legacy_server(request):
    known_fields = {"model", "messages", "temperature", "max_tokens", "logprobs", "top_logprobs"}
    errors = [{"type": "extra_forbidden", "loc": ["body", name]} for name in request.body.keys() - known_fields]
    return (422, {"detail": errors}) if errors else ANSWER


def test_generate_json_sends_the_schema_as_the_response_format(server, create_vlm):
    server.handle_completion = lambda request: build_completion({}, json.dumps(request.body["response_format"]))
    assert json.loads(create_vlm().generate_json("List the rules.", {"type": "object"}, 50)) == {
        "type": "json_schema",
        "json_schema": {"name": "reply", "strict": True, "schema": {"type": "object"}},
    }


def test_ollama_applies_the_token_limit_and_disables_thinking(server, create_vlm):
    server.handle_completion = reply_as_ollama
    vlm = create_vlm()
    assert vlm.generate_text([], "Describe.", 3) == "Yes Yes Yes"
    assert vlm.score_questions([], ["Is it?"]) == EXPECTED_LOG_ODDS


@pytest.mark.parametrize(
    ("handler", "expected_fields"),
    [
        (reply_as_llama_cpp, {"temperature": 0, "max_tokens": 1}),
        (reply_as_openai_chat_model, {"temperature": 0, "max_completion_tokens": 1}),
        (reply_as_openai_reasoning_model, {"reasoning_effort": "none", "max_completion_tokens": 1}),
        (reply_as_strict_legacy_server, {"temperature": 0, "max_tokens": 1}),
    ],
)
def test_only_rejected_fields_are_omitted_and_not_sent_again(server, create_vlm, handler, expected_fields):
    server.handle_completion = handler
    vlm = create_vlm()
    assert vlm.score_questions([], ["Is it?"]) == EXPECTED_LOG_ODDS
    server.requests.clear()
    assert vlm.score_questions([], ["Is it?"]) == EXPECTED_LOG_ODDS
    [request] = server.requests
    assert request.body.items() >= expected_fields.items()


def test_every_request_has_a_token_limit(server, create_vlm):
    server.handle_completion = lambda _: build_error(400, "'max_tokens' or 'max_completion_tokens' is too large")
    with pytest.raises(VlmError, match="400"):
        create_vlm().generate_text([], "Describe.", 9)
    assert all(request.body.keys() & {"max_tokens", "max_completion_tokens"} for request in server.requests)


def test_omitted_fields_are_restored_when_the_server_is_replaced(server, create_vlm):
    server.handle_completion = reply_as_openai_chat_model
    vlm = create_vlm()
    vlm.score_questions([], ["Is it?"])
    server.handle_completion = reply_as_ollama
    with pytest.raises(VlmError, match="thinking"):
        vlm.score_questions([], ["Is it?"])
    assert vlm.score_questions([], ["Is it?"]) == EXPECTED_LOG_ODDS


@pytest.mark.parametrize(
    "reply",
    [
        build_completion({"Okay": 0.99}, "", reasoning="Okay"),
        build_completion(None, None, reasoning_content="Okay"),
        build_completion({"<think>": 0.99}, "<think>"),
        build_completion({"<think>": 0.99}, ""),
    ],
)
def test_thinking_that_cannot_be_disabled_is_named(server, create_vlm, reply):
    server.handle_completion = lambda _: reply
    vlm = create_vlm()
    with pytest.raises(VlmError, match=r"thinking.*instruct model"):
        vlm.score_questions([], ["Is it?"])
    with pytest.raises(VlmError, match=r"thinking.*instruct model"):
        vlm.generate_text([], "Describe.", 9)


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (build_completion(None, "Yes"), "logprobs.*LM Studio"),
        (build_error(403, "You are not allowed to request logprobs from this model"), "403.*top_logprobs"),
        (build_error(500, "image input is not supported - hint: you may need to provide the mmproj"), "--mmproj"),
        (build_error(500, "this model is missing data required for image input"), "does not accept images"),
        (build_error(400, "Model does not support images. Please use a model that does."), "does not accept images"),
        (build_error(404, 'model "served" not found, try pulling it first'), "ollama pull"),
        (build_error(400, "request (4310 tokens) exceeds the available context size"), "context length"),
    ],
)
def test_permanent_failure_names_its_cause_and_is_not_retried(server, create_vlm, reply, cause):
    server.handle_completion = lambda _: reply
    with pytest.raises(VlmError, match=cause):
        create_vlm().score_questions([], ["Is it?"])
    assert len(server.requests) == 1


@pytest.mark.parametrize("models", [None, []])
def test_a_server_without_models_is_named(server, create_vlm, models):
    server.models = models  # Ollama lists no models as null.
    with pytest.raises(VlmError, match=r"has no models.*ollama pull"):
        create_vlm().score_questions([], ["Is it?"])
