"""pydantic-ai's settings, tools and output modes as an `LlmRequest`."""

import re
from collections.abc import Mapping
from dataclasses import fields
from typing import Any

from pydantic_ai.exceptions import UserError
from pydantic_ai.models import ModelRequestParameters
from pydantic_ai.native_tools import AbstractNativeTool, WebSearchTool
from pydantic_ai.output import OutputObjectDefinition
from pydantic_ai.settings import ModelSettings, ToolChoice, ToolOrOutput
from pydantic_ai.tools import ToolDefinition

from modelbay._values import CodeExecution, Json, LlmRequest, Message, OutputSchema, Tool, WebSearch


class CatalogModelSettings(ModelSettings, total=False):
    """pydantic-ai's settings, and the keywords of `generate` that they lack.

    Attributes:
        modelbay_tags: The call's `tags`, for the meter and budgets.
        modelbay_extra: Vendors' own request fields, by provider or entry name.
        modelbay_reasoning_budget: The most tokens to spend on reasoning.
        modelbay_logprobs: Ask for log probabilities, with this many alternatives for each token.
    """

    modelbay_tags: Mapping[str, str]
    modelbay_extra: dict[str, Json]
    modelbay_reasoning_budget: int
    modelbay_logprobs: int


#: The field of `LlmRequest` for each setting that maps to one.
_FIELDS = {
    "max_tokens": "max_tokens",
    "temperature": "temperature",
    "top_p": "top_p",
    "top_k": "top_k",
    "seed": "seed",
    "presence_penalty": "presence_penalty",
    "frequency_penalty": "frequency_penalty",
    "stop_sequences": "stop",
    "parallel_tool_calls": "parallel_tool_calls",
    "citations": "citations",
    "modelbay_extra": "extra",
    "modelbay_reasoning_budget": "reasoning_budget",
    "modelbay_logprobs": "logprobs",
}
_READ_ELSEWHERE = {"tool_choice", "timeout", "modelbay_tags"}
_APPLIED_BY_HOST = {"request_timeout", "first_event_timeout", "framing_announcement"}
_FIXES = {
    "max_retries": "set `retries` on the catalog entry",
    "extra_headers": "headers belong in the catalog entry's `opts`",
}
_VENDOR_FIELD_FIX = "send a vendor's own field as modelbay_extra={'provider': {'field': value}}"
_NATIVE_TOOL_FIELDS = {"kind", "optional", "max_uses", "allowed_domains", "blocked_domains"}


def request_of(
    history: list[Message], instructions: list[str], settings: Json, parameters: ModelRequestParameters
) -> LlmRequest:
    """The request, from settings and parameters that have been through `Model.prepare_request`."""
    options = _options(settings)
    if isinstance(parameters.thinking, bool):
        options["reasoning_effort"] = "medium" if parameters.thinking else "none"
    elif parameters.thinking:
        options["reasoning_effort"] = parameters.thinking

    system_count = next((index for index, message in enumerate(history) if message.role != "system"), len(history))
    system = [*history[:system_count], *map(Message.system, instructions)]
    if parameters.cache not in (None, False):
        cache = parameters.cache if isinstance(parameters.cache, dict) else {"retention": parameters.cache}
        if cache.get("messages", True):
            options["cache"] = "long" if cache.get("retention") == "1h" else "short"
        elif system:
            system[-1] = system[-1].replace(cache=True)

    offered, choice = _tools(settings.get("tool_choice"), parameters)
    if not offered:
        options.pop("parallel_tool_calls", None)
    tools = [Tool(tool.name, tool.description or "", tool.parameters_json_schema, tool.strict) for tool in offered]
    if parameters.output_mode == "native" and parameters.output_object:
        options["output"] = _output(parameters.output_object)
    return LlmRequest(
        (*system, *history[system_count:]),
        tools=(*tools, *map(_vendor_tool, parameters.native_tools)),
        tool_choice=choice,
        **options,
    )


def call_options(settings: Json) -> Json:
    """The keywords of `agenerate` that are no part of the request."""
    timeout = settings.get("timeout")
    if not isinstance(timeout, int | float | None):
        raise UserError("a catalog model takes `timeout` as a number of seconds, for the whole call")
    return {"timeout": timeout, "tags": settings.get("modelbay_tags")}


def _options(settings: Json) -> Json:
    options: Json = {}
    for name, value in settings.items():
        if name in _FIELDS:
            options[_FIELDS[name]] = value
        elif name == "max_retries" and value == 0:
            pass  # `RetryOnModelErrors` sets this to turn off a vendor SDK's retries, and there is no SDK
        elif value is not None and name not in _READ_ELSEWHERE and name not in _APPLIED_BY_HOST:
            fix = _FIXES.get(name, _VENDOR_FIELD_FIX)
            raise UserError(f"a catalog model cannot honour the setting {name!r}; {fix}")
    return options


def _tools(choice: ToolChoice, parameters: ModelRequestParameters) -> tuple[list[ToolDefinition], str | None]:
    """The tools to offer, and the `tool_choice`. A choice of several tools offers only those."""
    functions, outputs = parameters.declared_function_tools, parameters.output_tools
    if choice in ("none", []):
        return (outputs, None) if outputs or not functions else (functions, "none")
    if choice == "required":
        return [*functions, *outputs], "required"
    if isinstance(choice, list):
        return _named(choice, [*functions, *outputs]), "required"
    if isinstance(choice, ToolOrOutput):
        return [*_named(choice.function_tools, functions), *outputs], None
    if choice not in (None, "auto"):
        raise UserError(f"`tool_choice` is auto, none, required, a list of names or a ToolOrOutput, not {choice!r}")
    return [*functions, *outputs], None


def _named(names: list[str], tools: list[ToolDefinition]) -> list[ToolDefinition]:
    chosen = [tool for tool in tools if tool.name in names]
    if names and not chosen:
        raise UserError(f"`tool_choice` names {names}, but the tools are {[tool.name for tool in tools]}")
    return chosen


def _output(wanted: OutputObjectDefinition) -> OutputSchema:
    described = {"description": wanted.description} if wanted.description else {}
    name = re.sub(r"[^\w-]", "_", wanted.name or "output", flags=re.ASCII)[:64]
    return OutputSchema({**wanted.json_schema, **described}, name, wanted.strict)


def _vendor_tool(tool: AbstractNativeTool) -> Any:
    for field in fields(tool):
        if field.name not in _NATIVE_TOOL_FIELDS and getattr(tool, field.name) != field.default:
            raise UserError(f"a catalog model cannot honour `{field.name}` of {type(tool).__name__}; leave it out")
    if not isinstance(tool, WebSearchTool):
        return CodeExecution()
    if tool.allowed_domains == []:
        raise UserError("an empty `allowed_domains` allows no search; name a domain, or leave the tool out")
    return WebSearch(
        max_uses=tool.max_uses, allowed_domains=tool.allowed_domains or (), blocked_domains=tool.blocked_domains or ()
    )
