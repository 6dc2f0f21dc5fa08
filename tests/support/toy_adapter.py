"""A sound adapter for a made-up vendor, for the tests of the kit to record and to break."""

from types import SimpleNamespace

from modelbay import Embeddings, FinishReason, ProviderFactory, Ranked, Ranking, Secret, Usage, hookimpl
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
        return {"model": self.model, "request": request, "stream": streaming}


class ToyRetriever(ToyLlm):
    """It also embeds, reranks and counts tokens."""

    async def embed_batch(self, request, call):
        rows = await self._rows({"texts": request.texts}, call)
        rows.sort(key=lambda row: required(row, "at", int))
        return Embeddings.of([required(row, "vector", list) for row in rows], Usage(2, 0))

    async def rank_documents(self, request, call):
        rows = await self._rows({"query": request.query, "documents": request.documents}, call)
        return Ranking(tuple(Ranked(required(row, "at", int), required(row, "score", float)) for row in rows))

    async def count_input_tokens(self, request, call):
        return required(await self.fetch("POST", self.url(False), self.whole_body(request, call), call=call), "n", int)

    async def _rows(self, body, call):
        return required(
            await self.fetch("POST", self.url(False), {"model": self.model, **body}, call=call), "rows", list
        )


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
RETRIEVALS = [
    Recording.of(
        Canned.json({"rows": [{"at": 1, "vector": [0.6, 0.8]}, {"at": 0, "vector": [1, 0]}]}),
        Expected(vectors=[[1, 0], [0.6, 0.8]]),
        name="embed",
    ),
    Recording.of(
        Canned.json({"rows": [{"at": 1, "score": 1}, {"at": 0, "score": 0.1}]}),
        Expected(scores=[0.1, 1]),
        name="rerank",
    ),
    Recording.of(Canned.json({"n": 7}), Expected(tokens=7), name="count"),
]
