"""What a store of the counts must do. Amounts are whole billionths of a dollar, so that sums are exact."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

UNITS_PER_DOLLAR = 10**9
#: Above any limit, and still exact in a store that counts in floats.
_MAX_DOLLARS = 2_000_000


def to_units(dollars: float) -> int:
    return round(min(dollars, _MAX_DOLLARS) * UNITS_PER_DOLLAR)


def in_dollars(units: int) -> str:
    whole, _, fraction = f"{units / UNITS_PER_DOLLAR:,.6f}".partition(".")
    return f"${whole}.{fraction.rstrip('0'):0<2}"


class Account(NamedTuple):
    """One holder's count in one period.

    Attributes:
        per: Such as `owner` or `tag:customer`.
        period: Such as `2030-01` or `2030-01-31`.
        holder: The owner, tenant or tag value. It is empty for the calls that have none.
        limit: The budget's amount. A store does not key its counts by it, so a new limit applies to past spending.
    """

    per: str
    period: str
    holder: str
    limit: int

    def __str__(self) -> str:
        if self.per == "all":
            return f"the budget for {self.period}"
        whose = f"{self.per.removeprefix('tag:')} {self.holder!r}" if self.holder else f"calls with no {self.per}"
        return f"the budget of {whose} for {self.period}"


class Balance(NamedTuple):
    """An account's amounts.

    Attributes:
        spent: By requests that have ended.
        reserved: For requests that are under way, or whose process died before it could settle.
    """

    spent: int = 0
    reserved: int = 0

    def left_of(self, limit: int) -> int:
        """What can still be reserved under `limit`. It is negative after an overshoot."""
        return limit - self.spent - self.reserved


class Change(NamedTuple):
    """Amounts to add to each of `accounts`. A reservation adds to `reserved`, and a settlement takes from it."""

    accounts: Sequence[Account]
    reserved: int
    spent: int = 0

    def fits(self, balances: Sequence[Balance]) -> bool:
        """Whether to make the change, given its accounts' `balances`. Only a reservation can fail to fit."""
        left = (balance.left_of(account.limit) for account, balance in zip(self.accounts, balances, strict=True))
        return self.reserved <= 0 or self.reserved <= min(left)


class SpendStore(ABC):
    """Keeps the budgets' counts. It must survive a fork.

    Its methods run on a thread of their own, so they may block, for a few seconds at most.
    """

    @abstractmethod
    def apply(self, changes: Sequence[Change]) -> list[list[Balance]]:
        """Make each change that `fits`, atomically and in order. `reserved` never goes below 0.

        Returns:
            For each change, the balances that its accounts had before it.

        Raises:
            OSError: The store cannot be used. The message is shown, so it holds no secret.
        """

    @abstractmethod
    def balances(self, per: str, period: str) -> dict[str, Balance]:
        """Each holder's balance in the budget `per` for `period`. It raises `OSError` as `apply` does."""

    @abstractmethod
    def close(self) -> None:
        """Release this process's connection."""


def modelbay_spend_store(options: Any) -> SpendStore | None:
    """The hook by which another plugin keeps the counts, in place of the SQLite file. It must not connect yet."""
