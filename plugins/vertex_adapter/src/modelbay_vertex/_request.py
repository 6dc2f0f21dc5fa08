"""Requests in Gemini's form."""

from collections.abc import Sequence

from modelbay import (
    CapabilityError,
    CodeExecution,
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
    WebSearch,
)
from modelbay.wire import Json, cached_declarations, schema_instruction

from ._profile import GeminiProfile
from ._schemas import output_schema, parameters_schema

#: Google's stand-in for a call that it did not sign: "skip_thought_signature_validator" in base64.
PLACEHOLDER_SIGNATURE = "c2tpcF90aG91Z2h0X3NpZ25hdHVyZV92YWxpZGF0b3I="

_MODES = {"auto": "AUTO", "none": "NONE", "required": "ANY"}


def generate_body(request: LlmRequest, profile: GeminiProfile, config: Json, *, stream_arguments: bool) -> Json:
    """The body for `request`, whose settings are in `config`."""
    system, contents = conversation(request.messages, profile)
    if not contents:
        raise InvalidRequestError("Gemini needs a message besides the system text; add a user message")
    if request.output is not None:
        config["responseMimeType"] = "application/json"
        schema = output_schema(request.output.schema)
        if schema is None:
            system.append({"text": schema_instruction(request.output.schema)})
        else:
            config["responseJsonSchema"] = schema
    body: Json = {"contents": contents}
    if system and profile.takes_system:
        body["systemInstruction"] = {"parts": system}
    elif system:
        # Gemma's own chat template puts it there too.
        opening = [{"text": "".join([part["text"] + "\n\n" for part in system])}]
        if contents[0]["role"] == "user":
            contents[0]["parts"][:0] = opening
        else:
            contents.insert(0, {"role": "user", "parts": opening})
    if request.tools:
        check_parallel_calls(request)
        body["tools"] = [{"functionDeclarations": _declarations(request.tools)}]
        if calling := _calling_config(request, stream_arguments):
            body["toolConfig"] = {"functionCallingConfig": calling}
    if request.vendor_tools and request.tool_choice != "none":
        body["tools"] = [*body.get("tools", ()), *(_vendor_tool(tool, profile) for tool in request.vendor_tools)]
    if config:
        body["generationConfig"] = config
    return body


def conversation(messages: Sequence[Message], profile: GeminiProfile) -> tuple[list[Json], list[Json]]:
    """The parts of the system text, and the turns. The messages must have been through `fit_history`."""
    system: list[Json] = []
    contents: list[Json] = []
    calls_turn = None
    for message in messages:
        role, parts = message.role, message.parts
        if role == "system":
            system += map(_part, parts)
        elif message.plain_text is not None:
            contents.append({"role": "user" if role == "user" else "model", "parts": [{"text": message.plain_text}]})
        elif role == "tool":
            if calls_turn is None or not parts:
                raise InvalidRequestError("a tool message has no results; give it a ToolResult for each call")
            contents += _results(calls_turn, message, profile)
        elif written := _parts(parts):
            if role == "assistant":
                calls_turn = message
                first_call = next((part for part in written if "functionCall" in part), None)
                if first_call and profile.signs_calls:
                    first_call.setdefault("thoughtSignature", PLACEHOLDER_SIGNATURE)
            contents.append({"role": "user" if role == "user" else "model", "parts": written})
    return system, contents


def _parts(parts: Sequence[Part]) -> list[Json]:
    written: list[Json] = []
    for part in parts:
        if isinstance(part, Opaque) and "parts" in part.state.data:
            written += part.state.data["parts"]
        else:
            written.append(_part(part))
    return written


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


def _results(calls_turn: Message, results: Message, profile: GeminiProfile) -> list[Json]:
    """One turn of results, and then one of the media that they cannot hold: Gemini misreads a turn that has both."""
    responses: list[Json] = []
    media: list[Json] = []
    for call, result in zip(calls_turn.tool_calls, results.parts, strict=True):
        assert isinstance(result, ToolResult)
        responses.append({"functionResponse": function_response(call, result, profile)})
        media += map(_media, media_outside(result, profile))
    return [{"role": "user", "parts": parts} for parts in (responses, media) if parts]


def function_response(call: ToolCall, result: ToolResult, profile: GeminiProfile) -> Json:
    # The content stays text: inside an object, Gemini would read a `$ref` key as a pointer to a part.
    outcome = {"error" if result.is_error else "output": result.content}
    response = {**_issued_id(call), "name": call.name, "response": outcome}
    inside = [_media(media) for media in result.media if media.mime_type in profile.tool_result_media]
    if inside:
        response["parts"] = inside
    return response


def media_outside(result: ToolResult, profile: GeminiProfile) -> list[Media]:
    """The media that `function_response` leaves out."""
    return [media for media in result.media if media.mime_type not in profile.tool_result_media]


def check_parallel_calls(settings: Settings) -> None:
    if settings.parallel_tool_calls is False:
        raise CapabilityError("Gemini cannot be kept from calling tools in parallel; leave out `parallel_tool_calls`")


def _vendor_tool(tool: WebSearch | CodeExecution, profile: GeminiProfile) -> Json:
    if isinstance(tool, CodeExecution):
        return {"codeExecution": {}}
    if tool.max_uses or tool.allowed_domains:
        raise CapabilityError("Google Search cannot keep to `max_uses` or `allowed_domains`; leave them out")
    if tool.blocked_domains and not profile.takes_blocked_domains:
        raise CapabilityError("Google Search takes `blocked_domains` on Vertex AI only; leave it out")
    return {"googleSearch": {"excludeDomains": tool.blocked_domains} if tool.blocked_domains else {}}


def with_tool_invocations(body: Json) -> Json:
    """`body` with `includeServerSideToolInvocations` if it mixes Google's tools with functions, or has their steps."""
    tools = body.get("tools")
    kinds = {key for tool in tools if isinstance(tool, dict) for key in tool} if isinstance(tools, list) else set()
    mixes_tools = "functionDeclarations" in kinds and len(kinds) > 1
    # A step of Google's tools has a call and a response, so turns of one part need no search.
    turns = [turn for turn in body["contents"] if len(turn["parts"]) > 1]
    if not (mixes_tools or any("toolCall" in part for turn in turns for part in turn["parts"])):
        return body
    config = {"includeServerSideToolInvocations": True, **body.get("toolConfig", {})}
    # With this flag there is no AUTO, and the model chooses as freely when no mode is stated.
    if config.get("functionCallingConfig") == {"mode": "AUTO"}:
        del config["functionCallingConfig"]
    return body | {"toolConfig": config}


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


@cached_declarations
def _declarations(tool: Tool) -> Json:
    try:
        declaration: Json = {"name": tool.name, "parametersJsonSchema": parameters_schema(tool.parameters)}
    except CapabilityError as error:
        raise CapabilityError(f"Gemini cannot take the parameters of tool {tool.name!r} {error.message}") from None
    if tool.description:
        declaration["description"] = tool.description
    return declaration
