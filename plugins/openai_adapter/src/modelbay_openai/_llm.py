"""What Chat Completions and the Responses API have in common."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

from modelbay import (
    Call,
    Capabilities,
    CapabilityError,
    Embeddings,
    EmbedRequest,
    InvalidRequestError,
    LiveConfig,
    LiveSession,
    LlmRequest,
    LlmResponse,
    Media,
    ModelNotFoundError,
    OutputSchema,
    Ranking,
    Request,
    RerankRequest,
    Settings,
    Text,
    Tool,
    ToolResult,
)
from modelbay.wire import HttpLlm, Json, path_segment, schema_instruction, with_instruction

from ._errors import post
from ._functions import function, rewritten_functions
from ._hosts import Host
from ._options import PROFILE_OPTIONS, ServerOptions
from ._output import is_answer, restore_arguments, restore_output
from ._profile import PROFILES, Api, FamilyProfile, ToolForm
from ._rerank import read_ranking, rerank_body
from ._strict import Rewrite, rewrite

#: Fields with which some server or gateway picks another model, at any depth.
_ROUTING_FIELDS = frozenset(
    {"model", "models", "fallbacks", "context_window_fallbacks", "content_policy_fallbacks", "preset"}
    | {"deployment_id", "api_base", "base_url", "user_config"}
)
#: Fields that hold the caller's own keys, where those names pick nothing.
_FREE_FIELDS = ("metadata", "moderation", "properties", "$defs", "chat_template_kwargs")


class _SentSchema(NamedTuple):
    """An output schema as the server gets it. `rewritten` is set if the answer must be rewritten back."""

    schema: Json
    strict: bool | None
    rewritten: Rewrite | None


class FamilyLlm(HttpLlm[ServerOptions]):
    """A model behind either API, on any `host`."""

    api: ClassVar[Api]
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

    @cached_property
    def profile(self) -> FamilyProfile:
        profile = self.profiles.lookup(self.base_model, self.policy.provider, self.policy.profile)
        options = vars(self.options)
        stated = {name: options[name] for name in PROFILE_OPTIONS if options.get(name) is not None}
        return profile.replace(**stated) if stated else profile

    @property
    def tool_forms(self) -> Mapping[str, ToolForm]:
        """How this API asks for the tools that the vendor runs."""
        return self.profile.vendor_tools.get(self.api, {})

    def url(self, streaming: bool) -> str:
        return self.host.url(self.path)

    def auth_headers(self) -> Mapping[str, str]:
        return {**super().auth_headers(), **self.host.headers}

    def known_capabilities(self) -> Capabilities:
        forms = self.tool_forms
        return Capabilities(web_search="web_search" in forms, code_execution="code_execution" in forms)

    def check_capabilities(self, request: Request) -> None:
        if isinstance(request, LlmRequest):
            for tool in request.vendor_tools:
                apis = [api for api, forms in self.profile.vendor_tools.items() if tool.capability in forms]
                if apis and self.api not in apis and hasattr(self.options, "api"):
                    raise CapabilityError(f"this API lacks {tool.capability}; try the option `api: {apis[0]}`")
        super().check_capabilities(request)

    def check_effort(self, effort: str | None) -> None:
        """Raise a `CapabilityError` if the profile lists the model's efforts, and `effort` is not among them."""
        efforts = self.profile.reasoning_efforts
        if effort and efforts and effort not in efforts:
            raise CapabilityError(f"this model's `reasoning_effort` is one of {', '.join(efforts)}, not {effort}")

    async def probe(self) -> str | None:
        return await self.host.probe(self)

    async def embed_batch(self, request: EmbedRequest, call: Call) -> Embeddings:
        return await self.host.embed(self, request, call)

    async def rank_documents(self, request: RerankRequest, call: Call) -> Ranking:
        return read_ranking(await post(self, self.host.url("rerank"), rerank_body(self.model, request), call))

    async def count_at(self, url: str, body: Json, call: Call) -> Any:
        """Post `body` to an endpoint that counts tokens, and return its JSON.

        Raises:
            CapabilityError: The server has no such endpoint: it answers with a 404 that names no model.
        """
        try:
            return await post(self, url, body, call)
        except ModelNotFoundError as error:
            if "model" in error.message.lower() or "deployment" in error.message.lower():
                raise
        raise CapabilityError("this server has no endpoint that counts tokens")

    def open_live(self, config: LiveConfig) -> AbstractAsyncContextManager[LiveSession]:
        from ._realtime import open_session

        if self.host.transcription_model is None:
            return super().open_live(config)
        url = f"{self.host.realtime_url()}?model={path_segment(self.model)}"
        return open_session(self, url, config, self.host.transcription_model)

    def with_extra(self, body: Json, settings: Settings) -> Json:
        field = next(_routing_fields(self.extra_fields(settings)), None) if settings.extra else None
        if field:
            raise InvalidRequestError(f"`extra` may not set {field!r}: the catalog picks the model")
        return super().with_extra(body, settings)

    async def send_request(self, request: LlmRequest, call: Call) -> LlmResponse:
        if request.output is None and not request.tools:
            return await super().send_request(request, call)
        output = request.output and self.sent_schema(request.output)
        strict = {
            tool.name: rewrite(tool.parameters) for tool in request.tools if tool.strict and self.rewrites_schemas
        }
        strict = {name: rewritten for name, rewritten in strict.items() if rewritten.added_nulls}
        if strict or (output and output.rewritten):
            call.hold_output()  # the deltas would show the rewritten form
        response = await super().send_request(request, call)
        if output and output.rewritten:
            response = restore_output(response, output.rewritten, strict=bool(output.strict))
        return restore_arguments(response, strict) if strict else response

    def functions(self, tools: Sequence[Tool]) -> list[Json]:
        """The tools' declarations, without their `type`."""
        return rewritten_functions(tools) if self.rewrites_schemas else [function(tool) for tool in tools]

    @property
    def enforces_schemas(self) -> bool:
        """Whether the server takes an output's schema. If not, the model is told it."""
        return self.profile.output_mode == "json_schema"

    def sent_schema(self, output: OutputSchema) -> _SentSchema:
        """The output's schema in the form that the profile's `output_schemas` and the output's `strict` ask for.

        Raises:
            CapabilityError: The output is to be strict, and strict mode cannot express its schema.
        """
        form = self.profile.output_schemas
        strict = output.strict if self.enforces_schemas else False
        if self.enforces_schemas and form == "as-is" and not (strict and self.rewrites_schemas):
            return _SentSchema(output.schema, strict, None)
        rewritten = rewrite(output.schema)
        if strict is None and form == "strict":
            strict = not rewritten.obstacle
        schema = rewritten.strict_schema("the output") if strict else rewritten.source
        changes_answer = rewritten.wrapped or (strict and rewritten.added_nulls)
        return _SentSchema(schema, strict, rewritten if changes_answer else None)

    def with_schema_instruction(self, request: LlmRequest) -> LlmRequest:
        """`request`, with its output's schema in the system text if the server cannot enforce one."""
        if request.output is None or self.enforces_schemas:
            return request
        return with_instruction(request, schema_instruction(self.sent_schema(request.output).schema))

    def json_schema(self, output: OutputSchema) -> Json:
        """The declaration of structured output, without its `type`."""
        schema, strict, _ = self.sent_schema(output)
        name = re.sub(r"[^A-Za-z0-9_-]", "_", output.name)[:64]
        return {"name": name, "schema": schema} | ({} if strict is None else {"strict": strict})

    def parse_output(self, response: LlmResponse, output: OutputSchema) -> Any:
        parts = response.message.parts
        return output.parse("".join([part.text for part in parts if isinstance(part, Text) and is_answer(part)]))

    def cache_fields(self, request: LlmRequest) -> Json:
        """The body's fields for `cache_key` and `cache`. The vendor caches without them too."""
        fields: Json = {}
        if request.cache_key and self.profile.cache_key:
            fields["prompt_cache_key"] = request.cache_key
        if request.cache == "long" and self.profile.caching == "retention":
            fields["prompt_cache_retention"] = "24h"
        return fields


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
