"""A request as the keywords of the engine's own."""

import json
import re

from modelbay import (
    Call,
    CapabilityError,
    InvalidRequestError,
    LlmRequest,
    Message,
    Reasoning,
    Text,
    Tool,
    ToolCall,
    ToolResult,
)
from modelbay.wire import Json, encode, files_as_text, fit_history, translate_settings

from ._grammar import grammar_for
from ._reader import CALL_END, CALL_START

_ANY_ID = re.compile(r".+", re.DOTALL)
_SETTINGS = {
    **{name: name for name in ("max_tokens", "temperature", "top_p", "top_k", "presence_penalty", "frequency_penalty")},
    "stop": "stop_seqs",
    "reasoning_effort": "reasoning_effort",
}
#: A list of what is allowed, since the engine's other fields can run code or call URLs.
_EXTRA_FIELDS = (
    "dry_allowed_length",
    "dry_base",
    "dry_multiplier",
    "dry_sequence_breakers",
    "enable_thinking",
    "ignore_eos",
    "min_p",
    "repetition_penalty",
)


def engine_request(request: LlmRequest, origin: str, scopes: tuple[str, ...], call: Call) -> Json:
    """`scopes` are the keys of `request.extra` that are meant for this model."""
    fields = translate_settings(request, _SETTINGS)
    if request.reasoning_effort in ("minimal", "max"):
        raise CapabilityError("the engine's `reasoning_effort` is none, low, medium, high or xhigh")
    if min(request.temperature or 0, request.top_k or 0, request.top_p or 0) < 0:
        raise InvalidRequestError("temperature, top_k and top_p cannot be negative")
    for scope in scopes:
        extra = (request.extra or {}).get(scope, {})
        if unknown := extra.keys() - _EXTRA_FIELDS:
            raise InvalidRequestError(f"`extra` may not set {min(unknown)!r}, only {', '.join(_EXTRA_FIELDS)}")
        fields |= extra
    history = files_as_text(fit_history(request.messages, origin, _ANY_ID, call), lambda _: False)
    fields["messages"] = [turn for message in history for turn in _turns(message, call)]
    if request.tools and request.tool_choice != "none":
        fields["tool_schemas"] = [_declaration(tool) for tool in request.tools]
    if grammar := grammar_for(request):
        fields |= {"grammar": grammar, "grammar_type": "json_schema"}
    return fields


def _turns(message: Message, call: Call) -> list[Json]:
    """The engine passes on only a role and a text, so earlier tool calls are written out in the Hermes form."""
    texts = []
    for part in message.parts:
        if isinstance(part, Text):
            texts.append(part.text)
        elif isinstance(part, ToolCall):
            written = json.dumps(
                {"name": part.name, "arguments": json.loads(encode(part.arguments))}, ensure_ascii=False
            )
            texts.append(f"{CALL_START}\n{written}\n{CALL_END}")
        elif isinstance(part, ToolResult) and not part.media:
            texts.append(f"Error: {part.content}" if part.is_error else part.content)
        elif isinstance(part, Reasoning):
            call.note("earlier reasoning was left out of the request")
        else:
            raise CapabilityError("the embedded provider takes text only")
    if message.role == "tool":
        return [{"role": "tool", "content": text} for text in texts]
    return [{"role": message.role, "content": "\n".join(texts)}]


def _declaration(tool: Tool) -> str:
    function: Json = {"name": tool.name, "description": tool.description, "parameters": tool.parameters}
    if tool.strict:
        function["strict"] = True
    return encode({"type": "function", "function": function}).decode()
