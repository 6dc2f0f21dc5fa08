"""A sound adapter for a made-up vendor, for the tests of the kit to record and to break."""

from types import SimpleNamespace

from modelbay import FinishReason, ProviderFactory, Secret, Usage, hookimpl
from modelbay.testing import Canned, Expected, ExpectedCall, Recording
from modelbay.wire import HttpLlm, HttpOptions, ResponseShape, optional, required

REASONS = {"done": FinishReason.STOP, "call": FinishReason.TOOL_CALLS}


class ToyOptions(HttpOptions):
    api_key: Secret | None = None


class ToyV1(ResponseShape):
    name, version = "toy", "v1"
    text_key = "say"

    def read(self, document):
        self.reply.text(required(document, self.text_key, str))
        if call := optional(document, "call", dict):
            self.reply.tool_call(None, required(call, "name", str), required(call, "with", dict))
        if reason := optional(document, "end", str):
            self.reply.finish(reason, REASONS.get(reason))
            self.reply.usage = Usage(required(document, "in", int), required(document, "out", int))
            self.ended = True

    def feed(self, event, document):
        self.read(document)


class ToyV2(ToyV1):
    version, text_key = "v2", "said"


class ToyLlm(HttpLlm):
    shapes = (ToyV1,)

    def url(self, streaming):
        return f"{self.options.base_url}/talk"

    def auth_headers(self):
        return {"x-key": self.options.api_key.reveal()} if self.options.api_key else {}

    def body(self, request, streaming):
        return {"prompt": request.messages[-1].text, "stream": streaming}


def toy_provider(build=ToyLlm):
    return SimpleNamespace(modelbay_provider_factory=hookimpl(lambda: ProviderFactory(ToyOptions, build)))


END = {"end": "done", "in": 3, "out": 2}
GREETING = Expected(text="Héllo", finish_reason=FinishReason.STOP, usage=Usage(3, 2))
CALL = Expected(tool_calls=(ExpectedCall("f", {"say": {"x": 1}}),), finish_reason=FinishReason.TOOL_CALLS)
RECORDINGS = [
    Recording.of(Canned.json({"say": "Héllo", **END}), GREETING, name="plain"),
    Recording.of(Canned.events([{"say": "Hé"}, {"say": "llo"}, {"say": "", **END}]), GREETING, name="stream"),
    Recording.of(
        Canned.json({"say": "", "call": {"name": "f", "with": {"say": {"x": 1}}}, **END, "end": "call"}),
        CALL,
        name="call",
    ),
    Recording.of(
        Canned.json({"error": {"message": "Too fast"}}, 429),
        Expected(error="RateLimitError", message="Too fast"),
        name="throttled",
    ),
]
