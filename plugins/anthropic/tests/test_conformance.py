from modelbay import Usage
from modelbay.testing import Canned, Expected, ExpectedCall, Recording
from modelbay.testing.conformance import Conformance
from support.anthropic_replies import around, error, events_of, message, streamed, text, thinking, tool_use

CACHED = {"input_tokens": 4, "cache_read_input_tokens": 6, "output_tokens": 5}
CALLING = message(thinking(), text("Héllo"), tool_use(city="Oslo"), stop="tool_use", usage=CACHED)
CALLED = Expected(
    text="Héllo",
    reasoning="Hmm",
    tool_calls=(ExpectedCall("weather", {"city": "Oslo"}),),
    finish_reason="tool_calls",
    usage=Usage(10, 5, cached_tokens=6),
)
REFUSED = Expected(text="No", finish_reason="safety", usage=Usage(10, 5))
BUSY = error("overloaded_error", "Too busy")


class TestAnthropic(Conformance):
    provider = "anthropic"
    recordings = (
        Recording.of(Canned.json(CALLING), CALLED, name="call"),
        Recording.of(streamed(events_of(CALLING)), CALLED, name="streamed call"),
        Recording.of(streamed(events_of(message(text("No"), stop="refusal"))), REFUSED, name="streamed refusal"),
        Recording.of(Canned.json(BUSY, 529), Expected(error="ServerError", message="Too busy"), name="busy"),
        Recording.of(streamed(around(BUSY)), Expected(error="ServerError", message="Too busy"), name="streamed busy"),
        Recording.of(Canned.json({"input_tokens": 7}), Expected(tokens=7), name="count"),
    )


class TestAnthropicOnVertex(TestAnthropic):
    def opts(self, url, secret):
        return {"base_url": url, "project": "acme", "access_token": secret}
