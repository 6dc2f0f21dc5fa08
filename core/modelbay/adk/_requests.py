"""ADK's request, as modelbay's."""

from __future__ import annotations

from typing import Any

from google.adk.models.llm_request import LlmRequest as AdkRequest
from google.genai import types

from modelbay._calls import BaseLlm
from modelbay._values import CodeExecution, Json, LlmRequest, Message, OutputSchema, Tool, WebSearch

from ._contents import instruction_of, messages_of
from ._fields import allow_only, untranslatable
from ._google import extra_for, is_google, wire_form
from ._schemas import json_schema_of

SETTINGS = {
    "max_output_tokens": "max_tokens",
    "temperature": "temperature",
    "top_p": "top_p",
    "top_k": "top_k",
    "seed": "seed",
    "presence_penalty": "presence_penalty",
    "frequency_penalty": "frequency_penalty",
    "stop_sequences": "stop",
}
_CONFIG = frozenset(
    {
        *SETTINGS,
        *("system_instruction", "tools", "tool_config", "thinking_config", "http_options"),
        *("response_mime_type", "response_schema", "response_json_schema"),
        *("candidate_count", "response_modalities", "response_logprobs", "logprobs"),
        *("safety_settings", "labels", "cached_content"),
        "automatic_function_calling",  # steers google-genai's own tool loop; ADK runs the tools
    }
)
# ADK fills in what a tool returns from its annotations. No protocol but Google's has a place for that.
_DECLARATION = frozenset(
    {"name", "description", "parameters", "parameters_json_schema", "response", "response_json_schema"}
)
#: The built-in tools that google-genai's types write just as Google reads them.
_GOOGLE_TOOLS = frozenset(
    {
        "google_search",
        "code_execution",
        "url_context",
        "google_maps",
        "enterprise_web_search",
        "retrieval",
        "file_search",
    }
)
_LONG_CACHE_SECONDS = 3600


def request_of(source: AdkRequest, llm: BaseLlm) -> LlmRequest:
    check(source)
    config = source.config
    messages = messages_of(source.contents)
    instruction = instruction_of(config.system_instruction)
    if instruction:
        messages.insert(0, Message.system(instruction))
    settings = settings_of(config, llm)
    if config.response_logprobs:
        settings["logprobs"] = config.logprobs or 0
    if source.cache_config is not None:
        settings["cache"] = "long" if source.cache_config.ttl_seconds >= _LONG_CACHE_SECONDS else "short"
    tools, choice = _choose(tools_of(config), config.tool_config)
    built_in = built_in_tools_of(config)
    vendor_tools = list(filter(None, map(_vendor_tool, built_in)))
    settings["extra"] = extra_for(llm, config, [tool for tool in built_in if not _vendor_tool(tool)], live=False)
    return LlmRequest(messages, tools=[*tools, *vendor_tools], tool_choice=choice, output=_output(config), **settings)


def check(source: AdkRequest) -> None:
    """Refuse what neither a call nor a live session can take."""
    config = source.config
    allow_only(config, _CONFIG, "config")
    if source.service_tier or source.previous_interaction_id:
        raise untranslatable("`service_tier`" if source.service_tier else "`previous_interaction_id`")
    if config.candidate_count not in (None, 1):
        raise untranslatable("`config.candidate_count` above 1")
    if any(modality.upper() != "TEXT" for modality in config.response_modalities or ()):
        raise untranslatable("`config.response_modalities` other than TEXT")
    if config.logprobs is not None and not config.response_logprobs:
        raise untranslatable("`config.logprobs` without `response_logprobs`")
    if config.http_options is not None:
        # ADK's evaluators add `retry_options` to every request. The entry's `retries` take their place.
        allow_only(config.http_options, {"timeout", "retry_options"}, "config.http_options")


def settings_of(config: types.GenerateContentConfig | types.LiveConnectConfig, llm: BaseLlm) -> dict[str, Any]:
    given = vars(config)
    settings = {ours: given[theirs] for theirs, ours in SETTINGS.items() if given.get(theirs) is not None}
    if "top_k" in settings:
        settings["top_k"] = int(settings["top_k"])
    thinking = config.thinking_config
    if thinking is not None:
        allow_only(thinking, {"include_thoughts", "thinking_budget", "thinking_level"}, "thinking_config")
        if thinking.thinking_level not in (None, types.ThinkingLevel.THINKING_LEVEL_UNSPECIFIED):
            settings["reasoning_effort"] = thinking.thinking_level.value.lower()
        elif thinking.thinking_budget == 0:
            settings["reasoning_effort"] = "none"
        budget = thinking.thinking_budget or 0
        # -1 lets the model choose its budget, and only Google takes that value.
        if budget > 0 or (budget < 0 and "reasoning_effort" not in settings and is_google(llm)):
            settings["reasoning_budget"] = budget
    return settings


def hides_thoughts(config: types.GenerateContentConfig) -> bool:
    return config.thinking_config is not None and config.thinking_config.include_thoughts is False


def timeout_of(config: types.GenerateContentConfig) -> float | None:
    milliseconds = config.http_options.timeout if config.http_options else None
    return milliseconds / 1000 if milliseconds else None


def tools_of(config: types.GenerateContentConfig) -> list[Tool]:
    tools = []
    for group in config.tools or ():
        if not isinstance(group, types.Tool):
            raise untranslatable(f"`config.tools` entry of type {type(group).__name__}")
        allow_only(group, {"function_declarations", *_GOOGLE_TOOLS}, "Tool")
        for declared in group.function_declarations or ():
            allow_only(declared, _DECLARATION, "FunctionDeclaration")
            schema = declared.parameters_json_schema or json_schema_of(declared.parameters)
            name, description = declared.name or "", declared.description or ""
            tools.append(Tool(name, description, schema) if schema else Tool(name, description))
    return tools


def built_in_tools_of(config: types.GenerateContentConfig) -> list[Json]:
    """Each in Google's wire form, such as `{"googleSearch": {}}`."""
    return [
        wire_form(types.Tool(**{name: getattr(group, name)}))
        for group in config.tools or ()
        for name in sorted(_GOOGLE_TOOLS)
        if getattr(group, name, None) is not None
    ]


def _vendor_tool(tool: Json) -> WebSearch | CodeExecution | None:
    """The built-in `tool` as every vendor takes it, if that loses nothing."""
    search = tool.get("googleSearch")
    if search is not None and search.keys() <= {"excludeDomains"}:
        return WebSearch(blocked_domains=search.get("excludeDomains", ()))
    return CodeExecution() if tool == {"codeExecution": {}} else None


def _choose(tools: list[Tool], config: types.ToolConfig | None) -> tuple[list[Tool], str | None]:
    """The tools to offer, and the `tool_choice`."""
    if config is None:
        return tools, None
    # The Gemini adapter sets the second field by itself, where it is needed.
    allow_only(config, {"function_calling_config", "include_server_side_tool_invocations"}, "tool_config")
    calling = config.function_calling_config
    if calling is None:
        return tools, None
    allow_only(calling, {"mode", "allowed_function_names"}, "function_calling_config")
    allowed, modes = calling.allowed_function_names or [], types.FunctionCallingConfigMode
    if calling.mode is modes.ANY and len(allowed) == 1:
        return tools, allowed[0]
    if allowed:
        tools = [tool for tool in tools if tool.name in allowed]
    if calling.mode is modes.VALIDATED:
        tools = [tool.replace(strict=True) for tool in tools]
    if calling.mode is modes.ANY:
        return tools, "required"
    return tools, "none" if tools and calling.mode is modes.NONE else None


def _output(config: types.GenerateContentConfig) -> OutputSchema | None:
    if config.response_mime_type not in (None, "text/plain", "application/json"):
        raise untranslatable(f"`config.response_mime_type` {config.response_mime_type!r}")
    if config.response_json_schema is not None:
        return OutputSchema.of(config.response_json_schema)
    if config.response_schema is not None:
        return OutputSchema.of(json_schema_of(config.response_schema))
    return OutputSchema({"type": "object"}, strict=False) if config.response_mime_type == "application/json" else None
