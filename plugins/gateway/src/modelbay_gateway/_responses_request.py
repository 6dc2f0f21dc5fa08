"""A request to the Responses API, read by way of the chat form."""

from typing import Any, Literal

from modelbay import CodeExecution, LlmRequest, WebSearch
from modelbay.wire import Json

from ._bodies import Fields, convert
from ._clients import Client
from ._errors import unsupported
from ._generation import GenerationFields, make_request

#: Items of earlier replies that tell a model nothing: its reasoning comes back sealed in a call's id.
_FOR_DISPLAY = ("reasoning", "web_search_call", "code_interpreter_call", "image_generation_call")
_LOGPROBS = "message.output_text.logprobs"


class _Reasoning(Fields):
    effort: str | None = None
    summary: str | None = None  # a model's reasoning is returned whenever it shows any


class _TextOptions(Fields):
    format: Json = {}


class ResponsesFields(GenerationFields, kw_only=True):
    input: str | list[Json]
    instructions: str | None = None
    max_output_tokens: int | None = None
    reasoning: _Reasoning | None = None
    text: _TextOptions | None = None
    include: list[
        Literal["reasoning.encrypted_content", "message.output_text.logprobs", "web_search_call.action.sources"]
    ] = []
    truncation: Literal["disabled"] = "disabled"
    background: bool = False


class _Item(Fields, kw_only=True):
    type: str = "message"
    id: str | None = None
    status: str | None = None


class _MessageItem(_Item, kw_only=True):
    role: str
    content: str | list[Json]
    phase: str | None = None


class _CallItem(_Item, kw_only=True):
    call_id: str
    name: str
    arguments: str
    parsed_arguments: Any = None  # the openai SDK's helpers add this, and `parsed` to text


class _ResultItem(_Item, kw_only=True):
    call_id: str
    output: str | list[Json]


class _Part(Fields, kw_only=True):
    type: Literal["input_text", "output_text", "refusal", "input_image", "input_file"]
    text: str = ""
    refusal: str = ""
    image_url: str = ""
    detail: str | None = None
    file_data: str | None = None
    file_url: str | None = None
    filename: str | None = None
    annotations: Any = None
    logprobs: Any = None
    parsed: Any = None


class _Domains(Fields):
    allowed_domains: list[str] = []


class _SearchTool(Fields):
    type: str
    filters: _Domains | None = None


class _Container(Fields):
    type: Literal["auto"]


class _CodeTool(Fields):
    type: str
    container: _Container | None = None


def read_request(fields: ResponsesFields, client: Client) -> LlmRequest:
    if fields.background:
        raise unsupported("background", "the gateway keeps nothing, so wait for the reply or stream it")
    messages: list[Json] = [{"role": "system", "content": fields.instructions}] if fields.instructions else []
    items = [{"role": "user", "content": fields.input}] if isinstance(fields.input, str) else fields.input
    for index, item in enumerate(items):
        _add_item(messages, item, f"input[{index}]")
    wants_logprobs = fields.top_logprobs or _LOGPROBS in fields.include
    return make_request(
        fields,
        client.sealer.from_chat(messages),
        [_tool(tool, f"tools[{index}]") for index, tool in enumerate(fields.tools)],
        tool_choice=_tool_choice(fields.tool_choice),
        max_tokens=fields.max_output_tokens,
        reasoning_effort=fields.reasoning.effort if fields.reasoning else None,
        logprobs=(fields.top_logprobs or 0) if wants_logprobs else None,
    )


def _add_item(messages: list[Json], item: Json, place: str) -> None:
    kind = item.get("type") or "message"
    # The items of one turn become one message.
    turn = messages[-1] if messages and messages[-1]["role"] == "assistant" else None
    if kind == "message":
        message = convert(item, _MessageItem, place)
        content = _content(message.content, f"{place}.content")
        if message.role == "assistant" and turn is not None:
            turn["content"] += content
        else:
            messages.append({"role": message.role, "content": content})
    elif kind == "function_call":
        call = convert(item, _CallItem, place)
        if turn is None:
            turn = {"role": "assistant", "content": []}
            messages.append(turn)
        function = {"name": call.name, "arguments": call.arguments}
        turn.setdefault("tool_calls", []).append({"id": call.call_id, "function": function})
    elif kind == "function_call_output":
        result = convert(item, _ResultItem, place)
        content = _content(result.output, f"{place}.output")
        messages.append({"role": "tool", "tool_call_id": result.call_id, "content": content})
    elif kind not in _FOR_DISPLAY:
        raise unsupported(f"{place}.type", "an item is a message, a function_call or a function_call_output")


def _content(content: str | list[Json], place: str) -> list[Json]:
    if isinstance(content, str):
        return [{"type": "text", "text": content}]
    return [_part(convert(part, _Part, f"{place}[{index}]")) for index, part in enumerate(content)]


def _part(part: _Part) -> Json:
    if part.type == "input_image":
        return {"type": "image_url", "image_url": {"url": part.image_url}}
    if part.type == "input_file":
        return {"type": "file", "file": {"file_data": part.file_data or part.file_url, "filename": part.filename}}
    return {"type": "text", "text": part.text or part.refusal}


def _tool(tool: Json, place: str) -> object:
    kind = tool.get("type")
    if kind == "function":
        return {"type": kind, "function": {key: value for key, value in tool.items() if key != "type"}}
    if kind in ("web_search", "web_search_preview"):
        filters = convert(tool, _SearchTool, place).filters
        return WebSearch(allowed_domains=filters.allowed_domains if filters else ())
    if kind == "code_interpreter":
        convert(tool, _CodeTool, place)
        return CodeExecution()
    raise unsupported(f"{place}.type", "a tool is a function, web_search or code_interpreter")


def _tool_choice(choice: str | Json | None) -> str | Json | None:
    if not isinstance(choice, dict):
        return choice
    if choice.keys() != {"type", "name"} or choice["type"] != "function":
        raise unsupported("tool_choice", "it is auto, none, required, or one function")
    return {"type": "function", "function": {"name": choice["name"]}}


def response_format_of(fields: ResponsesFields) -> Json | None:
    text_format = fields.text.format if fields.text else {}
    kind = text_format.get("type", "text")
    if kind == "text":
        return None
    if kind == "json_object":
        return {"type": kind}
    if kind != "json_schema":
        raise unsupported("text.format.type", "it is text, json_object or json_schema")
    return {"type": kind, "json_schema": {key: value for key, value in text_format.items() if key != "type"}}
