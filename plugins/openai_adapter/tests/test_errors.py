"""The class of each vendor's errors decides whether a call is retried or falls back."""

import pytest

import modelbay
from modelbay.testing import Canned
from support.openai_replies import answer, chunk


@pytest.fixture
def fail(vendor, model):
    def fail(reply, **opts):
        vendor.play(reply)
        with pytest.raises(modelbay.CallError) as caught:
            answer(model(**opts), "stream" in reply.headers["content-type"])
        return caught.value

    return fail


@pytest.mark.parametrize(
    ("status", "code", "message", "kind"),
    [
        (429, "insufficient_quota", "You exceeded your current quota", "Quota"),
        (429, "project_spend_limit_exceeded", "Spent", "Quota"),
        (429, "credit_balance_exhausted", "Spent", "Quota"),
        (400, "billing_hard_limit_reached", "Spent", "Quota"),
        (400, None, "Your credit balance is too low", "Quota"),
        (402, None, "Insufficient Balance", "Quota"),
        (429, "429", "Exceeded the per-minute quota; ask for a quota increase", "RateLimit"),
        (429, None, "Prompt too long for the tokens left this minute", "RateLimit"),
        (413, "rate_limit_exceeded", "Request too large on tokens per minute", "RateLimit"),
        (400, "context_length_exceeded", "Too much", "ContextLength"),
        (400, None, "This model's maximum context length is 8192 tokens", "ContextLength"),
        (400, None, "prompt too long; exceeded max context length by 3 tokens", "ContextLength"),
        (400, 400, "request (9 tokens) exceeds the available context size (5 tokens)", "ContextLength"),
        (
            400,
            "string_above_max_length",
            "Invalid 'tool_calls[0].id': string too long, maximum length 40",
            "InvalidRequest",
        ),
        (400, "unsupported_parameter", "'stop' is not supported with this model", "InvalidRequest"),
        (400, "model_not_found", "It does not exist", "ModelNotFound"),
        (404, "DeploymentNotFound", "It does not exist", "ModelNotFound"),
        (400, 400, "a/b is not a valid model ID", "ModelNotFound"),
        (400, "content_filter", "The prompt was filtered", "PromptRefused"),
        (400, "tool_use_failed", "Failed to call a function", "InvalidToolCall"),
        (401, "invalid_api_key", "Incorrect API key", "Authentication"),
        (503, "server_is_overloaded", "Busy", "Server"),
        (520, None, "Unknown", "Server"),
    ],
)
def test_classes(fail, status, code, message, kind):
    error = fail(Canned.json({"error": {"message": message, "type": "invalid_request_error", "code": code}}, status))
    assert type(error) is getattr(modelbay, f"{kind}Error")
    assert message in str(error) and error.status == status


def test_spent_quota_is_not_retried(vendor, fail):
    reply = Canned.json({"error": {"message": "Spent", "type": "insufficient_quota", "code": None}}, 429)
    assert fail(reply, keys={"retries": 2}).falls_back
    assert len(vendor.requests) == 1


@pytest.mark.parametrize(
    ("api", "event", "kind"),
    [
        ("chat", {"error": {"code": 400, "message": "Told"}}, "InvalidRequest"),
        ("chat", {"error": {"type": "server_error", "message": "Told"}}, "Server"),
        ("chat", {"error": {"status_code": 429, "message": "Told"}}, "RateLimit"),
        ("chat", {"object": "error", "code": 503, "message": "Told"}, "Server"),
        ("chat", {"choices": [{"delta": {"content": ""}, "error": {"code": 502, "message": "Told"}}]}, "Server"),
        ("responses", {"type": "error", "code": "context_length_exceeded", "message": "Told"}, "ContextLength"),
        ("responses", {"type": "error", "error": {"type": "too_many_requests", "message": "Told"}}, "RateLimit"),
        ("responses", {"type": "error", "code": None, "message": "Told"}, "Server"),
    ],
)
def test_an_error_inside_a_stream_is_classed_by_itself(fail, api, event, kind):
    first = chunk(content="Hel") if api == "chat" else {"type": "response.output_text.delta", "delta": "Hel"}
    error = fail(Canned.events([first, event, "[DONE]"]), api=api)
    assert type(error) is getattr(modelbay, f"{kind}Error")
    assert "Told" in str(error) and error.partial.text == "Hel"


@pytest.mark.parametrize(
    ("message", "headers", "delay"),
    [
        ("Please try again in 2.5s.", {}, 2.5),
        ("Please try again in 20ms.", {}, 0.02),
        ("Please try again in 1m30.5s.", {}, 90.5),
        ("Please retry after 6 seconds.", {}, 6),
        ("Please try again in 2.5s.", {"retry-after": "8"}, 8),
        ("Please try again later.", {}, None),
    ],
)
def test_delay_hints(fail, message, headers, delay):
    assert fail(Canned.json({"error": {"message": message}}, 429, headers)).retry_after == delay


def test_a_gateway_passes_on_its_providers_message(fail):
    error = {"code": 400, "message": "Provider returned error", "metadata": {"raw": "prompt is too long: 9 tokens"}}
    found = fail(Canned.json({"error": error}, 400))
    assert isinstance(found, modelbay.ContextLengthError) and "9 tokens" in str(found)
