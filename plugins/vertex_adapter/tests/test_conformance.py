from modelbay import FinishReason, Usage
from modelbay.testing import Canned, Expected, ExpectedCall, Recording
from modelbay.testing.conformance import Conformance
from support.google_wire import USAGE, answer, call, chunk, failure

TEXT = Expected(text="Héllo", finish_reason=FinishReason.STOP, usage=Usage(10, 5))
THINKING = Expected(
    reasoning="Hm",
    tool_calls=(ExpectedCall("weather", {"city": "Oslo"}),),
    finish_reason=FinishReason.TOOL_CALLS,
    usage=Usage(10, 35),
)
THOUGHT = {"text": "Hm", "thought": True}
CALL = call("weather", {"city": "Oslo"}, "c2ln")
COUNTS = USAGE | {"thoughtsTokenCount": 30, "totalTokenCount": 45}
BLOCKED = {"promptFeedback": {"blockReason": "SAFETY"}, "usageMetadata": {"promptTokenCount": 7, "totalTokenCount": 7}}


class TestGemini(Conformance):
    provider = "gemini"
    # Answer text has no `thought` key, so a text part with another flag beside it reads as answer text.
    optional_keys = ("thought",)
    recordings = (
        Recording.of(Canned.json(answer("Héllo")), TEXT, name="text"),
        Recording.of(Canned.events([chunk("Hé"), chunk("l"), answer("lo")]), TEXT, name="streamed text"),
        Recording.of(Canned.json(answer(THOUGHT, CALL, usage=COUNTS)), THINKING, name="call"),
        Recording.of(
            Canned.events([chunk(THOUGHT), chunk(CALL), answer("", usage=COUNTS)]), THINKING, name="streamed call"
        ),
        Recording.of(Canned.json({"totalTokens": 7}), Expected(tokens=7), name="count"),
        Recording.of(
            Canned.json({"embeddings": [{"values": [1, 0]}, {"values": [0, 1]}]}),
            Expected(vectors=[[1, 0], [0, 1]]),
            entry={"target": "gemini-embedding-001"},
            name="vectors",
        ),
        Recording.of(
            Canned.json(BLOCKED), Expected(finish_reason=FinishReason.SAFETY, usage=Usage(7, 0)), name="blocked"
        ),
        Recording.of(
            Canned.json(failure(404, "NOT_FOUND", "No such model"), 404),
            Expected(error="ModelNotFoundError", message="No such model"),
            name="unknown model",
        ),
    )


class TestVertex(TestGemini):
    provider = "vertex"

    def opts(self, url, secret):
        return {"base_url": url, "project": "acme", "access_token": secret}
