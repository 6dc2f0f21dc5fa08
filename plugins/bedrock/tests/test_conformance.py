from modelbay import Usage
from modelbay.testing import Canned, Expected, ExpectedCall, Recording
from modelbay.testing.conformance import Conformance
from support.bedrock_replies import events_of, exception_frame, reasoning, refusal, reply, streamed, text, tool_use

CACHED = {"inputTokens": 4, "cacheReadInputTokens": 6, "outputTokens": 5, "totalTokens": 15}
CALLING = reply(reasoning(), text("Héllo"), tool_use(city="Oslo"), stop="tool_use", usage=CACHED)
CALLED = Expected(
    text="Héllo",
    reasoning="Hmm",
    tool_calls=(ExpectedCall("weather", {"city": "Oslo"}),),
    finish_reason="tool_calls",
    usage=Usage(10, 5, cached_tokens=6),
)
BLOCKED = Expected(text="No", finish_reason="safety", usage=Usage(10, 5))
THROTTLED = Expected(error="RateLimitError", message="Slow down")
VECTOR = [0.5, -0.25]
RANKED = {"results": [{"index": 1, "relevanceScore": 0.5}, {"index": 0, "relevanceScore": 0.25}]}


def embedded(target, body):
    canned = Canned.json(body, 200, {"x-amzn-bedrock-input-token-count": "3"})
    return Recording.of(canned, Expected(vectors=[VECTOR]), entry={"target": target}, name=target)


class TestBedrock(Conformance):
    provider = "bedrock"
    recordings = (
        embedded("amazon.titan-embed-text-v2:0", {"embedding": VECTOR, "inputTextTokenCount": 3}),
        embedded("cohere.embed-v4:0", {"embeddings": {"float": [VECTOR]}}),
        embedded("cohere.embed-english-v3", {"embeddings": [VECTOR]}),
        embedded("amazon.nova-2-multimodal-embeddings-v1:0", {"embeddings": [{"embedding": VECTOR}]}),
        Recording.of(
            Canned.json(RANKED), Expected(scores=[0.25, 0.5]), entry={"target": "cohere.rerank-v3-5:0"}, name="rerank"
        ),
        Recording.of(Canned.json({"inputTokens": 7}), Expected(tokens=7), name="count"),
        Recording.of(Canned.json(CALLING), CALLED, name="call"),
        Recording.of(streamed(events_of(CALLING)), CALLED, name="streamed call"),
        Recording.of(streamed(events_of(reply(text("No"), stop="guardrail_intervened"))), BLOCKED, name="blocked"),
        Recording.of(refusal(429, "ThrottlingException", "Slow down"), THROTTLED, name="throttled"),
        Recording.of(streamed([exception_frame("throttlingException", message="Slow down")]), THROTTLED, name="late"),
    )

    def opts(self, url, secret):
        return {"base_url": url, "region": "us-east-1", "api_key": secret}


class TestBedrockSigned(TestBedrock):
    def opts(self, url, secret):
        keys = dict.fromkeys(("access_key_id", "secret_access_key", "session_token"), secret)
        return {"base_url": url, "region": "us-east-1", **keys}
