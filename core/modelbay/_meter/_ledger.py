"""Totals of calls, in bounded memory. The meter and `modelbay usage` both count here."""

from collections.abc import Iterable
from typing import Literal, TypeVar, get_args

from msgspec import Struct

from modelbay._values import UsageError

from ._log import LoggedAttempt, LoggedCall

Dimension = Literal["name", "provider", "model", "owner", "tenant"]
Group = tuple[str | None, ...]
N = TypeVar("N", int, float)

DIMENSIONS: tuple[Dimension, ...] = get_args(Dimension)
#: A prefix lets callers make up names. Past this many groups, new names and models count as `OTHER`.
MAX_GROUPS = 50_000
OTHER = "(other)"
#: Errors that mean that the vendor turned the request down before any work, so that no usage is missing.
_TURNED_DOWN = frozenset(
    f"{kind}Error"
    for kind in ("RateLimit", "Quota", "Authentication", "InvalidRequest", "ModelNotFound", "ContextLength")
)
#: Errors that are found in a reply that has ended, so that its counts are final.
_FOUND_AT_THE_END = frozenset({"EmptyResponseError", "InvalidOutputError", "InvalidToolCallError"})


class Totals(Struct):
    """Sums of what is known. A sum is `None` while nothing is known of it.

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


class Ledger:
    """Not thread-safe."""

    def __init__(self) -> None:
        self._groups: dict[Group, Totals] = {}

    def add(self, call: LoggedCall) -> None:
        totals = self._group(call, call)
        totals.calls += 1
        totals.failed_calls += call.outcome == "failed"
        for attempt in call.attempts:
            totals = self._group(call, attempt)
            totals.attempts += 1
            _add_amounts(totals, attempt)
            tokens = (attempt.input_tokens, attempt.output_tokens)
            if tokens == (None, None):
                totals.without_usage += attempt.error_type not in _TURNED_DOWN
            else:
                # Some vendors send running counts, so a stream that broke off may have both and still lack some.
                has_ended = attempt.outcome == "ok" or attempt.error_type in _FOUND_AT_THE_END
                totals.without_usage += None in tokens or not has_ended
                totals.without_price += attempt.cost is None

    def total(self) -> Totals:
        return self.by(()).get((), Totals())

    def by(self, dimensions: Iterable[str]) -> dict[Group, Totals]:
        """New totals for each combination of values of `dimensions`."""
        places = []
        for dimension in dimensions:
            if dimension not in DIMENSIONS:
                raise UsageError(f"totals go by {', '.join(DIMENSIONS)}, not by {dimension!r}")
            places.append(DIMENSIONS.index(dimension))
        result: dict[Group, Totals] = {}
        for group, part in self._groups.items():
            totals = result.setdefault(tuple([group[place] for place in places]), Totals())
            totals.calls += part.calls
            totals.failed_calls += part.failed_calls
            totals.attempts += part.attempts
            totals.without_usage += part.without_usage
            totals.without_price += part.without_price
            _add_amounts(totals, part)
        return result

    def _group(self, call: LoggedCall, at: LoggedCall | LoggedAttempt) -> Totals:
        group = (call.name, at.provider, at.model, call.owner, call.tenant)
        if (totals := self._groups.get(group)) is None:
            if len(self._groups) >= MAX_GROUPS:
                group = (OTHER, at.provider, OTHER, call.owner, call.tenant)
            totals = self._groups.setdefault(group, Totals())
        return totals


def _add_amounts(totals: Totals, part: Totals | LoggedAttempt) -> None:
    totals.input_tokens = _sum(totals.input_tokens, part.input_tokens)
    totals.output_tokens = _sum(totals.output_tokens, part.output_tokens)
    totals.cached_tokens = _sum(totals.cached_tokens, part.cached_tokens)
    totals.cache_write_tokens = _sum(totals.cache_write_tokens, part.cache_write_tokens)
    totals.reasoning_tokens = _sum(totals.reasoning_tokens, part.reasoning_tokens)
    totals.cost = _sum(totals.cost, part.cost)


def _sum(total: N | None, more: N | None) -> N | None:
    return total if more is None else more if total is None else total + more
