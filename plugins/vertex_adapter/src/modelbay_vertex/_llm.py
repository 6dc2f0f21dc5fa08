"""Gemini's protocol, and the two services that speak it."""

import re
from abc import abstractmethod
from collections.abc import Mapping
from contextlib import AbstractAsyncContextManager
from typing import Annotated, Self, TypeVar

from pydantic import Field, model_validator

from modelbay import (
    Call,
    CapabilityError,
    DriftError,
    Embeddings,
    EmbedRequest,
    InvalidRequestError,
    LiveConfig,
    LiveSession,
    LlmRequest,
    LlmResponse,
    ModelNotFoundError,
    Reply,
    Secret,
    Settings,
    TruncatedStreamError,
)
from modelbay.wire import HttpLlm, HttpOptions, Json, optional, path_segment, required

from ._cloud import GoogleCloudAuth, GoogleCloudOptions, key_header, written_as
from ._embeddings import check_lengths, gemini_embedding_body, read_embeddings, vertex_embedding_request
from ._profile import PROFILES, GeminiProfile
from ._reply import GeminiReply
from ._request import generate_body, with_tool_invocations
from ._settings import generation_config
from ._shape import GenerateContent

OptionsT = TypeVar("OptionsT", bound="GeminiOptions | VertexOptions")

#: The most requests that one answer may take. At 32,768 tokens each, that is two million tokens.
_MAX_REQUESTS = 64
_COUNTED_ON_VERTEX = ("contents", "systemInstruction", "tools", "generationConfig")
_ApiVersion = Annotated[str, written_as(r"v\d+((alpha|beta)\d*)?", "a version such as v1")]


class GenerateContentLlm(HttpLlm[OptionsT]):
    """What the two services share. A subclass gives the model's `resource`, its `live_url` and the credentials."""

    shapes = (GenerateContent,)
    reply_class = GeminiReply
    # Only ids that the endpoint issued are sent, so the form of the others does not matter.
    valid_call_id = re.compile(r".+")
    valid_tool_name = re.compile(r"[A-Za-z_][A-Za-z0-9_.:-]{0,127}")
    reserved_fields = frozenset({"model", "contents"})
    profiles = PROFILES
    profile: GeminiProfile
    streams_arguments = False

    def __init__(self, model: str, options: OptionsT) -> None:
        # A gateway may decode an escaped slash, and so be led to another resource.
        if "/" in model or "\\" in model:
            raise ValueError("write the model's bare name, such as gemini-3.8-flash, with no path before it")
        super().__init__(model, options)
        self.segment = path_segment(model, safe="@")

    @property
    @abstractmethod
    def resource(self) -> str:
        """The model's full name, ready for a URL."""

    @property
    @abstractmethod
    def live_url(self) -> str: ...

    @property
    def model_url(self) -> str:
        return f"{self.options.root_url}/{self.options.api_version}/{self.resource}"

    def url(self, streaming: bool) -> str:
        return f"{self.model_url}:{'streamGenerateContent?alt=sse' if streaming else 'generateContent'}"

    def body(self, request: LlmRequest, streaming: bool) -> Json:
        config = self.generation_config(request)
        return generate_body(request, self.profile, config, stream_arguments=streaming and self.streams_arguments)

    def generation_config(self, settings: Settings) -> Json:
        stated = self.policy.capabilities
        return generation_config(settings, self.profile, self.capabilities, stated=bool(stated and stated.reasoning))

    def whole_body(self, request: LlmRequest, call: Call) -> Json:
        body = super().whole_body(request, call)
        return with_tool_invocations(body) if self.profile.takes_tool_invocations_flag else body

    def with_extra(self, body: Json, settings: Settings) -> Json:
        merged = super().with_extra(body, settings)
        config = merged.get("generationConfig")
        if isinstance(config, dict) and config.get("candidateCount", 1) != 1:
            raise InvalidRequestError("`extra` may not set 'candidateCount', since a response is one answer")
        return merged

    def new_reply(self, call: Call) -> Reply:
        reply = call.reply
        if isinstance(reply, GeminiReply) and reply.continuation:
            reply.begin_next_request()
            return reply
        return super().new_reply(call)

    async def send_request(self, request: LlmRequest, call: Call) -> LlmResponse:
        """Send the request, and then one more for each continuation token, all read into one reply."""
        body = self.whole_body(request, call)
        reply, response = await self._send_part(body, call, [])
        tokens: list[str] = []
        while response is None or _may_continue(reply.continuation, tokens):
            assert reply.continuation
            tokens.append(reply.continuation)
            await call.next_request(reply.usage)
            continued, response = await self._send_part(body | {"continuationToken": tokens[-1]}, call, tokens)
            if continued is not reply:
                raise DriftError("the reply changed shape between two parts of one answer", partial=reply.partial())
        if reply.flagged:
            _check_thoughts_are_marked(body, response, reply.flagged)
        if not reply.counts_agree:
            call.note("the vendor's total of tokens is not the sum of its counts; the counts are reported")
        return response

    async def _send_part(self, body: Json, call: Call, tokens: list[str]) -> tuple[GeminiReply, LlmResponse | None]:
        """Send one request of an answer. There is no response if the stream broke off where it can be resumed."""
        try:
            response = await self.send_body(body, call)
        except TruncatedStreamError:
            reply = call.reply
            if not (isinstance(reply, GeminiReply) and _may_continue(reply.checkpoint, tokens)):
                raise
            call.note("the stream broke off at a checkpoint, and was resumed")
            reply.continuation = reply.checkpoint
            reply.read_counts()
            if reply.usage is None or reply.usage.total_tokens is None:
                call.note("the request that broke off reported no usage, and is missing from the counts")
                reply.forget_counts()
            return reply, None
        assert isinstance(call.reply, GeminiReply)
        return call.reply, response

    async def count(self, body: Json, call: Call | None = None) -> int:
        """Google's count of the tokens in a body for `countTokens`."""
        return required(await self.fetch("POST", f"{self.model_url}:countTokens", body, call=call), "totalTokens", int)

    def open_live(self, config: LiveConfig) -> AbstractAsyncContextManager[LiveSession]:
        from ._live import open_session

        return open_session(self, config)


def _may_continue(token: str | None, used: list[str]) -> bool:
    return token is not None and token not in used and len(used) + 1 < _MAX_REQUESTS


def _check_thoughts_are_marked(body: Json, response: LlmResponse, flagged: dict[str, int]) -> None:
    """Raise a `DriftError` if the flag `thought` seems to have a new name, so that reasoning is in the answer.

    The signs are that thoughts were asked for and billed, that none came, and that an unknown flag was set on the
    start of the text but not on all of the answer.
    """
    asked = body.get("generationConfig", {}).get("thinkingConfig", {}).get("includeThoughts")
    if asked and response.usage and response.usage.reasoning_tokens and not response.reasoning:
        for flag, characters in flagged.items():
            if characters < len(response.text) or response.tool_calls:
                raise DriftError(f"no part is marked as `thought`, and {flag[:40]!r} may replace that")


class GeminiOptions(HttpOptions):
    """The options of the provider `gemini`."""

    api_key: Secret | None = Field(default=None, description="A Gemini API key.")
    api_version: _ApiVersion = Field(default="v1beta", description="v1beta, or v1, which lacks live sessions.")

    @model_validator(mode="after")
    def _check_access(self) -> Self:
        if not (self.api_key or (self.base_url and self.headers)):
            raise ValueError(
                "set `api_key`, such as env:GEMINI_API_KEY. For a gateway that adds it, set `base_url` and `headers`"
            )
        return self

    @property
    def root_url(self) -> str:
        return self.base_url or "https://generativelanguage.googleapis.com"


class GeminiLlm(GenerateContentLlm[GeminiOptions]):
    """A model on the Gemini API.

    Args:
        model: The model's bare name, such as `gemini-3.8-flash`.
        options: The entry's validated `opts`.

    Raises:
        ValueError: The name has a path before it.
    """

    @property
    def resource(self) -> str:
        return f"models/{self.segment}"

    @property
    def live_url(self) -> str:
        service = f"google.ai.generativelanguage.{self.options.api_version}.GenerativeService"
        return f"{self.options.root_url}/ws/{service}.BidiGenerateContent"

    def auth_headers(self) -> Mapping[str, str]:
        return key_header(self.options.api_key)

    async def embed_batch(self, request: EmbedRequest, call: Call) -> Embeddings:
        if not request.truncate:
            await check_lengths(request.texts, self.profile, lambda body: self.count(body, call))
        body = gemini_embedding_body(request, self.profile, f"models/{self.model}")
        document = await self.fetch("POST", f"{self.model_url}:batchEmbedContents", body, call=call)
        return read_embeddings(document, "batchEmbedContents", request)

    async def count_input_tokens(self, request: LlmRequest, call: Call) -> int:
        # Beside bare `contents`, the system text and tools would not be counted.
        whole = {"model": f"models/{self.model}", **self.whole_body(request, call)}
        return await self.count({"generateContentRequest": whole}, call)

    async def probe(self) -> str:
        model = await self.fetch("GET", self.model_url)
        required(model, "name", str)
        methods = optional(model, "supportedGenerationMethods", list)
        if methods and {"generateContent", "bidiGenerateContent", "embedContent"}.isdisjoint(methods):
            raise ModelNotFoundError(f"{self.model} exists, but serves no generateContent, live sessions or embeddings")
        return "the Gemini API describes this model"


class VertexOptions(GoogleCloudOptions):
    """The options of the provider `vertex`."""

    api_version: _ApiVersion = Field(default="v1beta1", description="v1beta1 or v1.")
    endpoint: Annotated[str, written_as(r"[a-z0-9][a-z0-9-]*", "the endpoint's id alone")] | None = Field(
        default=None, description="The id of a tuned model's endpoint. The target is then its base model."
    )
    stream_tool_arguments: bool = Field(
        default=False, description="Ask for a tool call's arguments in pieces. For Gemini 3 and later."
    )


class VertexLlm(GoogleCloudAuth[VertexOptions], GenerateContentLlm[VertexOptions]):
    """One of Google's models on Vertex AI.

    Args:
        model: The model's bare name, such as `gemini-3.8-flash`.
        options: The entry's validated `opts`.

    Raises:
        ValueError: The name has a path before it.
    """

    def __init__(self, model: str, options: VertexOptions) -> None:
        super().__init__(model, options)
        self.streams_arguments = options.stream_tool_arguments

    @property
    def resource(self) -> str:
        parent, endpoint = self.options.parent, self.options.endpoint
        return f"{parent}endpoints/{endpoint}" if endpoint else f"{parent}publishers/google/models/{self.segment}"

    @property
    def live_url(self) -> str:
        service = f"google.cloud.aiplatform.{self.options.api_version}.LlmBidiService"
        return f"{self.options.root_url}/ws/{service}/BidiGenerateContent"

    @property
    def space(self) -> str:
        # A tuned model's vectors are not those of its base model.
        return self.policy.space or (self.resource if self.options.endpoint else self.model)

    async def embed_batch(self, request: EmbedRequest, call: Call) -> Embeddings:
        method, body = vertex_embedding_request(request, self.profile)
        document = await self.fetch("POST", f"{self.model_url}:{method}", body, call=call)
        return read_embeddings(document, method, request)

    async def count_input_tokens(self, request: LlmRequest, call: Call) -> int:
        body = self.whole_body(request, call)
        if "cachedContent" in body:
            raise CapabilityError("Vertex AI cannot count the tokens of `cachedContent`; count without it")
        return await self.count({key: body[key] for key in _COUNTED_ON_VERTEX if key in body}, call)

    async def probe(self) -> str | None:
        if self.capabilities.embed:
            return None
        if self.capabilities.live:
            # A live model counts no tokens. Opening a session generates none.
            async with self.open_live(LiveConfig(modality="audio")):
                return "Vertex AI opened a live session with this model"
        await self.count({"contents": [{"role": "user", "parts": [{"text": "Hello"}]}]})
        return "Vertex AI counted tokens for this model"
