"""Requests in Gemini's form."""

import re
from collections.abc import Sequence
from functools import lru_cache

import msgspec

from modelbay import (
    CapabilityError,
    InvalidRequestError,
    LlmRequest,
    Media,
    Message,
    Opaque,
    Part,
    Reasoning,
    Settings,
    Text,
    Tool,
    ToolCall,
    ToolResult,
)
from modelbay.wire import Json, encode, translate_settings

from ._models import Traits
from ._schemas import output_schema, parameters_schema

#: Google's stand-in for a call that it did not sign: "skip_thought_signature_validator" in base64.
PLACEHOLDER_SIGNATURE = "c2tpcF90aG91Z2h0X3NpZ25hdHVyZV92YWxpZGF0b3I="

_TOOL_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_.:-]{0,127}")
_MODES = {"auto": "AUTO", "none": "NONE", "required": "ANY"}
_SETTINGS = {
    "max_tokens": "maxOutputTokens",
    "temperature": "temperature",
    "top_p": "topP",
    "top_k": "topK",
    "seed": "seed",
    "presence_penalty": "presencePenalty",
    "frequency_penalty": "frequencyPenalty",
    "stop": "stopSequences",
    "reasoning_effort": None,
    "reasoning_budget": None,
    "parallel_tool_calls": None,
}


def generation_config(settings: Settings, thinking: Json | None) -> Json:
    config = translate_settings(settings, _SETTINGS)
    if thinking:
        config["thinkingConfig"] = thinking
    return config


def generate_body(request: LlmRequest, traits: Traits, thinking: Json | None, *, stream_arguments: bool) -> Json:
    system, contents = conversation(request.messages, traits)
    if not contents:
        raise InvalidRequestError("Gemini needs a message besides the system text; add a user message")
    body: Json = {"contents": contents}
    if system and traits.takes_system:
        body["systemInstruction"] = {"parts": system}
    elif system:
        # Gemma's own chat template puts it there too.
        opening = [{"text": "".join([part["text"] + "\n\n" for part in system])}]
        if contents[0]["role"] == "user":
            contents[0]["parts"][:0] = opening
        else:
            contents.insert(0, {"role": "user", "parts": opening})
    if request.tools:
        body["tools"] = tool_list(request.tools, request)
        if calling := _calling_config(request, stream_arguments):
            body["toolConfig"] = {"functionCallingConfig": calling}
    config = generation_config(request, thinking)
    if request.output is not None:
        config["responseMimeType"] = "application/json"
        config["responseJsonSchema"] = _output_schema(encode(request.output.schema))
    if config:
        body["generationConfig"] = config
    return body


def conversation(messages: Sequence[Message], traits: Traits) -> tuple[list[Json], list[Json]]:
    """The parts of the system text, and the turns. The messages must have been through `fit_history`."""
    system: list[Json] = []
    contents: list[Json] = []
    calls_turn = None
    for message in messages:
        role, parts = message.role, message.parts
        if role == "system":
            system += map(_part, parts)
        elif len(parts) == 1 and type(first := parts[0]) is Text and first.state is None:
            contents.append({"role": "user" if role == "user" else "model", "parts": [{"text": first.text}]})
        elif role == "tool":
            assert calls_turn is not None
            contents.append({"role": "user", "parts": _results(calls_turn, message, traits)})
        elif parts:
            written = list(map(_part, parts))
            if role == "assistant":
                calls_turn = message
                first_call = next((part for part in written if "functionCall" in part), None)
                if first_call and traits.modern:
                    first_call.setdefault("thoughtSignature", PLACEHOLDER_SIGNATURE)
            contents.append({"role": "user" if role == "user" else "model", "parts": written})
    return system, contents


def _part(part: Part) -> Json:
    assert not isinstance(part, ToolResult)
    if isinstance(part, Opaque):
        return part.state.data
    written: Json
    if isinstance(part, Text):
        written = {"text": part.text}
    elif isinstance(part, Reasoning):
        written = {"text": part.text, "thought": True}
    elif isinstance(part, Media):
        written = _media(part)
    else:
        written = {"functionCall": {**_issued_id(part), "name": part.name, "args": part.arguments}}
    if part.state and (signature := part.state.data.get("signature")):
        written["thoughtSignature"] = signature
    return written


def _media(media: Media) -> Json:
    data: bytes | str | None = media.data
    if media.url is not None:
        head, _, data = media.url.partition(",")
        if not (head.startswith("data:") and head.endswith(";base64")):
            return {"fileData": {"mimeType": media.mime_type, "fileUri": media.url}}
    return {"inlineData": {"mimeType": media.mime_type, "data": data}}


def _issued_id(call: ToolCall) -> Json:
    """A model that gives no ids may refuse them, so an id goes back only to the endpoint that issued it."""
    return {"id": call.state.data["id"]} if call.state and "id" in call.state.data else {}


def _results(calls_turn: Message, results: Message, traits: Traits) -> list[Json]:
    parts: list[Json] = []
    beside: list[Json] = []
    for call, result in zip(calls_turn.tool_calls, results.parts, strict=True):
        assert isinstance(result, ToolResult)
        response = function_response(call, result)
        if not traits.modern:
            beside += response.pop("parts", ())
        parts.append({"functionResponse": response})
    return parts + beside


def function_response(call: ToolCall, result: ToolResult) -> Json:
    # The content stays text: inside an object, Gemini would read a `$ref` key as a pointer to a part.
    outcome = {"error" if result.is_error else "output": result.content}
    response = {**_issued_id(call), "name": call.name, "response": outcome}
    if result.media:
        response["parts"] = list(map(_media, result.media))
    return response


def tool_list(tools: Sequence[Tool], settings: Settings) -> list[Json]:
    if settings.parallel_tool_calls is False:
        raise CapabilityError("Gemini cannot be kept from calling tools in parallel; leave out `parallel_tool_calls`")
    return [{"functionDeclarations": _declarations(encode(tools))}]


def _calling_config(request: LlmRequest, stream_arguments: bool) -> Json:
    config: Json = {}
    if forced := request.forced_tool:
        config = {"mode": "ANY", "allowedFunctionNames": [forced]}
    elif request.tool_choice in (None, "auto") and any(tool.strict for tool in request.tools):
        config = {"mode": "VALIDATED"}
    elif request.tool_choice:
        config = {"mode": _MODES[request.tool_choice]}
    if stream_arguments:
        config["streamFunctionCallArguments"] = True
    return config


# These two are keyed by content, because a schema is a dict that its owner may change between calls.


@lru_cache(maxsize=128)
def _declarations(tools: bytes) -> msgspec.Raw:
    declarations = []
    for tool in msgspec.json.decode(tools, type=list[Tool]):
        if not _TOOL_NAME.fullmatch(tool.name):
            raise CapabilityError(
                f"Gemini cannot take the tool name {tool.name[:200]!r}: start with a letter or _, "
                "and go on with at most 127 letters, digits and _.:-"
            )
        declaration = {"name": tool.name, "parametersJsonSchema": parameters_schema(tool.parameters, tool.name)}
        declarations.append(declaration | {"description": tool.description} if tool.description else declaration)
    return msgspec.Raw(encode(declarations))


@lru_cache(maxsize=128)
def _output_schema(schema: bytes) -> msgspec.Raw:
    return msgspec.Raw(encode(output_schema(msgspec.json.decode(schema))))
