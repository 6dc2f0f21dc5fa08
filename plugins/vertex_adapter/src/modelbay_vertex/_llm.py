"""Gemini's protocol, and the two services that speak it."""

import re
from abc import abstractmethod
from collections.abc import Mapping
from contextlib import AbstractAsyncContextManager
from typing import Annotated, ClassVar, Self, TypeVar

from pydantic import Field, model_validator

from modelbay import (
    Call,
    Capabilities,
    DriftError,
    InvalidRequestError,
    LiveConfig,
    LiveSession,
    LlmRequest,
    LlmResponse,
    ModelNotFoundError,
    Reply,
    Secret,
    Settings,
)
from modelbay.wire import HttpLlm, HttpOptions, Json, optional, path_segment, required

from ._cloud import GoogleCloudAuth, GoogleCloudOptions, key_header, written_as
from ._models import Traits
from ._request import generate_body
from ._shape import GeminiReply, GenerateContent

OptionsT = TypeVar("OptionsT", bound="GeminiOptions | VertexOptions")

#: Of one answer. At 32,768 tokens a request, that is two million.
_MAX_REQUESTS = 64
_ApiVersion = Annotated[str, written_as(r"v\d+((alpha|beta)\d*)?", "a version such as v1")]


class GenerateContentLlm(HttpLlm[OptionsT]):
    shapes = (GenerateContent,)
    # Only ids that the endpoint issued are sent, so the form of the others does not matter.
    valid_call_id = re.compile(r".+")
    reserved_fields = frozenset({"model", "contents"})
    flash_ignores_sampling_from: ClassVar[tuple[int, int]]
    streams_arguments = False

    def __init__(self, model: str, options: OptionsT) -> None:
        # A gateway may decode an escaped slash, and so be led to another resource.
        if "/" in model or "\\" in model:
            raise ValueError("write the model's bare name, such as gemini-2.5-flash, with no path before it")
        super().__init__(model, options)
        self.segment = path_segment(model, safe="@")
        self.traits = Traits(model)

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

    def known_capabilities(self) -> Capabilities:
        return self.traits.capabilities(self.flash_ignores_sampling_from)

    def body(self, request: LlmRequest, streaming: bool) -> Json:
        stream_arguments = streaming and self.streams_arguments
        return generate_body(request, self.traits, self.thinking(request), stream_arguments=stream_arguments)

    def thinking(self, settings: Settings) -> Json | None:
        stated = self.policy.capabilities
        return self.traits.thinking(settings, self.capabilities.reasoning, stated=bool(stated and stated.reasoning))

    def with_extra(self, body: Json, settings: Settings) -> Json:
        merged = super().with_extra(body, settings)
        config = merged.get("generationConfig")
        if isinstance(config, dict) and config.get("candidateCount", 1) != 1:
            raise InvalidRequestError("`extra` may not set 'candidateCount', since a response is one answer")
        return merged

    def new_reply(self, call: Call) -> Reply:
        reply = call.reply
        if isinstance(reply, GeminiReply) and reply.continuation:
            reply.go_on()
            return reply
        call.reply = GeminiReply(
            self.model,
            self.origin,
            streaming=call.streaming,
            require_usage=self.policy.require_usage,
            profile=self.profile,
        )
        return call.reply

    async def complete(self, request: LlmRequest, call: Call) -> LlmResponse:
        body = self.whole_body(request, call)
        response = await self.send_body(body, call)
        reply = call.reply
        assert isinstance(reply, GeminiReply)
        tokens: list[str] = []
        while reply.continuation and reply.continuation not in tokens and len(tokens) + 1 < _MAX_REQUESTS:
            tokens.append(reply.continuation)
            await call.next_request(reply.usage)
            response = await self.send_body(body | {"continuationToken": reply.continuation}, call)
            if call.reply is not reply:
                raise DriftError("the reply changed shape between two parts of one answer", partial=reply.partial())
        if not reply.counts_agree:
            call.note("the vendor's total of tokens is not the sum of its counts; the counts are reported")
        return response

    def open_live(self, config: LiveConfig) -> AbstractAsyncContextManager[LiveSession]:
        from ._live import open_session

        return open_session(self, config)


class GeminiOptions(HttpOptions):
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
    """A model on the Gemini API."""

    flash_ignores_sampling_from = (3, 5)

    @property
    def resource(self) -> str:
        return f"models/{self.segment}"

    @property
    def live_url(self) -> str:
        service = f"google.ai.generativelanguage.{self.options.api_version}.GenerativeService"
        return f"{self.options.root_url}/ws/{service}.BidiGenerateContent"

    def auth_headers(self) -> Mapping[str, str]:
        return key_header(self.options.api_key)

    async def probe(self) -> str:
        model = await self.fetch("GET", self.model_url)
        required(model, "name", str)
        methods = optional(model, "supportedGenerationMethods", list)
        if methods and "generateContent" not in methods and "bidiGenerateContent" not in methods:
            raise ModelNotFoundError(f"{self.model} exists, but serves neither generateContent nor live sessions")
        return "the Gemini API describes this model"


class VertexOptions(GoogleCloudOptions):
    api_version: _ApiVersion = Field(default="v1beta1", description="v1beta1 or v1.")
    endpoint: Annotated[str, written_as(r"[a-z0-9][a-z0-9-]*", "the endpoint's id alone")] | None = Field(
        default=None, description="The id of a tuned model's endpoint. The target is then its base model."
    )
    stream_tool_arguments: bool = Field(
        default=False, description="Ask for a tool call's arguments in pieces. For Gemini 3 and later."
    )


class VertexLlm(GoogleCloudAuth[VertexOptions], GenerateContentLlm[VertexOptions]):
    """One of Google's models on Vertex AI."""

    flash_ignores_sampling_from = (3, 6)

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

    async def probe(self) -> str:
        if self.capabilities.live:
            # A live model counts no tokens. Opening a session generates none.
            async with self.open_live(LiveConfig(modality="audio")):
                return "Vertex AI opened a live session with this model"
        body = {"contents": [{"role": "user", "parts": [{"text": "Hello"}]}]}
        required(await self.fetch("POST", f"{self.model_url}:countTokens", body), "totalTokens", int)
        return "Vertex AI counted tokens for this model"
