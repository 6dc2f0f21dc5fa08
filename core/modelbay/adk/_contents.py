"""ADK's contents, as messages."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, Literal

from google.genai import types
from pydantic_core import to_json

from modelbay._values import (
    InvalidRequestError,
    Media,
    Message,
    Opaque,
    Part,
    Reasoning,
    Text,
    ToolCall,
    ToolResult,
    VendorStep,
)

from ._fields import allow_only, untranslatable
from ._signatures import FOREIGN, unpack

_ROLES: dict[str, Literal["user", "assistant", "system"]] = {
    "user": "user",
    "tool": "user",
    "model": "assistant",
    "system": "system",
}
_MEDIA = frozenset({"inline_data", "file_data"})
# `part_metadata` is the application's own, and no input to a model.
_PART = _MEDIA | {"text", "thought", "thought_signature", "function_call", "function_response", "part_metadata"}
_RESULT = frozenset({"id", "name", "response", "parts"})


def messages_of(contents: Iterable[types.Content]) -> list[Message]:
    """ADK strips the call ids that it made up, so a call without one gets one, and its result is found by name."""
    messages: list[Message] = []
    unanswered: list[ToolCall] = []
    for turn, content in enumerate(contents):
        role = content.role or "user"
        if role not in _ROLES:
            raise untranslatable(f"role {role[:80]!r}")
        parts: list[Part] = []
        results: list[ToolResult] = []
        for source in content.parts or ():
            if source.executable_code or source.code_execution_result:
                parts += _code_step(source)
                continue
            allow_only(source, _PART, "Part")
            if source.function_response is not None:
                results.append(_result(source.function_response, unanswered))
            elif source.function_call is not None:
                call = source.function_call
                state = unpack(source.thought_signature).state if source.thought_signature else None
                parts.append(ToolCall(call.id or f"call_{turn}_{len(parts)}", call.name or "", call.args or {}, state))
            else:
                part = _model_part(source) if role == "model" else _plain_part(source)
                if part is not None:
                    parts.append(part)
        if results:
            messages.append(Message("tool", tuple(results)))
        if parts:
            if unanswered:
                messages.append(_placeholder_results(unanswered))
            messages.append(Message(_ROLES[role], tuple(parts)))
            unanswered = [part for part in parts if type(part) is ToolCall]
    return [*messages, _placeholder_results(unanswered)] if unanswered else messages


def _placeholder_results(calls: list[ToolCall]) -> Message:
    """ADK goes on past a long-running or interrupted call, but vendors require a result for every call."""
    return Message.tool(*[ToolResult.of(call, {"status": "no result yet"}) for call in calls])


def instruction_of(instruction: Any) -> str:
    """The text of a system instruction, in any of the forms that google-genai allows."""
    if instruction is None or isinstance(instruction, str):
        return instruction or ""
    if isinstance(instruction, types.Part):
        allow_only(instruction, {"text"}, "system_instruction")
        return instruction.text or ""
    if isinstance(instruction, types.Content):
        return instruction_of(instruction.parts)
    if isinstance(instruction, list):
        return "\n\n".join(map(instruction_of, instruction))
    raise untranslatable(f"system instruction of type {type(instruction).__name__}")


def _plain_part(source: types.Part) -> Text | Media | None:
    return Text(source.text) if source.text else _media(source)


def _code_step(source: types.Part) -> list[Part]:
    """The vendor gets its own item back. Code that ran elsewhere, as under ADK's own adapters, is retold as text."""
    signature = unpack(source.thought_signature or b"")
    if signature.kind == "step":
        return [VendorStep(signature.state, signature.tool)]
    if signature.kind == "step_output":
        return []
    if source.executable_code:
        return [Text(f"\n```python\n{source.executable_code.code or ''}\n```\n")]
    output = source.code_execution_result and source.code_execution_result.output
    return [Text(f"\nOutput:\n```\n{output or ''}\n```\n")]


def _model_part(source: types.Part) -> Part | None:
    if not source.thought_signature:
        return Reasoning(source.text, FOREIGN) if source.thought and source.text else _plain_part(source)
    signature = unpack(source.thought_signature)
    if signature.kind == "opaque":
        return Opaque(signature.state)
    if signature.kind == "step":
        return VendorStep(signature.state, signature.tool)
    if signature.kind == "reasoning" or (source.thought and signature.state is FOREIGN):
        return Reasoning(source.text or signature.hidden, signature.state)
    return (_plain_part(source) or Text("")).replace(state=signature.state)


def _media(source: types.Part | types.FunctionResponsePart) -> Media | None:
    blob, file = source.inline_data, source.file_data
    if blob is not None:
        return Media(blob.mime_type or "", data=blob.data, filename=blob.display_name)
    if file is not None:
        return Media.from_url(file.file_uri or "", file.mime_type).replace(filename=file.display_name)
    return None


def _result(source: types.FunctionResponse, unanswered: list[ToolCall]) -> ToolResult:
    allow_only(source, _RESULT, "FunctionResponse")
    call = next((call for call in unanswered if call.id == source.id), None)
    call = call or next((call for call in unanswered if call.name == source.name and not source.id), None)
    if call is not None:
        unanswered.remove(call)
    elif not source.id:
        raise InvalidRequestError(f"a result of {source.name!r} has no id, and follows no call to that tool")
    media = []
    for part in source.parts or ():
        allow_only(part, _MEDIA, "FunctionResponsePart")
        media.append(_media(part))
    response = source.response or {}
    return ToolResult(
        call.id if call else source.id or "",
        # A tool may return any object. ADK's own adapters also fall back on its text.
        to_json(response, bytes_mode="base64", fallback=str).decode(),
        bool(response.get("error") or response.get("isError")),
        tuple(filter(None, media)),
        source.name,
    )
