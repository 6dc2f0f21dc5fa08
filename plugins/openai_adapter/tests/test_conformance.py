"""The conformance suite, for each provider and API, on made-up replies."""

from modelbay import FinishReason, Usage
from modelbay.testing import Canned, Expected, ExpectedCall, Recording
from modelbay.testing.conformance import Conformance
from support.openai_replies import call_item, chat_call, chat_reply, message_item, reasoning_item, responses_reply

USAGE = Usage(9, 4)
CALLED = Expected(
    text="Café",
    tool_calls=(ExpectedCall("weather", {"city": "Paris"}),),
    finish_reason=FinishReason.TOOL_CALLS,
    usage=USAGE,
)
REFUSED = Expected(text="No", finish_reason=FinishReason.SAFETY, usage=USAGE)
CUT = Expected(text="Hi", finish_reason=FinishReason.MAX_TOKENS, usage=USAGE)
SPENT = Recording.of(
    Canned.json({"error": {"message": "All is spent", "code": "insufficient_quota"}}, 429),
    Expected(error="QuotaError", message="All is spent"),
)
_VECTORS = [{"index": 0, "embedding": [1, 0]}, {"index": 1, "embedding": "AAAAAAAAgD8="}]
EMBEDDED = Recording.of(
    Canned.json({"data": _VECTORS, "usage": {"prompt_tokens": 2}}), Expected(vectors=[[1, 0], [0, 1]])
)
_SCORES = [{"index": 1, "relevance_score": 0.5}, {"index": 0, "relevance_score": 0.25}]
RANKED = Recording.of(Canned.json({"results": _SCORES}), Expected(scores=[0.25, 0.5]))
COUNTED = Recording.of(Canned.json({"input_tokens": 7}), Expected(tokens=7))

CHAT = [
    *(Recording.of(chat_reply(streaming, "Café", tool_calls=[chat_call()]), CALLED) for streaming in (False, True)),
    Recording.of(chat_reply(False, None, refusal="No"), REFUSED),
    Recording.of(chat_reply(False, finish="length"), CUT),
    SPENT,
]
_OUTPUT = reasoning_item(encrypted_content="a+/b"), message_item("Café"), call_item()
_LIMIT = {"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}}
RESPONSES = [
    *(Recording.of(responses_reply(streaming, *_OUTPUT), CALLED) for streaming in (False, True)),
    Recording.of(responses_reply(False, message_item(content=[{"type": "refusal", "refusal": "No"}])), REFUSED),
    Recording.of(responses_reply(False, message_item(), **_LIMIT), CUT),
    SPENT,
]


class TestOpenAiResponses(Conformance):
    provider = "openai"
    recordings = (*RESPONSES, EMBEDDED, COUNTED)


class TestAzureChat(Conformance):
    provider = "azure"
    recordings = CHAT

    def opts(self, url, secret):
        return super().opts(url, secret) | {"api": "chat"}


class TestCompatibleChat(Conformance):
    provider = "openai-compatible"
    recordings = (*CHAT, EMBEDDED, RANKED)
