"""Continues a turn that the vendor has paused between runs of its own tools, by sending it back."""

from collections.abc import Awaitable, Callable

from modelbay import Call, CallError, CapabilityError, FinishReason, LlmRequest, LlmResponse, Opaque, Usage

from ._claude import Claude
from ._profile import ClaudeProfile

Send = Callable[[LlmRequest, Call], Awaitable[LlmResponse]]


def is_paused(request: LlmRequest, response: LlmResponse) -> bool:
    if response.raw_finish_reason != "pause_turn" or response.finish_reason is not FinishReason.OTHER:
        return False
    return bool(request.vendor_tools) or Opaque in map(type, response.message.parts)


async def resumed(
    request: LlmRequest, answer: LlmResponse, send: Send, call: Call, profile: ClaudeProfile
) -> LlmResponse:
    """The paused `answer` with all that follows it, within the caller's `max_tokens`."""
    for _ in range(profile.max_continuations):
        further = _further_request(request, answer, profile)
        if further is None:
            return answer.replace(finish_reason=FinishReason.MAX_TOKENS)
        call.reply = None
        try:
            await call.next_request(answer.usage)
            answer = _joined(answer, await send(further, call))
        except BaseException as error:
            _keep_earlier(answer, error, call)
            raise
        if not is_paused(request, answer):
            return answer
    call.note(f"the turn was still paused after {profile.max_continuations} further requests")
    return answer


def _further_request(request: LlmRequest, answer: LlmResponse, profile: ClaudeProfile) -> LlmRequest | None:
    """`None` if what is left of `max_tokens` is too little to go on with."""
    further = request.replace(messages=(*request.messages, answer.message))
    if request.max_tokens is None or answer.usage is None:
        return further
    left = request.max_tokens - (answer.usage.output_tokens or 0)
    if left < 1:
        return None
    further = further.replace(max_tokens=left)
    try:
        Claude(profile=profile).thinking(further)
    except CapabilityError:
        return None
    return further


def _joined(earlier: LlmResponse, later: LlmResponse) -> LlmResponse:
    offset = len(earlier.text)
    moved = [
        cited
        if cited.start is None or cited.end is None
        else cited.replace(start=cited.start + offset, end=cited.end + offset)
        for cited in later.citations
    ]
    parts = earlier.message.parts + later.message.parts
    message = earlier.message.replace(parts=parts, citations=(*earlier.citations, *moved))
    usage = Usage.sum_of([earlier.usage, later.usage])
    return later.replace(message=message, usage=usage)


def _keep_earlier(answer: LlmResponse, error: BaseException, call: Call) -> None:
    """The record of a failure, and its `partial`, are of the whole turn."""
    partial = call.reply.partial() if call.reply else None
    if isinstance(error, CallError):
        partial = error.partial or partial
        error.partial = _joined(answer, partial) if partial else answer
    elif call.reply and call.reply.usage:
        call.reply.usage = Usage.sum_of([answer.usage, call.reply.usage])
