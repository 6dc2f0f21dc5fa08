"""The wrapper that every call passes, and that reserves before each request to a vendor."""

from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager
from typing import Any, NamedTuple

from modelbay import (
    Attempt,
    BaseLlm,
    Call,
    CountRequest,
    InvalidRequestError,
    LiveConfig,
    LiveSession,
    LlmRequest,
    Request,
    Route,
    Usage,
    Wrapper,
)

from ._books import Books, utc_now
from ._costs import charge_for, cost_of, most_for
from ._live import BudgetedSession
from ._options import BudgetOptions
from ._store import Account, to_units

#: An answer that the budget would have to cut shorter than this is refused.
_MIN_OUTPUT_TOKENS = 256

_AfterAttempt = Callable[[Sequence[Attempt]], None]


class BudgetLlm(Wrapper):
    """Each retry, fallback and hedge makes a reservation of its own, at its own model's price."""

    def __init__(self, llm: Route, options: BudgetOptions, books: Books) -> None:
        super().__init__(llm)
        self.options = options
        self.books = books
        unpriced = [adapter.name for adapter in llm.adapters if cost_of(adapter, Usage(1)) is None]
        if unpriced:
            raise ValueError(
                f"there is no price for {', '.join(map(repr, unpriced))}. Give the entry a `price`, such as "
                "{input: 0, output: 0} if it is free; list prices need the extra modelbay[prices]"
            )

    async def run(self, request: Request, call: Call) -> Any:
        if isinstance(request, CountRequest):
            return await self.inner.run(request, call)  # it is free
        self._check_tags(call.tags)
        return await self.inner.run(request, call.derive(before_attempt=_Reserver(self, call)))

    @asynccontextmanager
    async def connect(
        self, config: LiveConfig | None = None, *, tags: Mapping[str, str] | None = None, **options: Any
    ) -> AsyncIterator[LiveSession]:
        llm, per_turn = self.primary, self.options.live_turn_usd
        if per_turn is None or llm.policy.price is None:
            raise InvalidRequestError(
                "under a budget, a live session needs the plugin's `live_turn_usd`, and a `price` on the entry "
                "that allows for audio",
                code="budget",
            )
        call = Call.begin(self.name, None, tags)
        self._check_tags(call.tags)
        budgeted = BudgetedSession(self.books, llm, lambda: self.accounts(llm, call), to_units(per_turn))
        async with budgeted.around(super().connect(config, tags=tags, **options)):
            yield budgeted

    def accounts(self, llm: BaseLlm, call: Call) -> list[Account]:
        """The accounts that a request to `llm` counts in now. The owner and tenant are found as for the meter."""
        holders = {
            "owner": call.owner or self.policy.owner or llm.policy.owner,
            "tenant": self.policy.tenant or llm.policy.tenant,
            **{f"tag:{name}": value for name, value in call.tags.items()},
        }
        now = utc_now()
        return [
            budget.account(holders.get(budget.per) or "", now)
            for budget in self.options.budgets
            if holders.get(budget.per) or budget.per == "all" or not budget.optional
        ]

    def _check_tags(self, tags: Mapping[str, str]) -> None:
        for budget in self.options.budgets:
            name = budget.per.removeprefix("tag:")
            if name != budget.per and name not in tags and not budget.optional:
                raise InvalidRequestError(
                    f"there is a budget for each {name}, so the call needs that tag: tags={{{name!r}: ...}}",
                    code="budget",
                )


class _Reserver(NamedTuple):
    """One call's `before_attempt`. It reserves, and returns the request to send and the function that settles."""

    wrapper: BudgetLlm
    call: Call

    async def __call__(self, llm: Any, request: Any) -> tuple[Any, _AfterAttempt]:
        after_outer = _nothing
        if self.call.before_attempt is not None:
            request, after_outer = await self.call.before_attempt(llm, request)
        accounts = self.wrapper.accounts(llm, self.call)
        try:
            request, reserved = await self._reserve(llm, request, accounts) if accounts else (request, 0)
        except BaseException:
            after_outer(())
            raise

        def after_attempt(attempts: Sequence[Attempt]) -> None:
            spent = charge_for(attempts, reserved, has_output=isinstance(request, LlmRequest))
            if accounts and (reserved or spent):
                self.wrapper.books.settle(accounts, reserved, spent)
            after_outer(attempts)

        return request, after_attempt

    async def _reserve(self, llm: BaseLlm, request: Any, accounts: list[Account]) -> tuple[Any, int]:
        """The request to send, and the amount that is reserved for it."""
        books = self.wrapper.books
        # Without `max_tokens`, there is no bound on the cost, unless output is free.
        is_open_ended = isinstance(request, LlmRequest) and request.max_tokens is None and cost_of(llm, Usage(0, 1))
        if is_open_ended:
            request = request.replace(max_tokens=self.wrapper.options.max_tokens + (request.reasoning_budget or 0))
        amount = most_for(llm, request)
        balances = await books.reserve(accounts, amount) if amount else None
        if balances is not None and is_open_ended:
            left = min(balance.left_of(account.limit) for account, balance in zip(accounts, balances, strict=True))
            shorter = _shortened(llm, request, amount, left)
            if shorter is not None:
                request, amount = shorter, most_for(llm, shorter)
                balances = await books.reserve(accounts, amount)
        if balances is not None:
            raise books.refusal(accounts, balances, amount)
        return request, amount


def _shortened(llm: BaseLlm, request: LlmRequest, amount: int, left: int) -> LlmRequest | None:
    """`request`, which may cost `amount`, with as many output tokens as `left` pays for, if those are of any use."""
    fewest, most = _MIN_OUTPUT_TOKENS + (request.reasoning_budget or 0), request.max_tokens or 0
    least = most_for(llm, request.replace(max_tokens=fewest))
    if least > left:
        return None
    return request.replace(max_tokens=fewest + (most - fewest) * (left - least) // (amount - least))


def _nothing(attempts: Sequence[Attempt], /) -> None:
    return
