import pytest

import modelbay
from modelbay.testing import Canned
from support.bedrock_replies import delta, exception_frame, frame, refusal, streamed

ERRORS = [
    (400, "ValidationException", "toolUseId is too long", "InvalidRequestError"),
    (400, "ValidationException", "Input is too long for requested model.", "ContextLengthError"),
    (400, "ValidationException", "The model returned: prompt is too long", "ContextLengthError"),
    (400, "ValidationException", "Too many input tokens. Max input tokens: 8192", "ContextLengthError"),
    (400, "ValidationException", "The provided model identifier is invalid.", "ModelNotFoundError"),
    (400, "ValidationException", "Invocation with on-demand throughput isn’t supported.", "ModelNotFoundError"),
    (400, "ValidationException", "This model doesn’t support tool use.", "UnavailableError"),
    (400, "ServiceQuotaExceededException", "Over the quota", "QuotaError"),
    (403, "AccessDeniedException", "Not yours", "AuthenticationError"),
    (404, "ResourceNotFoundException", "End of life", "ModelNotFoundError"),
    (408, "ModelTimeoutException", "Too slow", "CallTimeoutError"),
    (424, "ModelErrorException", "The model failed", "ServerError"),
    (424, "ModelStreamErrorException", "The stream failed", "ServerError"),
    (429, "ThrottlingException", "Too many tokens, please wait before trying again.", "RateLimitError"),
    (429, "ThrottlingException", "Too many tokens per day, please wait.", "QuotaError"),
    (429, "ModelNotReadyException", "Warming up", "RateLimitError"),
    (503, "ServiceUnavailableException", "Busy", "ServerError"),
]


@pytest.fixture
def failure(bedrock, vendor):
    def failure(canned):
        vendor.play(canned)
        with pytest.raises(modelbay.CallError) as raised:
            list(bedrock().stream("Hi"))
        return raised.value

    return failure


@pytest.mark.parametrize(("status", "name", "words", "kind"), ERRORS)
def test_an_error_has_one_class_before_and_inside_a_stream(failure, status, name, words, kind):
    before = failure(refusal(status, name, words))
    inside = failure(streamed([delta(0, text="Hel"), exception_frame(name[0].lower() + name[1:], message=words)]))
    assert type(before).__name__ == type(inside).__name__ == kind
    assert words in str(before) and words in str(inside)
    assert (before.code, inside.partial.text) == (name, "Hel")


def test_the_name_may_be_in_the_body(failure):
    error = failure(Canned.json({"__type": "com.amazon#ThrottlingException", "Message": "Slow"}, 429))
    assert (error.code, error.retryable) == ("ThrottlingException", True)


@pytest.mark.parametrize(
    ("written", "words"),
    [
        (frame({":message-type": "error", ":error-code": "InternalFailure", ":error-message": "Oops"}), "Oops"),
        (frame({":message-type": "exception", ":exception-type": "newException"}, b"Oops"), "Oops"),
        (frame({":message-type": "exception", ":exception-type": "internalServerException"}), "no message"),
        (exception_frame("modelStreamErrorException", message="Failed", originalMessage="Oops"), "Failed (Oops)"),
    ],
    ids=["error", "no JSON", "no payload", "original"],
)
def test_any_failure_frame_is_an_error(failure, written, words):
    error = failure(streamed([written]))
    assert isinstance(error, modelbay.ServerError) and words in str(error)


@pytest.mark.parametrize(
    ("headers", "delay"),
    [({"x-amz-retry-after": "1500"}, 1.5), ({"retry-after": "2"}, 2), ({"x-amz-retry-after": "-1"}, None)],
)
def test_delay_hints(failure, headers, delay):
    assert failure(refusal(429, "ThrottlingException", "Slow", **headers)).retry_after == delay


def test_an_echoed_key_is_redacted(failure):
    assert "*** is bad" in str(failure(refusal(403, "AccessDeniedException", "canary-123456 is bad")))


def test_a_gateways_error_inside_a_200_goes_by_its_code(bedrock, vendor):
    vendor.play(Canned.json({"error": {"code": 400, "message": "No such field"}}))
    with pytest.raises(modelbay.InvalidRequestError, match="No such field"):
        bedrock().generate("Hi")
