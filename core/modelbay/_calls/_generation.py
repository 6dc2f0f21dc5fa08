"""The operation `generate`: a conversation in, an `LlmResponse` out."""

from collections.abc import Callable
from typing import Any

from modelbay._runtime import in_thread
from modelbay._values import (
    CallError,
    Delta,
    DriftError,
    EmptyResponseError,
    FinishReason,
    InvalidOutputError,
    LlmRequest,
    LlmResponse,
    Media,
    Message,
    OutputSchema,
    Part,
    Reasoning,
    Reply,
    Text,
    ToolCall,
    check_usage,
    without_fence,
)

from ._adapter import Adapter
from ._call import Call
from ._member import Member
from ._operation import Operation


class Generation(Operation[LlmRequest, LlmResponse]):
    def prepare(self, adapter: Adapter, request: LlmRequest) -> LlmRequest:
        defaults = adapter.policy.settings
        return request if defaults is None else request.with_defaults(defaults)

    async def attempt(self, adapter: Adapter, request: LlmRequest, call: Call) -> LlmResponse:
        response = None
        try:
            response = await adapter.complete(request, call)
            if not response.model:
                response = response.replace(model=adapter.model)
            _check(adapter, request, response)
            if request.output is not None and response.finish_reason is FinishReason.STOP:
                return await _with_value(response, request.output, adapter.parse_output)
        except CallError as error:
            error.partial = error.partial or response
            if call.reply and call.reply.finish_reason is FinishReason.SAFETY:
                error.retryable = error.falls_back = False  # a blocked prompt goes nowhere else
            raise
        return response

    def for_retry(self, request: LlmRequest, error: CallError) -> LlmRequest:
        """A model that is told what was wrong seldom makes the same mistake again."""
        if not (isinstance(error, InvalidOutputError) and error.text.strip()):
            return request
        correction = f"That cannot be used: {error.message}. Answer again, with only JSON that fits the schema."
        return request.replace(messages=(*request.messages, Message.assistant(error.text), Message.user(correction)))

    async def run(self, member: Member, request: LlmRequest, call: Call) -> LlmResponse:
        result: LlmResponse = await member.run(request, call)
        if request.output is not None and result.parsed is None and result.finish_reason is FinishReason.STOP:
            result = await _with_value(result, request.output, lambda response, output: output.parse(response.text))
        if call.streaming and not call.shown:
            call.emit(_as_deltas(result))
        return result


def _check(adapter: Adapter, request: LlmRequest, response: LlmResponse) -> None:
    policy = adapter.policy
    if policy.require_usage and response.finish_reason is not FinishReason.SAFETY:
        check_usage(response.usage)
    if response.finish_reason is FinishReason.STOP and not (policy.allow_empty or _says_something(response)):
        raise EmptyResponseError("the model stopped without an answer. If that is expected, set `allow_empty: true`")
    if request.logprobs is not None and response.text and not response.logprobs:
        raise DriftError("the request asked for `logprobs`, and the reply has none; leave it out, or use another model")


def _says_something(response: LlmResponse) -> bool:
    for part in response.message.parts:
        if (type(part) is Text and part.text.strip()) or type(part) in (ToolCall, Media):
            return True
    return False


async def _with_value(
    response: LlmResponse, output: OutputSchema, parse: Callable[[LlmResponse, OutputSchema], Any]
) -> LlmResponse:
    bare = _without_fence(response)
    try:
        if output.may_be_slow(bare.text):
            return bare.with_value(await in_thread(lambda: parse(bare, output)))
        return bare.with_value(parse(bare, output))
    except CallError as error:
        error.partial = error.partial or response
        raise


def _without_fence(response: LlmResponse) -> LlmResponse:
    """Hosts parse `text` themselves, so it must be the JSON alone."""
    text = response.text
    bare = without_fence(text)
    if bare == text:
        return response
    start = text.rindex(bare)
    end = start + len(bare)
    parts: list[Part] = []
    at = 0
    for part in response.message.parts:
        if not isinstance(part, Text):
            parts.append(part)
            continue
        kept = text[max(at, start) : min(at + len(part.text), end)]
        at += len(part.text)
        if kept or part.state:
            parts.append(part.replace(text=kept))

    def moved(position: int | None) -> int | None:
        return None if position is None else min(max(position, start), end) - start

    citations = tuple(cited.replace(start=moved(cited.start), end=moved(cited.end)) for cited in response.citations)
    return response.replace(message=response.message.replace(parts=tuple(parts), citations=citations))


def _as_deltas(response: LlmResponse) -> list[Delta]:
    reply = Reply("", "", streaming=True)
    for part in response.message.parts:
        if isinstance(part, Text):
            reply.text(part.text)
        elif isinstance(part, Reasoning):
            reply.reasoning(part.text)
        elif isinstance(part, ToolCall):
            reply.tool_call(part.id, part.name, part.arguments)
    return reply.take_deltas()
