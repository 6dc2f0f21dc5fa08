import pytest

import modelbay
from modelbay.testing import Canned
from support.anthropic_replies import answering, around, error, message, streamed, text

INVALID = "invalid_request_error"
ERRORS = [
    (400, error(INVALID, "messages.1.id: String is too long"), "InvalidRequestError"),
    (400, error(INVALID, "prompt is too long: 3333404 tokens > 200000 maximum"), "ContextLengthError"),
    (400, error(INVALID, "input length and `max_tokens` exceed context limit"), "ContextLengthError"),
    (400, error(INVALID, "Your credit balance is too low"), "QuotaError"),
    (400, error(INVALID, "You have reached your specified API usage limits"), "QuotaError"),
    (400, error(INVALID, "Output blocked by content filtering policy"), "PromptRefusedError"),
    (401, error("authentication_error", "invalid x-api-key"), "AuthenticationError"),
    (402, error("billing_error", "Pay up"), "QuotaError"),
    (403, error("permission_error", "Not yours"), "AuthenticationError"),
    (404, error("not_found_error", "model: nope"), "ModelNotFoundError"),
    (413, error("request_too_large", "Too big"), "ContextLengthError"),
    (429, error("rate_limit_error", "Over your quota of tokens per minute; prompt is too long"), "RateLimitError"),
    (429, error("rate_limit_error", "Slow", details={"error_code": "ramp_limit_exceeded"}), "RateLimitError"),
    (429, error("rate_limit_error", "Spent", details={"error_code": "enforced_spend_limit_reached"}), "QuotaError"),
    (429, {"error": {"code": 429, "message": "Quota exceeded", "status": "RESOURCE_EXHAUSTED"}}, "RateLimitError"),
    (500, error("api_error", "Oops"), "ServerError"),
    (529, error("overloaded_error", "Overloaded"), "ServerError"),
]


@pytest.mark.parametrize(("status", "body", "kind"), ERRORS)
def test_an_error_has_one_class_before_and_inside_a_stream(claude, vendor, status, body, kind):
    llm = claude()
    for canned in (Canned.json(body, status), streamed(around({"type": "error", **body}))):
        vendor.play(canned)
        with pytest.raises(modelbay.CallError) as raised:
            list(llm.stream("Hi"))
        assert (type(raised.value).__name__, raised.value.status) == (kind, status)
        assert body["error"]["message"] in str(raised.value)


def test_a_cdns_page_is_transient(claude, vendor):
    vendor.play(Canned([b"<html>Unknown error</html>"], 520))
    with pytest.raises(modelbay.ServerError):
        claude().generate("Hi")


@pytest.mark.parametrize(("headers", "delay"), [({"retry-after": "8"}, 8), ({"retry-after-ms": "250"}, 0.25)])
def test_delay_hints(claude, vendor, headers, delay):
    vendor.play(Canned.json(error("rate_limit_error", "Slow"), 429, headers))
    with pytest.raises(modelbay.RateLimitError) as raised:
        claude().generate("Hi")
    assert raised.value.retry_after == delay


def test_an_overload_before_any_output_is_retried_and_a_spend_limit_is_not(claude, vendor):
    llm = claude(retries=2)
    spent = error("rate_limit_error", "Spent", details={"error_code": "contract_spend_limit_reached"})
    vendor.play(
        streamed(around(error("overloaded_error", "Busy"))), answering(message(text())), Canned.json(spent, 429)
    )
    assert list(llm.stream("Hi"))[-1].text == "Hello"
    with pytest.raises(modelbay.QuotaError):
        llm.generate("Hi")
    assert len(vendor.requests) == 3


def test_an_echoed_key_is_redacted(claude, vendor):
    vendor.play(Canned.json(error("authentication_error", "canary-123456 is invalid"), 401))
    with pytest.raises(modelbay.AuthenticationError, match=r"\*\*\* is invalid"):
        claude().generate("Hi")
