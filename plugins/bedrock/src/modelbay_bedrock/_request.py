"""The body of a Converse request."""

from modelbay import CapabilityError, LlmRequest, Media, Opaque, Part, Reasoning, Text, Tool, ToolCall, ToolResult
from modelbay.wire import Json, encode, translate_settings
from modelbay_anthropic import NO_OUTPUT, Claude, TurnWriter, closed_schema, tool_schema

from ._media import media_block
from ._models import Model

_SETTINGS = {
    "max_tokens": "maxTokens",
    "temperature": "temperature",
    "top_p": "topP",
    "stop": "stopSequences",
    "top_k": None,
    "reasoning_effort": None,
    "reasoning_budget": None,
    "parallel_tool_calls": None,
}


def converse_body(request: LlmRequest, model: Model) -> Json:
    claude = model.claude
    (claude or Claude()).check_sampling(request)
    inference = translate_settings(request, _SETTINGS)
    additional, effort = model.own_fields(request)
    thinking = additional.get("thinking")
    if claude and thinking and thinking["type"] in ("enabled", "adaptive"):
        inference["maxTokens"] = claude.max_tokens(request)
    output_config: Json = {"effort": effort} if effort else {}
    if output := request.output:
        schema = output.schema if output.strict is False else closed_schema(output.schema)
        structure = {"jsonSchema": {"name": output.name, "schema": encode(schema).decode()}}
        output_config["textFormat"] = {"type": "json_schema", "structure": structure}
    tool_config: Json = {}
    # Converse has no choice of "none" and no switch for parallel calls. Claude takes its own field for both.
    if request.tools and (claude or request.tool_choice != "none"):
        tool_config["tools"] = [_tool(tool) for tool in request.tools]
        choice = (claude or Claude()).tool_choice(request, thinking)
        if choice["type"] == "none" or "disable_parallel_tool_use" in choice:
            if claude is None:
                raise CapabilityError(
                    "Converse cannot turn off this model's parallel tool calls; leave the setting out"
                )
            additional["tool_choice"] = choice
        elif choice["type"] != "auto":
            tool_config["toolChoice"] = {choice.pop("type"): choice}
    system, messages = _Writer(request, model, has_tools=bool(tool_config)).write()
    body = {
        "messages": messages,
        "system": system,
        "inferenceConfig": inference,
        "toolConfig": tool_config,
        "outputConfig": output_config,
        "additionalModelRequestFields": additional,
    }
    return {key: value for key, value in body.items() if value}


def _tool(tool: Tool) -> Json:
    spec: Json = {"name": tool.name, "inputSchema": {"json": tool_schema(tool)}}
    if tool.description:
        spec["description"] = tool.description
    if tool.strict:
        spec["strict"] = True
    return {"toolSpec": spec}


class _Writer(TurnWriter):
    """Converse refuses tool blocks in a request that offers no tools, so they are then written as text."""

    def __init__(self, request: LlmRequest, model: Model, *, has_tools: bool) -> None:
        super().__init__(request)
        self._model = model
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
            blocks += self._reasoning(part)
        elif type(part) is Media:
            blocks.append(self._media(part))
        elif type(part) is Opaque:
            blocks.append(part.state.data)

    def mark_cache(self, blocks: list[Json], end: int) -> None:
        point = self._model.cache_point(long=self.request.cache == "long")
        while end and "reasoningContent" in blocks[end - 1]:
            end -= 1
        if point and end:
            blocks.insert(end, {"cachePoint": point})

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
        if result.is_error:
            block["status"] = "error"
        return [{"toolResult": block}]

    def _reasoning(self, part: Reasoning) -> list[Json]:
        state = part.state.data if part.state else {}
        content = state if "redactedContent" in state else {"reasoningText": {"text": part.text, **state}}
        return [{"reasoningContent": content}]

    def _media(self, media: Media) -> Json:
        self._media_count += 1
        return media_block(media, self._media_count)
