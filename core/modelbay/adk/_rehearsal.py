"""What a run of an agent would refuse, found without a run."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from google.adk.agents import LlmAgent
from google.adk.models.llm_request import LlmRequest as AdkRequest
from google.genai import types
from pydantic import ValidationError

from modelbay._calls import BaseLlm
from modelbay._values import CallError, Settings, printable

from ._requests import request_of

#: ADK's built-in tools, and the field of `types.Tool` that each sets.
_BUILT_IN_TOOLS = {
    "google_search": "google_search",
    "GoogleSearchTool": "google_search",
    "url_context": "url_context",
    "enterprise_web_search": "enterprise_web_search",
    "google_maps_grounding": "google_maps",
}


def refusal(agent: Mapping[str, Any], llm: BaseLlm) -> str | None:
    """Why a run of `agent` on `llm` would be refused, or `None`. It sends nothing and imports none of the agent's code.

    Args:
        agent: The keys of an `LlmAgent`'s YAML.
        llm: Its model. A route is fine if one of its members is.
    """
    hello = types.Content(role="user", parts=[types.Part(text="Hello")])
    try:
        request = request_of(AdkRequest(contents=[hello], config=_config(agent)), llm)
    except ValidationError as error:
        fault = error.errors()[0]
        return printable(f"ADK refuses `{'.'.join(map(str, fault['loc']))}`: {fault['msg']}")
    except CallError as error:
        return error.message
    causes = []
    for adapter in llm.as_member().adapters:
        try:
            adapter.rehearse(request.with_defaults(adapter.policy.settings or Settings()))
        except CallError as error:
            causes.append(adapter.clean(error).message)
        else:
            return None
    return causes[0]


def _config(agent: Mapping[str, Any]) -> types.GenerateContentConfig:
    """The agent's `generate_content_config`, with stand-ins for its functions and its schema."""
    checked = LlmAgent(name="rehearsal", generate_content_config=agent.get("generate_content_config"))
    config = checked.generate_content_config or types.GenerateContentConfig()
    listed = agent.get("tools")
    names = [str(tool.get("name")) for tool in listed if isinstance(tool, Mapping)] if isinstance(listed, list) else []
    short_names = [name.rpartition(".")[2] if name.startswith("google.adk.") else name for name in names]
    tools = [types.Tool.model_validate({_BUILT_IN_TOOLS[name]: {}}) for name in short_names if name in _BUILT_IN_TOOLS]
    if len(tools) < len(names):
        tools.append(types.Tool(function_declarations=[types.FunctionDeclaration(name="any_function")]))
    elif agent.get("output_schema"):
        config.response_json_schema = {"type": "object", "properties": {}, "additionalProperties": False}
    config.tools = [*tools]
    return config
