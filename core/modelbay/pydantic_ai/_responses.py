"""An `LlmResponse` as pydantic-ai's `ModelResponse`."""

import os
from bisect import bisect_right
from collections.abc import Iterable
from decimal import Decimal
from itertools import accumulate

from pydantic_ai import messages as ai
from pydantic_ai.usage import RequestUsage

from modelbay._values import (
    Citation,
    FinishReason,
    Json,
    LlmResponse,
    Media,
    Opaque,
    Reasoning,
    Text,
    ToolCall,
    Usage,
    VendorStep,
)

from ._state import PROVIDER, details_of

_FINISH_REASONS: dict[FinishReason, ai.FinishReason] = {
    FinishReason.STOP: "stop",
    FinishReason.MAX_TOKENS: "length",
    FinishReason.TOOL_CALLS: "tool_call",
    FinishReason.SAFETY: "content_filter",
    FinishReason.OTHER: "error",
}


def response_of(response: LlmResponse) -> ai.ModelResponse:
    details: Json = {"finish_reason": response.raw_finish_reason}
    if response.logprobs:
        details["logprobs"] = [token.to_dict() for token in response.logprobs]
    return ai.ModelResponse(
        _parts(response),
        usage=_usage(response),
        model_name=response.model,
        provider_name=PROVIDER,
        provider_details=details,
        provider_response_id=response.request_id,
        finish_reason=_FINISH_REASONS[response.finish_reason],
    )


def _parts(response: LlmResponse) -> list[ai.ModelResponsePart]:
    parts: list[ai.ModelResponsePart] = []
    texts: list[ai.TextPart] = []
    for part in response.message.parts:
        if isinstance(part, VendorStep):
            parts += _step(part)
        elif isinstance(part, Opaque):
            parts.append(
                ai.ThinkingPart("", provider_name=PROVIDER, provider_details=details_of(part.state, opaque=True))
            )
        elif isinstance(part, Text | Reasoning | ToolCall | Media):
            said = _part(part)
            if part.state is not None:
                said.provider_name, said.provider_details = PROVIDER, details_of(part.state)
            parts.append(said)
            if isinstance(part, Text) and isinstance(said, ai.TextPart):
                texts.append(said)
    if response.citations:
        for text, citations in zip(texts, cite([len(text.content) for text in texts], response.citations), strict=True):
            text.citations = citations or None
    return parts


def _part(part: Text | Reasoning | ToolCall | Media) -> ai.TextPart | ai.ThinkingPart | ai.ToolCallPart | ai.FilePart:
    if isinstance(part, Text):
        return ai.TextPart(part.text)
    if isinstance(part, Reasoning):
        return ai.ThinkingPart(part.text)
    if isinstance(part, ToolCall):
        # `replace` copies the arguments, since hooks may change them and a cache may hold the response.
        return ai.ToolCallPart(part.name, part.replace().arguments, part.id)
    if part.data is None:
        return ai.TextPart(part.as_url())  # a FilePart holds only bytes
    return ai.FilePart(ai.BinaryContent.narrow_type(ai.BinaryContent(part.data, media_type=part.mime_type)))


def _step(step: VendorStep) -> tuple[ai.NativeToolCallPart, ai.NativeToolReturnPart]:
    call_id = f"step_{os.urandom(12).hex()}"
    details = details_of(step.state)
    found = {"output": step.output, "sources": [source.to_dict() for source in step.sources]}
    return (
        ai.NativeToolCallPart(step.tool, dict(step.input), call_id, provider_name=PROVIDER, provider_details=details),
        ai.NativeToolReturnPart(
            step.tool, found, call_id, provider_name=PROVIDER, outcome="failed" if step.is_error else "success"
        ),
    )


def cite(lengths: list[int], citations: Iterable[Citation]) -> list[list[ai.Citation]]:
    """The citations of each text part, given the parts' lengths.

    modelbay's spans count from the start of the whole text, and pydantic-ai's from that of a part.
    A citation without a span goes to the last part.
    """
    if not lengths:
        return []
    cited: list[list[ai.Citation]] = [[] for _ in lengths]
    ends = list(accumulate(lengths))
    for citation in citations:
        if citation.start is None or citation.end is None or citation.start >= citation.end:
            cited[-1].append(ai.Citation([_source(citation)]))
            continue
        for index in range(bisect_right(ends, citation.start), len(ends)):
            offset = ends[index] - lengths[index]
            if offset >= citation.end:
                break
            start, end = max(citation.start - offset, 0), min(citation.end - offset, lengths[index])
            cited[index].append(ai.Citation([_source(citation)], anchor=ai.ContentCitationAnchor(start=start, end=end)))
    return cited


def _source(citation: Citation) -> ai.WebCitationSource | ai.DocumentCitationSource:
    excerpts = [citation.quote] if citation.quote else []
    if citation.url:
        return ai.WebCitationSource(citation.url, title=citation.title, excerpts=excerpts)
    document = None if citation.document is None else str(citation.document)
    return ai.DocumentCitationSource(document_id=document, title=citation.title, excerpts=excerpts)


def _usage(response: LlmResponse) -> RequestUsage:
    counts = response.usage or Usage()
    usage = RequestUsage(
        input_tokens=counts.input_tokens or 0,
        output_tokens=counts.output_tokens or 0,
        cache_read_tokens=counts.cached_tokens or 0,
        cache_write_tokens=counts.cache_write_tokens or 0,
        cache_write_1h_tokens=counts.long_cache_write_tokens or 0,
        output_reasoning_tokens=counts.reasoning_tokens or 0,
        unmeasured_requests=int(counts.total_tokens is None),
        details={"searches": counts.searches} if counts.searches else None,
    )
    cost = response.cost
    if cost is not None:
        usage.cost = Decimal(f"{cost:.12g}")
    return usage
