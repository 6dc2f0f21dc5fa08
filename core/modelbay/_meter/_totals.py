"""Sums of calls, and what each call and attempt adds to them."""

from typing import TypeVar

from msgspec import Struct

from ._log import LoggedAttempt, LoggedCall

N = TypeVar("N", int, float)

#: Errors that are found in a reply that has ended, so that its counts are final.
_FOUND_AT_THE_END = frozenset({"EmptyResponseError", "InvalidOutputError", "InvalidToolCallError"})
_WITHOUT_OUTPUT = ("embed", "rerank")


class Totals(Struct, gc=False):
    """Sums of calls, tokens and cost. A sum is `None` until some attempt has reported that figure.

    Attributes:
        calls: Counted under the model that answered, or else was tried last.
        attempts: Requests sent, with retries, fallbacks and hedges. Tokens and cost are of all of them.
        cost: US dollars.
        without_usage: Attempts whose tokens are not in the sums, or only in part.
        without_price: Attempts whose tokens are in the sums, but whose cost is not.
    """

    calls: int = 0
    failed_calls: int = 0
    attempts: int = 0
    input_tokens: int | None = None
    output_tokens: int | None = None
    cached_tokens: int | None = None
    cache_write_tokens: int | None = None
    reasoning_tokens: int | None = None
    cost: float | None = None
    without_usage: int = 0
    without_price: int = 0
    long_cache_write_tokens: int | None = None
    searches: int | None = None


def add_call(totals: Totals, call: LoggedCall) -> None:
    """Count the call itself. Its attempts may belong to other totals."""
    totals.calls += 1
    totals.failed_calls += call.outcome == "failed"
    if not call.attempts:
        totals.cost = totals.cost or 0.0  # a wrapper, such as a cache, dealt with it for nothing


def add_attempt(totals: Totals, attempt: LoggedAttempt, mode: str | None) -> None:
    """Count a request that was sent."""
    totals.attempts += 1
    _add_amounts(totals, attempt)
    tokens = (attempt.input_tokens, attempt.output_tokens)
    if tokens == (None, None) and attempt.searches is None:
        totals.without_usage += attempt.may_be_billed
        return
    # Some vendors send running counts, so a stream that broke off may have both and still lack some.
    has_ended = attempt.outcome == "ok" or attempt.error_type in _FOUND_AT_THE_END
    is_whole = mode in _WITHOUT_OUTPUT or (has_ended and None not in tokens)
    totals.without_usage += not is_whole
    totals.without_price += attempt.cost is None


def add_totals(totals: Totals, part: Totals) -> None:
    totals.calls += part.calls
    totals.failed_calls += part.failed_calls
    totals.attempts += part.attempts
    totals.without_usage += part.without_usage
    totals.without_price += part.without_price
    _add_amounts(totals, part)


def _add_amounts(totals: Totals, part: Totals | LoggedAttempt) -> None:
    totals.input_tokens = _sum(totals.input_tokens, part.input_tokens)
    totals.output_tokens = _sum(totals.output_tokens, part.output_tokens)
    totals.cached_tokens = _sum(totals.cached_tokens, part.cached_tokens)
    totals.cache_write_tokens = _sum(totals.cache_write_tokens, part.cache_write_tokens)
    totals.long_cache_write_tokens = _sum(totals.long_cache_write_tokens, part.long_cache_write_tokens)
    totals.reasoning_tokens = _sum(totals.reasoning_tokens, part.reasoning_tokens)
    totals.searches = _sum(totals.searches, part.searches)
    totals.cost = _sum(totals.cost, part.cost)


def _sum(total: N | None, more: N | None) -> N | None:
    if more is None:
        return total
    return more if total is None else total + more
