import json

import pytest

import modelbay
from modelbay.testing import Canned
from support.google_wire import chunk, failure

QUOTA = "You exceeded your current quota"
RETRY = {"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "2.5s"}


def quota(name):
    return {"@type": "type.googleapis.com/google.rpc.QuotaFailure", "violations": [{"quotaId": name}]}


@pytest.mark.parametrize(
    ("error", "kind", "delay"),
    [
        ((429, "RESOURCE_EXHAUSTED", QUOTA, quota("RequestsPerMinute"), RETRY), "RateLimitError", 2.5),
        ((429, "RESOURCE_EXHAUSTED", QUOTA, quota("RequestsPerDayPerModel"), RETRY), "QuotaError", None),
        ((429, "RESOURCE_EXHAUSTED", f"{QUOTA}, limit: 0, model: x"), "QuotaError", None),
        ((429, "RESOURCE_EXHAUSTED", "Your prepayment credits are depleted"), "QuotaError", None),
        ((429, "RESOURCE_EXHAUSTED", "Resource exhausted", {"retryDelay": "-1s"}, "odd"), "RateLimitError", None),
        ((429, "RESOURCE_EXHAUSTED", "It exceeds the maximum number of tokens allowed"), "RateLimitError", None),
        ((400, "INVALID_ARGUMENT", "It exceeds the maximum number of tokens allowed"), "ContextLengthError", None),
        ((400, "INVALID_ARGUMENT", "The id exceeds the maximum length"), "InvalidRequestError", None),
        ((400, "INVALID_ARGUMENT", "API key not valid", {"reason": "API_KEY_INVALID"}), "AuthenticationError", None),
        ((400, "INVALID_ARGUMENT", "This model only supports Interactions API"), "ModelNotFoundError", None),
        ((400, "FAILED_PRECONDITION", "User location is not supported"), "UnavailableError", None),
        ((403, "PERMISSION_DENIED", "Enable billing", {"reason": "BILLING_DISABLED"}), "QuotaError", None),
        ((403, "PERMISSION_DENIED", "Permission denied"), "AuthenticationError", None),
        ((404, "NOT_FOUND", "No such model"), "ModelNotFoundError", None),
        ((499, "CANCELLED", "The operation was cancelled"), "ServerError", None),
        ((503, "UNAVAILABLE", "The model is overloaded", RETRY), "ServerError", 2.5),
    ],
)
def test_errors_are_classed_wherever_they_come(model, vendor, error, kind, delay):
    llm, body = model(), failure(*error)
    started = Canned.events([chunk("He")])
    for reply in (
        Canned.json(body, error[0]),
        Canned.json([body], error[0]),
        Canned.events([chunk("He"), body]),
        started.but(chunks=[*started.chunks, json.dumps(body, indent=2).encode()]),
    ):
        vendor.play(reply)
        with pytest.raises(modelbay.CallError, match=error[2]) as caught:
            list(llm.stream("Hello"))
        assert (type(caught.value).__name__, caught.value.status, caught.value.retry_after) == (kind, error[0], delay)
        assert reply.status != 200 or caught.value.partial.text == "He"


def test_a_delay_in_the_body_is_waited_for(model, vendor):
    llm = model(retries=1)
    vendor.play(Canned.json(failure(429, "RESOURCE_EXHAUSTED", QUOTA, RETRY | {"retryDelay": "0.7s"}), 429))
    with pytest.raises(modelbay.RateLimitError):
        llm.generate("Hello")
    first, second = vendor.requests
    assert second.at - first.at >= 0.7


def test_an_echoed_key_is_redacted(model, vendor):
    llm = model()
    vendor.play(Canned.json(failure(400, "INVALID_ARGUMENT", "Bad key canary-key-123"), 400))
    with pytest.raises(modelbay.InvalidRequestError, match=r"Bad key \*\*\*$"):
        llm.generate("Hello")
