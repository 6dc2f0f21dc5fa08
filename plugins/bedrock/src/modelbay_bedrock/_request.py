"""The body of a Converse request."""

from modelbay import (
    CapabilityError,
    LlmRequest,
    Media,
    Opaque,
    Part,
    Reasoning,
    Text,
    Tool,
    ToolCall,
    ToolResult,
    WebSearch,
)
from modelbay.wire import Json, encode, translate_settings
from modelbay_anthropic import NO_OUTPUT, Claude, TurnWriter, closed_schema, tool_schema

from ._media import media_block
from ._models import BedrockProfile, own_fields

_SETTINGS = {
    "max_tokens": "maxTokens",
    "temperature": "temperature",
    "top_p": "topP",
    "stop": "stopSequences",
    "top_k": None,
    "reasoning_effort": None,
    "reasoning_budget": None,
    "parallel_tool_calls": None,
    "citations": None,
}
#: Converse has no count of thinking tokens, but passes on this part of Claude's own reply.
_THINKING_COUNT = "/usage/output_tokens_details"


def converse_body(request: LlmRequest, profile: BedrockProfile, *, has_extra_tools: bool = False) -> Json:
    rules = Claude(profile=profile)
    rules.check_sampling(request)
    if request.stop and not profile.takes_stop:
        raise CapabilityError("this model takes no `stop` on Bedrock; leave it out, or use another model")
    inference = translate_settings(request, _SETTINGS)
    additional, effort = own_fields(request, profile)
    thinking = additional.get("thinking")
    if profile.claude_fields:  # or Converse would cut it off at 4,096 tokens
        inference["maxTokens"] = rules.max_tokens(request)
    thinks = thinking["type"] != "disabled" if thinking else profile.thinks_by_default
    output_config: Json = {"effort": effort} if effort else {}
    if output := request.output:
        schema = output.schema if output.strict is False else closed_schema(output.schema)
        structure = {"jsonSchema": {"name": output.name, "schema": encode(schema).decode()}}
        output_config["textFormat"] = {"type": "json_schema", "structure": structure}
    tool_config: Json = {}
    # Converse has no choice of "none" and no switch for parallel calls. Claude takes its own field for both.
    if (request.tools or request.vendor_tools) and (profile.claude_fields or request.tool_choice != "none"):
        tool_config["tools"] = [_tool(tool) for tool in request.tools] + _system_tools(request, profile)
        choice = rules.tool_choice(request, thinking)
        if choice["type"] == "none" or "disable_parallel_tool_use" in choice:
            if not profile.claude_fields:
                raise CapabilityError(
                    "Converse cannot turn off this model's parallel tool calls; leave the setting out"
                )
            additional["tool_choice"] = choice
        elif choice["type"] != "auto":
            tool_config["toolChoice"] = {"tool": {"name": choice["name"]}} if "name" in choice else {"any": {}}
    system, messages = _Writer(request, profile, has_tools=has_extra_tools or bool(tool_config)).write()
    body = {
        "messages": messages,
        "system": system,
        "inferenceConfig": inference,
        "toolConfig": tool_config,
        "outputConfig": output_config,
        "additionalModelRequestFields": additional,
        "additionalModelResponseFieldPaths": [_THINKING_COUNT] if thinks else None,
    }
    return {key: value for key, value in body.items() if value}


def _tool(tool: Tool) -> Json:
    spec: Json = {"name": tool.name, "inputSchema": {"json": tool_schema(tool)}}
    if tool.description:
        spec["description"] = tool.description
    if tool.strict:
        spec["strict"] = True
    return {"toolSpec": spec}


def _system_tools(request: LlmRequest, profile: BedrockProfile) -> list[Json]:
    tools = []
    for tool in request.vendor_tools:
        is_search = isinstance(tool, WebSearch)
        if is_search and tool != WebSearch():
            raise CapabilityError("Bedrock's web search takes no `max_uses` and no domains; leave them out")
        name = profile.web_search_tool if is_search else profile.code_execution_tool
        if not name:
            raise CapabilityError(f"give this model's name for the tool as `{tool.capability}_tool` in its `profile`")
        tools.append({"systemTool": {"name": name}})
    return tools


class _Writer(TurnWriter):
    """Converse refuses tool blocks in a request that offers no tools, so they are then written as text."""

    def __init__(self, request: LlmRequest, profile: BedrockProfile, *, has_tools: bool) -> None:
        super().__init__(request)
        self._profile = profile
        self._has_tools = has_tools
        self._media_count = 0

    def add(self, part: Part, blocks: list[Json]) -> None:
        if type(part) is Text:
            blocks.append({"text": part.text})
        elif type(part) is ToolCall:
            blocks.append(self._call(part))
        elif type(part) is ToolResult:
            blocks += self._result(part)
        elif type(part) is Reasoning:
            blocks.append(self._reasoning(part))
        elif type(part) is Media:
            blocks.append(self._media(part))
        elif isinstance(part, Opaque) and self._has_tools:  # all are a built-in tool's uses and results
            blocks.append(part.state.data)

    def mark_cache(self, blocks: list[Json], end: int) -> None:
        """Caching changes only the price, so a point that the model would refuse is moved or left out."""
        lifetime = self._profile.cache_points
        while end and not self._may_precede_cache_point(blocks[end - 1]):
            end -= 1
        is_marked = end < len(blocks) and "cachePoint" in blocks[end]
        if lifetime != "none" and end and not is_marked:
            ttl = {"ttl": "1h"} if lifetime == self.request.cache == "long" else {}
            blocks.insert(end, {"cachePoint": {"type": "default", **ttl}})

    def _may_precede_cache_point(self, block: Json) -> bool:
        document = block.get("document", {})
        if self._profile.claude_fields and (document.get("format") == "pdf" or "citations" in document):
            return True  # Claude reads these itself, so Bedrock leaves them in place
        return block.keys().isdisjoint(("reasoningContent", *self._profile.no_cache_after))

    def _call(self, call: ToolCall) -> Json:
        if self._has_tools:
            return {"toolUse": {"toolUseId": call.id, "name": call.name, "input": call.arguments}}
        return {"text": f"[Call {call.id} to the tool {call.name}: {encode(call.arguments).decode()}]"}

    def _result(self, result: ToolResult) -> list[Json]:
        text = result.content if result.content and not result.content.isspace() else NO_OUTPUT
        media = [self._media(item) for item in result.media] if result.media else []
        if not self._has_tools:
            outcome = "Error from" if result.is_error else "Result of"
            return [{"text": f"[{outcome} call {result.call_id}: {text}]"}, *media]
        if media and any("audio" in block for block in media):
            raise CapabilityError("Converse takes no audio in a tool result; send it in a user message")
        block: Json = {"toolUseId": result.call_id, "content": [{"text": text}, *media]}
        if result.is_error and self._profile.tool_result_status:
            block["status"] = "error"
        elif result.is_error:
            block["content"][0] = {"text": f"Error: {text}"}
        return [{"toolResult": block}]

    def _reasoning(self, part: Reasoning) -> Json:
        state = part.state.data if part.state else {}
        content = state if "redactedContent" in state else {"reasoningText": {"text": part.text, **state}}
        return {"reasoningContent": content}

    def _media(self, media: Media) -> Json:
        self._media_count += 1
        return media_block(media, self._media_count, self.request.citations)
