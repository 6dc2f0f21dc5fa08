"""The most that a request can cost, and what it is charged once it has ended."""

import math
import time
from collections.abc import Sequence
from typing import Any

from modelbay import (
    Attempt,
    BaseLlm,
    EmbedRequest,
    InvalidRequestError,
    LlmRequest,
    Media,
    Part,
    RerankRequest,
    Text,
    ToolResult,
    Usage,
    WebSearch,
)
from modelbay.wire import encode

from ._store import to_units

# Text is bounded: no tokenizer makes more than one token of a byte. These are generous guesses at the rest.
_TOKENS_PER_MESSAGE = 16
_TOKENS_TO_EXPLAIN_TOOLS = 600
_TOKENS_PER_IMAGE = 5000
_MAX_TOKENS_PER_MEDIA = 200_000
_TOKENS_PER_VENDOR_STEP = 10_000
_VENDOR_STEPS = 10
_TOKENS_PER_SEARCH_UNIT = 50_000
_DOCUMENTS_PER_SEARCH_UNIT = 100

#: Errors that are found in a reply that has ended, so that its counts are final.
_FOUND_AT_THE_END = ("EmptyResponseError", "InvalidOutputError", "InvalidToolCallError")
#: A gateway gave up waiting, and the model behind it may have finished.
_GATEWAY_TIMEOUTS = (504, 524)


def cost_of(llm: Any, usage: Usage | None) -> float | None:
    """US dollars at the adapter `llm`, by the same code as the meter's."""
    return Attempt(llm.name, llm.policy.provider, llm.model, "ok", time.time(), 0, usage, price=llm.policy.price).cost


def most_for(llm: BaseLlm, request: Any) -> int:
    """What to reserve. Output counts only if the request has `max_tokens`.

    Raises:
        InvalidRequestError: The entry's price does not cover this request.
    """
    if isinstance(request, LlmRequest):
        usage = _generation(request)
        long_writes = usage.input_tokens if request.cache == "long" else None
        written = usage.replace(cache_write_tokens=usage.input_tokens, long_cache_write_tokens=long_writes)
        costs = [cost_of(llm, usage), cost_of(llm, written)]
    elif isinstance(request, RerankRequest):
        tokens = sum(_size(request.query) + _size(document) + _TOKENS_PER_MESSAGE for document in request.documents)
        units = math.ceil(len(request.documents) / _DOCUMENTS_PER_SEARCH_UNIT) + tokens // _TOKENS_PER_SEARCH_UNIT
        costs = [cost_of(llm, Usage(tokens)), cost_of(llm, Usage(tokens, searches=units))]
    elif isinstance(request, EmbedRequest):
        costs = [cost_of(llm, Usage(sum(_size(text) + 2 for text in request.texts)))]
    else:
        costs = [None]
    known = [cost for cost in costs if cost is not None]
    if not known:
        raise InvalidRequestError(
            f"the budget cannot price this request to {llm.name!r}. "
            "Give the entry a `price` with `output`, and with `search` for web searches",
            code="budget",
        )
    most = max(known)
    return max(to_units(most), 1) if most else 0  # only what is free may round to nothing


def charge_for(attempts: Sequence[Attempt], reserved: int, *, has_output: bool) -> int:
    """What the attempts of one try cost. One whose bill is unknown is charged all that was reserved."""
    total = 0
    for attempt in filter(_may_be_billed, attempts):
        cost = attempt.cost
        is_final = cost is not None and (not has_output or _has_final_counts(attempt))
        total += max(to_units(cost or 0), 0 if is_final else reserved)
    return total


def _may_be_billed(attempt: Attempt) -> bool:
    """A server's error before any output is free, or an outage would empty every budget."""
    if attempt.usage or attempt.estimated_output_tokens or attempt.status in _GATEWAY_TIMEOUTS:
        return True
    return attempt.may_be_billed and attempt.error_type != "ServerError" and (attempt.status or 0) < 400


def _has_final_counts(attempt: Attempt) -> bool:
    has_ended = attempt.outcome == "ok" or attempt.error_type in _FOUND_AT_THE_END
    return has_ended and attempt.usage is not None and attempt.usage.total_tokens is not None


def _generation(request: LlmRequest) -> Usage:
    tokens = sum(_TOKENS_PER_MESSAGE + sum(map(_tokens_in, message.parts)) for message in request.messages)
    if request.tools or request.output:
        declared = [*request.tools, request.output] if request.output else request.tools
        tokens += _TOKENS_TO_EXPLAIN_TOOLS + sum(len(encode(item)) for item in declared)
    searches = None
    for tool in request.vendor_tools:
        steps = _VENDOR_STEPS
        if isinstance(tool, WebSearch):
            steps = searches = tool.max_uses or _VENDOR_STEPS
        tokens += steps * _TOKENS_PER_VENDOR_STEP
    return Usage(tokens, request.max_tokens or 1, searches=searches)


def _tokens_in(part: Part) -> int:
    if isinstance(part, Text):
        return _size(part.text)
    if isinstance(part, ToolResult):
        return _size(part.call_id) + _size(part.content) + sum(map(_tokens_in, part.media))
    if not isinstance(part, Media):
        return len(encode(part))
    if part.kind == "image":
        return _TOKENS_PER_IMAGE
    if part.data is None:
        return _MAX_TOKENS_PER_MEDIA
    if part.kind == "file":
        return len(part.data)
    return min(_TOKENS_PER_IMAGE + len(part.data), _MAX_TOKENS_PER_MEDIA)


def _size(text: str) -> int:
    return len(text) if text.isascii() else len(text.encode(errors="replace"))
