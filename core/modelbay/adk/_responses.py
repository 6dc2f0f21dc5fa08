"""modelbay's answers, as ADK's."""

from __future__ import annotations

from typing import Any

from google.adk.models.llm_response import LlmResponse as AdkResponse
from google.genai import types

from modelbay._values import (
    FinishReason,
    LlmResponse,
    Media,
    Opaque,
    Part,
    Reasoning,
    Text,
    ToolCall,
    ToolResult,
    Usage,
    VendorState,
    VendorStep,
)

from ._grounding import add_grounding
from ._signatures import Signature

_FINISH_REASONS = {
    FinishReason.STOP: types.FinishReason.STOP,
    FinishReason.TOOL_CALLS: types.FinishReason.STOP,
    FinishReason.MAX_TOKENS: types.FinishReason.MAX_TOKENS,
    FinishReason.SAFETY: types.FinishReason.SAFETY,
    FinishReason.OTHER: types.FinishReason.OTHER,
}


class Fragments:
    """Makes the partial responses of one stream. Copying blanks costs much less than validating three models."""

    def __init__(self) -> None:
        self._part = types.Part()
        self._content = types.Content(role="model")
        self._response = AdkResponse(partial=True)

    def text(self, text: str) -> AdkResponse:
        return self._with({"text": text})

    def thought(self, text: str) -> AdkResponse:
        return self._with({"text": text, "thought": True})

    def _with(self, fields: dict[str, Any]) -> AdkResponse:
        content = self._content.model_copy(update={"parts": [self._part.model_copy(update=fields)]})
        return self._response.model_copy(update={"content": content})


def response_of(response: LlmResponse, hide_thoughts: bool) -> AdkResponse:
    parts: list[types.Part] = []
    for part in response.message.parts:
        parts += _step_parts(part) if isinstance(part, VendorStep) else [part_of(part, hide_thoughts)]
    result = ending_of(response)
    if parts:
        result.content = types.Content(role="model", parts=parts)
    if not any(map(_answers, response.message.parts)):
        if response.finish_reason is FinishReason.STOP:
            result.finish_reason = None  # the entry has `allow_empty`, and ADK makes an empty STOP an error
        else:
            result.error_code = _FINISH_REASONS[response.finish_reason].value
            result.error_message = f"{response.name} stopped without an answer: {response.finish_reason}"
    return result


def ending_of(response: LlmResponse) -> AdkResponse:
    """All but the content."""
    usage = response.usage
    served = next((attempt.name for attempt in response.attempts if attempt.outcome == "ok"), None)
    result = AdkResponse(
        model_version=response.model,
        finish_reason=_FINISH_REASONS[response.finish_reason],
        usage_metadata=_usage(usage) if usage else None,
        cache_creation_token_count=usage.cache_write_tokens if usage else None,
        custom_metadata={"modelbay": {"served_by": served, "raw_finish_reason": response.raw_finish_reason}},
    )
    add_grounding(result, response.message)
    return result


def _step_parts(step: VendorStep) -> list[types.Part]:
    if step.state.data.get("parts") == []:
        return []  # Gemini told of it only in its metadata, and wants nothing back
    signature = Signature(step.state, "step", tool=step.tool).pack()
    code = step.input.get("code")
    if step.tool != "code_execution" or not isinstance(code, str):
        return [types.Part(text="", thought=True, thought_signature=signature)]
    outcome = types.Outcome.OUTCOME_FAILED if step.is_error else types.Outcome.OUTCOME_OK
    return [
        types.Part(
            executable_code=types.ExecutableCode(code=code, language=types.Language.PYTHON), thought_signature=signature
        ),
        types.Part(
            code_execution_result=types.CodeExecutionResult(outcome=outcome, output=step.output),
            thought_signature=Signature(VendorState(step.state.origin, {}), "step_output").pack(),
        ),
    ]


def part_of(part: Part, hide_thoughts: bool = False) -> types.Part:
    assert not isinstance(part, ToolResult)
    if isinstance(part, Opaque):
        return types.Part(text="", thought=True, thought_signature=Signature(part.state, "opaque").pack())
    if isinstance(part, Reasoning):
        shown, hidden = ("", part.text) if hide_thoughts else (part.text, "")
        signature = Signature(part.state, "reasoning", hidden).pack() if part.state else None
        return types.Part(text=shown, thought=True, thought_signature=signature)
    signature = Signature(part.state).pack() if part.state else None
    if isinstance(part, Text):
        return types.Part(text=part.text, thought_signature=signature)
    if isinstance(part, ToolCall):
        call = types.FunctionCall(id=part.id, name=part.name, args=part.arguments)
        return types.Part(function_call=call, thought_signature=signature)
    if part.url is not None:
        file = types.FileData(file_uri=part.url, mime_type=part.mime_type, display_name=part.filename)
        return types.Part(file_data=file, thought_signature=signature)
    blob = types.Blob(data=part.data, mime_type=part.mime_type, display_name=part.filename)
    return types.Part(inline_data=blob, thought_signature=signature)


def _answers(part: Part) -> bool:
    return bool(part.text.strip()) if isinstance(part, Text) else isinstance(part, ToolCall | Media)


def _usage(usage: Usage) -> types.GenerateContentResponseUsageMetadata:
    output, reasoning = usage.output_tokens, usage.reasoning_tokens
    return types.GenerateContentResponseUsageMetadata(
        prompt_token_count=usage.input_tokens,
        # Google counts thoughts beside the answer, where modelbay counts them within it.
        candidates_token_count=None if output is None else max(output - (reasoning or 0), 0),
        thoughts_token_count=reasoning,
        cached_content_token_count=usage.cached_tokens,
        total_token_count=usage.total_tokens,
    )
