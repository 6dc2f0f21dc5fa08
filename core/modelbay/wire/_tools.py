"""Gives tools the names and root schemas that a vendor accepts, and gives the caller its own names back."""

import re
from collections.abc import Container, Mapping, Sequence
from hashlib import blake2s

from modelbay._calls import Call, Output
from modelbay._values import (
    CapabilityError,
    Delta,
    LlmRequest,
    LlmResponse,
    Message,
    Part,
    ToolCall,
    ToolCallDelta,
    ToolResult,
)

from ._parameters import fit_parameters

_MAX_NAME_LENGTH = 64


def fit_tools(
    request: LlmRequest, valid_name: re.Pattern[str], takes_root_unions: bool
) -> tuple[LlmRequest, dict[str, str]]:
    """The request as the vendor can take it, and the caller's name for each tool that was renamed."""
    tools = [fit_parameters(tool, takes_root_unions) for tool in request.tools]
    invalid = [tool.name for tool in tools if not valid_name.fullmatch(tool.name)]
    if not invalid:
        return (request if tuple(tools) == request.tools else request.replace(tools=tools)), {}
    taken = {tool.name for tool in tools}
    sent_names = {}
    for name in invalid:
        sent_names[name] = _vendor_name(name, valid_name, taken)
        taken.add(sent_names[name])
    request = request.replace(
        tools=[tool.replace(name=sent_names[tool.name]) if tool.name in sent_names else tool for tool in tools],
        tool_choice=sent_names.get(request.forced_tool or "", request.tool_choice),
        messages=[_renamed(message, sent_names) for message in request.messages],
    )
    return request, {sent: own for own, sent in sent_names.items()}


def rename_past_calls(messages: Sequence[Message], valid_name: re.Pattern[str]) -> Sequence[Message]:
    """The messages with valid names for tools that were called earlier and are no longer on offer."""
    names = {part.name for message in messages for part in message.parts if type(part) is ToolCall}
    sent_names = {name: _vendor_name(name, valid_name, names) for name in names if not valid_name.fullmatch(name)}
    return [_renamed(message, sent_names) for message in messages] if sent_names else messages


def restore_names(response: LlmResponse, own_names: Mapping[str, str]) -> LlmResponse:
    return response.replace(message=_renamed(response.message, own_names), parsed=response.parsed)


def restore_names_in_deltas(call: Call, own_names: Mapping[str, str]) -> None:
    """Have this attempt's deltas show the caller's names from now on."""
    if call.output is None or call.output.sink is None:
        return
    unchanged = call.derive()

    def restored(delta: Delta) -> Delta:
        if type(delta) is ToolCallDelta and delta.name in own_names:
            return delta.replace(name=own_names[delta.name])
        return delta

    call.output = Output(lambda deltas: unchanged.emit([restored(delta) for delta in deltas]), call.output.shown_at)


def _vendor_name(name: str, valid_name: re.Pattern[str], taken: Container[str]) -> str:
    """Such as `calendar_list_1f0c9a2e`. The digest keeps it the same whichever tools are offered beside it."""
    readable = re.sub(r"[^A-Za-z0-9]+", "_", name).strip("_")
    if not readable[:1].isalpha():
        readable = f"tool_{readable}".rstrip("_")
    digest = blake2s(name.encode(errors="replace"))
    while True:
        ending = f"_{digest.hexdigest()[:8]}"
        candidates = (readable[:length] + ending for length in range(_MAX_NAME_LENGTH - len(ending), 0, -1))
        sent = next(filter(valid_name.fullmatch, candidates), None)
        if sent is None:
            raise CapabilityError(f"rename the tool {name[:80]!r}: this API's names match {valid_name.pattern}")
        if sent not in taken:
            return sent
        digest.update(b"again")


def _renamed(message: Message, names: Mapping[str, str]) -> Message:
    def renamed(part: Part) -> Part:
        if isinstance(part, ToolCall | ToolResult) and part.name is not None and part.name in names:
            return part.replace(name=names[part.name])
        return part

    parts = tuple(map(renamed, message.parts))
    return message if parts == message.parts else message.replace(parts=parts)
