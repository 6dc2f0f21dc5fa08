"""The observer that counts calls, tokens and cost."""

import datetime
import os
from typing import overload

from modelbay._calls import CallRecord, Observer
from modelbay._runtime import NativeLock, PerProcess
from modelbay._values import Attempt, Usage
from modelbay._values import list_prices as load_list_prices

from ._ledger import Group, Ledger
from ._log import VERSION, LoggedAttempt, LoggedCall, LogWriter
from ._totals import Totals


class Meter(Observer):
    """Counts what this process uses. Give it to `load` among the `observers`.

    Args:
        log: A JSON Lines file to add each call to. Several processes may share it.
        list_prices: For an entry without a `price`, use that of genai-prices if it is installed.

    Raises:
        UsageError: The `log` cannot be written.
    """

    def __init__(self, log: str | os.PathLike[str] | None = None, *, list_prices: bool = True) -> None:
        self._writer = None if log is None else LogWriter(log)
        # Loaded now, since that takes a while and must not happen on an event loop.
        self._uses_list_prices = list_prices and load_list_prices() is not None
        # A forked child starts from nothing, and never with a lock that one of its parent's threads was holding.
        self._counts = PerProcess(lambda: (NativeLock(), Ledger()))

    def total(self) -> Totals:
        """The sums of all calls so far."""
        lock, ledger = self._counts.get()
        with lock:
            return ledger.total()

    @overload
    def by(self, dimension: str, /) -> dict[str | None, Totals]: ...

    @overload
    def by(self, first: str, second: str, /, *more: str) -> dict[Group, Totals]: ...

    def by(self, *dimensions: str) -> dict[str | None, Totals] | dict[Group, Totals]:
        """Totals by `name`, `provider`, `model`, `owner`, `tenant` or a tag, such as `tag:customer`.

        Returns:
            The totals for each value, with `None` for the calls that have none. With several dimensions, each key
            is a tuple.

        Raises:
            UsageError: A dimension is none of these, or is a tag that was dropped since calls had too many kinds.
        """
        lock, ledger = self._counts.get()
        with lock:
            groups = ledger.by(dimensions)
        return {group[0]: totals for group, totals in groups.items()} if len(dimensions) == 1 else groups

    def on_call(self, record: CallRecord) -> None:
        """Count a call that has ended, and add it to the log. The registry calls this."""
        at = datetime.datetime.fromtimestamp(record.started, datetime.UTC)
        call = LoggedCall(
            v=VERSION,
            at=at,
            name=record.name,
            provider=record.provider,
            model=record.model,
            owner=record.owner,
            tenant=record.tenant,
            tags=record.tags,
            mode=record.mode,
            outcome=record.outcome,
            seconds=round(record.seconds, 3),
            attempts=[self._priced(attempt, record.mode) for attempt in record.attempts],
        )
        lock, ledger = self._counts.get()
        with lock:
            ledger.add(call)
        if self._writer:
            self._writer.write(call)

    def _priced(self, attempt: Attempt, mode: str) -> LoggedAttempt:
        usage = attempt.usage or Usage()
        cost = attempt.cost if attempt.price or self._uses_list_prices else None
        is_free = mode == "count_tokens"
        return LoggedAttempt(
            name=attempt.name,
            provider=attempt.provider,
            model=attempt.model,
            outcome=attempt.outcome,
            error_type=attempt.error_type,
            may_be_billed=attempt.may_be_billed and not is_free,
            request_id=attempt.request_id,
            input_tokens=usage.input_tokens,
            output_tokens=usage.output_tokens,
            cached_tokens=usage.cached_tokens,
            cache_write_tokens=usage.cache_write_tokens,
            long_cache_write_tokens=usage.long_cache_write_tokens,
            reasoning_tokens=usage.reasoning_tokens,
            searches=usage.searches,
            cost=0.0 if is_free else cost,
        )
