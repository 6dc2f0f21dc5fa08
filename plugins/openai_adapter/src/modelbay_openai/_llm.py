"""What Chat Completions and the Responses API have in common."""

import re
from collections.abc import Iterator, Mapping
from contextlib import AbstractAsyncContextManager
from functools import cached_property
from typing import Any, ClassVar

from modelbay import (
    Call,
    Capabilities,
    CapabilityError,
    Embeddings,
    EmbedRequest,
    InvalidOutputError,
    InvalidRequestError,
    LiveConfig,
    LiveSession,
    LlmRequest,
    LlmResponse,
    Media,
    OutputSchema,
    ProtocolError,
    Settings,
    Tool,
    ToolCall,
    ToolResult,
)
from modelbay.wire import HttpLlm, Json, encode, parse_json, path_segment

from ._embeddings import cut_to_fit, embeddings_body, read_embeddings
from ._errors import classify
from ._hosts import Host
from ._options import ServerOptions
from ._profile import PROFILES
from ._strict import WRAPPER, rewrite

#: Fields with which some server or gateway picks another model, at any depth.
_ROUTING_FIELDS = frozenset(
    {"model", "models", "fallbacks", "context_window_fallbacks", "content_policy_fallbacks", "preset"}
    | {"deployment_id", "api_base", "base_url", "user_config"}
)
#: Fields in which those names mean something else.
_FREE_FIELDS = ("metadata", "moderation", "properties", "$defs", "chat_template_kwargs")


class FamilyLlm(HttpLlm[ServerOptions]):
    """A model behind either API, on any `host`."""

    #: The API's path under `base_url`.
    path: ClassVar[str]
    #: Whether a strict schema must follow OpenAI's rules. A server that enforces any schema needs no rewrite.
    rewrites_schemas: ClassVar[bool] = True
    profiles = PROFILES
    additive_fields = frozenset({"tools", "include"})
    reserved_fields = frozenset(
        {"stream", "messages", "input", "functions", "function_call", "background", "n", "n_cmpl"}
    )

    def __init__(self, model: str, options: ServerOptions, host: Host | None = None) -> None:
        self.host = host or Host(model, options)
        super().__init__(model, options, self.host.auth)

    @cached_property
    def origin(self) -> str:
        # A gateway serves many vendors from one host, and neither API reads the other's state.
        return f"{super().origin}/{self.path}/{self.model}"

    @property
    def base_model(self) -> str:
        return self.host.base_model

    def url(self, streaming: bool) -> str:
        return self.host.url(self.path)

    def auth_headers(self) -> Mapping[str, str]:
        return {**super().auth_headers(), **self.host.headers}

    def known_capabilities(self) -> Capabilities:
        return self.host.capabilities

    async def probe(self) -> str:
        return await self.host.probe(self)

    async def embed_batch(self, request: EmbedRequest, call: Call) -> Embeddings:
        async def embed(batch: EmbedRequest) -> Embeddings:
            body = embeddings_body(self.model, batch, base64=self.profile.embedding_base64)
            return read_embeddings(await self.post(self.host.url("embeddings"), body, call))

        return await cut_to_fit(request, embed)

    async def post(self, url: str, body: Json, call: Call) -> Any:
        """The JSON that another endpoint of the server answers. A gateway may report an error with a 200."""
        document = await self.fetch("POST", url, body, call=call)
        if type(document) is dict and document.get("error") and (error := classify(200, document, {})):
            raise self.clean(self.profile.classify(error))
        return document

    def open_live(self, config: LiveConfig) -> AbstractAsyncContextManager[LiveSession]:
        from ._realtime import open_session

        if self.host.transcription_model is None:
            return super().open_live(config)
        url = f"{self.host.realtime_url()}?model={path_segment(self.model)}"
        return open_session(self, url, config, self.host.transcription_model)

    def with_extra(self, body: Json, settings: Settings) -> Json:
        if settings.extra and (field := next(_routing_fields(self.extra_fields(settings)), None)):
            raise InvalidRequestError(f"`extra` may not set {field!r}: the catalog picks the model")
        return super().with_extra(body, settings)

    async def complete(self, request: LlmRequest, call: Call) -> LlmResponse:
        response = await super().complete(request, call)
        strict = {tool.name: tool for tool in request.tools if tool.strict}
        if not (strict and self.rewrites_schemas):
            return response
        parts = [
            part.replace(arguments=rewrite(strict[part.name].parameters).without_added_nulls(part.arguments))
            if type(part) is ToolCall and part.name in strict
            else part
            for part in response.message.parts
        ]
        return response.replace(message=response.message.replace(parts=tuple(parts)))

    def function(self, tool: Tool) -> Json:
        """A tool's declaration, without its `type`."""
        function: Json = {"name": tool.name, "parameters": tool.parameters}
        if "$ref" in tool.parameters and self.rewrites_schemas:  # the root must be an object itself
            function["parameters"] = rewrite(tool.parameters).source
        if tool.description:
            function["description"] = tool.description
        if tool.strict is not None:
            function["strict"] = tool.strict
            if tool.strict and self.rewrites_schemas:
                rewritten = rewrite(tool.parameters)
                if rewritten.wrapped:
                    raise CapabilityError(f"the parameters of the strict tool {tool.name!r} must be an object")
                function["parameters"] = rewritten.strict_schema(f"the tool {tool.name!r}")
        return function

    def json_schema(self, output: OutputSchema) -> Json:
        """The declaration of structured output, without its `type`."""
        schema, strict = output.schema, output.strict
        if self._rewrites(output):
            rewritten = rewrite(schema)
            strict = not rewritten.obstacle if strict is None else strict
            schema = rewritten.strict_schema("the output") if strict else rewritten.source
        name = re.sub(r"[^A-Za-z0-9_-]", "_", output.name)[:64]
        return {"name": name, "schema": schema} | ({} if strict is None else {"strict": strict})

    def parse_output(self, response: LlmResponse, output: OutputSchema) -> Any:
        text = response.text
        if not self._rewrites(output):
            return output.parse(text)
        rewritten = rewrite(output.schema)
        try:
            written = value = parse_json(text)
            if output.strict is not False:
                value = rewritten.without_added_nulls(value)
        except (ProtocolError, RecursionError):
            return output.parse(text)
        if rewritten.wrapped:
            if type(value) is not dict or WRAPPER not in value:
                raise InvalidOutputError(f"the reply does not fit the schema {output.name!r}: $.{WRAPPER} is missing")
            value = value[WRAPPER]
        return output.parse(text if value == written else encode(value).decode())

    def cache_fields(self, request: LlmRequest) -> Json:
        """Caching is automatic; these only steer it."""
        fields: Json = {}
        if request.cache_key and self.host.first_party:
            fields["prompt_cache_key"] = request.cache_key
        if request.cache == "long" and self.host.caching == "retention":
            fields["prompt_cache_retention"] = "24h"
        return fields

    def _rewrites(self, output: OutputSchema) -> bool:
        return self.host.first_party or bool(output.strict and self.rewrites_schemas)


def file_name(media: Media) -> str:
    """The vendor wants a name for every file, and goes by its extension."""
    from mimetypes import guess_extension

    return media.filename or f"document{guess_extension(media.mime_type) or ''}"


def result_text(result: ToolResult) -> str:
    """The protocols have no flag for a failed tool, so the text says it."""
    return f"Error: {result.content}" if result.is_error else result.content


def _routing_fields(node: object) -> Iterator[str]:
    if isinstance(node, list | tuple):
        for item in node:
            yield from _routing_fields(item)
    elif isinstance(node, dict):
        for key, value in node.items():
            if str(key).casefold() in _ROUTING_FIELDS:
                yield key
            elif key not in _FREE_FIELDS:
                yield from _routing_fields(value)
