"""What only Google's services take. It goes in `extra`, so the other members of a route never see it."""

from __future__ import annotations

from google.genai import types
from pydantic import BaseModel

from modelbay._calls import BaseLlm
from modelbay._values import InvalidRequestError, Json

_PROVIDERS = ("gemini", "vertex")
#: A model without Google's filters does as these ask.
_NO_FILTER = (types.HarmBlockThreshold.OFF, types.HarmBlockThreshold.BLOCK_NONE)


def is_google(llm: BaseLlm) -> bool:
    """Whether every member of `llm` is on one of Google's services."""
    return all(adapter.policy.provider in _PROVIDERS for adapter in llm.as_member().adapters)


def extra_for(llm: BaseLlm, config: types.GenerateContentConfig, tools: list[Json], *, live: bool) -> Json | None:
    """The `extra` of a request to `llm`.

    Args:
        tools: Google's built-in tools that no other vendor has, in wire form.

    Raises:
        InvalidRequestError: The answer depends on something that `llm` would not be sent.
    """
    adapters = [adapter for adapter in llm.as_member().adapters if adapter.policy.provider in _PROVIDERS]
    if tools and not is_google(llm):
        raise _only_for_google(f"tool `{next(iter(tools[0]))}`", llm)
    if config.cached_content and (live or not adapters):
        raise _only_for_google("`cached_content` outside a live session", llm)
    if not adapters and any(setting.threshold not in _NO_FILTER for setting in config.safety_settings or ()):
        raise _only_for_google("`safety_settings` that block content", llm)

    extra: Json = {}
    for provider in {adapter.policy.provider for adapter in adapters}:
        can_think = all(
            each.capabilities.reasoning is not False for each in adapters if each.policy.provider == provider
        )
        fields = {
            "tools": tools,
            "safetySettings": [wire_form(setting) for setting in config.safety_settings or ()],
            "cachedContent": config.cached_content,
            # ADK's own adapter also keeps labels from the Gemini API.
            "labels": config.labels if provider == "vertex" and not live else None,
            "generationConfig": _thoughts(config.thinking_config) if can_think else None,
        }
        extra[provider] = {name: value for name, value in fields.items() if value}
    return {provider: fields for provider, fields in extra.items() if fields} or None


def wire_form(value: BaseModel) -> Json:
    return value.model_dump(mode="json", by_alias=True, exclude_none=True)


def _thoughts(thinking: types.ThinkingConfig | None) -> Json | None:
    wanted = thinking is not None and thinking.include_thoughts and thinking.thinking_budget != 0
    return {"thinkingConfig": {"includeThoughts": True}} if wanted else None


def _only_for_google(what: str, llm: BaseLlm) -> InvalidRequestError:
    return InvalidRequestError(
        f"only the providers gemini and vertex take ADK's {what}, and {llm.name!r} uses another. "
        "Remove it, or name an entry on one of those two"
    )
