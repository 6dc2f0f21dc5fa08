"""Reserving and settling, and the errors and warnings that follow from the balances."""

import asyncio
import datetime
import os
import weakref
from collections.abc import Sequence
from concurrent.futures import Future
from functools import partial

from modelbay import QuotaError, UnavailableError

from ._clerk import Clerk, log
from ._store import Account, Balance, Change, SpendStore, in_dollars

_WARNING_SHARE = 0.8
#: Stores give up sooner. This is for what they cannot time, such as a disk that hangs.
_PATIENCE_SECONDS = 30.0
_MAX_REMEMBERED_REFUSALS = 10_000


def utc_now() -> datetime.datetime:
    return datetime.datetime.now(datetime.UTC)


class Books:
    """Reserves and settles amounts in the store.

    A registry has one, which serves any number of threads and event loops, and each forked child.
    """

    def __init__(self, store: SpendStore) -> None:
        self._store = store
        self._clerks: dict[int, Clerk] = {}
        self._refused: set[Account] = set()
        # Also at exit, so that a script which never closes its registry settles its last call.
        weakref.finalize(self, _close, self._clerks)

    async def reserve(self, accounts: Sequence[Account], amount: int) -> list[Balance] | None:
        """Reserve `amount` in all accounts, or else in none and return their balances.

        Raises:
            UnavailableError: The store cannot be used.
        """
        change = Change(accounts, amount)
        outcome = self._clerk().submit(change)
        try:
            async with asyncio.timeout(_PATIENCE_SECONDS):
                balances = await asyncio.wrap_future(outcome)
        except BaseException as error:
            outcome.add_done_callback(partial(self._take_back, change))
            if not isinstance(error, OSError):
                raise
            cause = str(error) or "it does not answer"
            failure = UnavailableError(f"the budget's store cannot be used: {cause}", code="budget_store")
            failure.falls_back = False
            raise failure from None
        return None if change.fits(balances) else balances

    def settle(self, accounts: Sequence[Account], reserved: int, spent: int) -> None:
        """Replace a reservation with what was spent, without waiting. If that fails, the reservation stays."""
        change = Change(accounts, -reserved, spent)
        self._clerk().submit(change).add_done_callback(partial(_warn, change))

    def refusal(self, accounts: Sequence[Account], balances: Sequence[Balance], amount: int) -> QuotaError:
        """The error for a reservation that did not fit."""
        short = [pair for pair in zip(accounts, balances, strict=True) if pair[1].left_of(pair[0].limit) < amount]
        account, balance = max(short, key=lambda pair: _end_of(pair[0].period))
        message = (
            f"{account} has {in_dollars(max(balance.left_of(account.limit), 0))} left of {in_dollars(account.limit)}, "
            f"and this request may cost {in_dollars(amount)}"
        )
        if account not in self._refused:
            if len(self._refused) >= _MAX_REMEMBERED_REFUSALS:
                self._refused.clear()
            self._refused.add(account)
            log.warning("a call is refused: %s", message)
        if balance.spent + amount <= account.limit:
            retry_after = None
            message += f". {in_dollars(balance.reserved)} is reserved for other calls, and may be freed as they end"
        else:
            retry_after = (_end_of(account.period) - utc_now()).total_seconds()
            message += ". Ask for less, wait for the next period, or raise the budget"
        error = QuotaError(message, code="budget", retry_after=retry_after)
        error.falls_back = False
        return error

    def close(self) -> None:
        _close(self._clerks)

    def _take_back(self, change: Change, outcome: Future[list[Balance]]) -> None:
        """Release a reservation whose caller was cancelled while it was being made."""
        if not (outcome.cancelled() or outcome.exception()) and change.fits(outcome.result()):
            self.settle(change.accounts, change.reserved, 0)

    def _clerk(self) -> Clerk:
        # A forked child lacks its parent's thread, and must not apply the parent's queued changes again.
        pid = os.getpid()
        return self._clerks.get(pid) or self._clerks.setdefault(pid, Clerk(self._store))


def _warn(change: Change, outcome: Future[list[Balance]]) -> None:
    """Only the settlement that takes an account past 80% warns, so a whole fleet warns once."""
    if outcome.exception():
        return
    for account, before in zip(change.accounts, outcome.result(), strict=True):
        spent = before.spent + change.spent
        if before.spent < account.limit * _WARNING_SHARE <= spent:
            amounts = in_dollars(spent), in_dollars(account.limit)
            log.warning("%s has reached 80%%: %s of %s is spent", str(account), *amounts)


def _end_of(period: str) -> datetime.datetime:
    year, month, *day = map(int, period.split("-"))
    if day:
        return datetime.datetime(year, month, day[0], tzinfo=datetime.UTC) + datetime.timedelta(days=1)
    return datetime.datetime(year + month // 12, month % 12 + 1, 1, tzinfo=datetime.UTC)


def _close(clerks: dict[int, Clerk]) -> None:
    if os.getpid() in clerks:
        clerks[os.getpid()].close()
