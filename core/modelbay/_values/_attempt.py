"""The record of one try at one model."""

import datetime
from collections.abc import Iterable
from typing import Literal

from ._prices import Price, list_prices
from ._usage import Usage
from ._value import Value

#: The errors with which a request is turned down before any work is done on it.
_TURNED_DOWN = frozenset(
    f"{kind}Error"
    for kind in ("RateLimit", "Quota", "Authentication", "InvalidRequest", "ModelNotFound", "ContextLength", "NotSent")
)


class Attempt(Value, frozen=True):
    """One request to one model.

    Attributes:
        name: The catalog entry that was tried.
        model: Its real model name.
        outcome: `skipped` means that nothing was sent; `cancelled`, that the caller left or another member won.
        started: Seconds since the epoch.
        error: The message of the error whose class is named in `error_type`.
        notes: What the adapter wants known, such as history that it could not send.
        estimated_output_tokens: Guessed from the text that arrived, if the vendor's final count never did.
        request_id: The vendor's id of the request, which its support asks for.
        status: The HTTP status of the response.
        rate_limits: The response's headers about rate limits, by their names in lower case.
        param: The parameter that the vendor objected to.
        connected: False if no connection could be made, so that nothing was sent.
    """

    name: str
    provider: str
    model: str
    outcome: Literal["ok", "failed", "skipped", "cancelled"]
    started: float
    seconds: float
    usage: Usage | None = None
    error_type: str | None = None
    error: str | None = None
    notes: tuple[str, ...] = ()
    owner: str | None = None
    tenant: str | None = None
    price: Price | None = None
    estimated_output_tokens: int | None = None
    request_id: str | None = None
    status: int | None = None
    rate_limits: dict[str, str] | None = None
    param: str | None = None
    connected: bool = True

    @property
    def may_be_billed(self) -> bool:
        """False if it was never sent, or the vendor turned it down before any work."""
        if self.usage is not None or self.estimated_output_tokens:
            return True
        return self.outcome != "skipped" and self.connected and self.error_type not in _TURNED_DOWN

    @property
    def cost(self) -> float | None:
        """US dollars, by the entry's `price` or else by genai-prices if that is installed. `None` is unknown."""
        usage = self.usage
        if usage is None or (usage.input_tokens, usage.output_tokens, usage.searches) == (None, None, None):
            return None
        if self.price is not None:
            return self.price.cost(usage)
        listed = list_prices()
        at = datetime.datetime.fromtimestamp(self.started, datetime.UTC)
        return listed.cost(self.provider, self.model, usage, at) if listed else None


def cost_of(attempts: Iterable[Attempt]) -> float | None:
    total = 0.0
    for attempt in attempts:
        cost = attempt.cost
        if cost is None and attempt.outcome == "ok":
            return None
        total += cost or 0.0
    return total


class FromAttempts:
    """What the result of any operation tells from its `attempts`."""

    __slots__ = ()

    attempts: tuple[Attempt, ...]

    @property
    def cost(self) -> float | None:
        """US dollars for all attempts, failed ones included. `None` if the cost of one that answered is unknown."""
        return cost_of(self.attempts)

    @property
    def request_id(self) -> str | None:
        """The vendor's id of the request that answered."""
        return self._answering.request_id if self._answering else None

    @property
    def status(self) -> int | None:
        """Its HTTP status."""
        return self._answering.status if self._answering else None

    @property
    def rate_limits(self) -> dict[str, str] | None:
        """Its headers about rate limits."""
        return self._answering.rate_limits if self._answering else None

    @property
    def _answering(self) -> Attempt | None:
        return next((attempt for attempt in reversed(self.attempts) if attempt.outcome == "ok"), None)
