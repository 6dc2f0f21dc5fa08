"""The observer that counts calls, tokens and cost."""

import datetime
import os
import threading
from typing import overload

from modelbay._calls import CallRecord, Observer
from modelbay._values import Attempt, Usage
from modelbay._values import list_prices as load_list_prices

from ._ledger import Dimension, Group, Ledger, Totals
from ._log import VERSION, LoggedAttempt, LoggedCall, LogWriter


class Meter(Observer):
    """Counts what this process uses. Give it to `load` among the `observers`.

    Args:
        log: A JSON Lines file to add each call to. Several processes may share it.
        list_prices: For an entry without a `price`, use that of genai-prices if it is installed.
    """

    def __init__(self, log: str | os.PathLike[str] | None = None, *, list_prices: bool = True) -> None:
        self._writer = None if log is None else LogWriter(log)
        # Loaded now, since that takes a while and must not happen on an event loop.
        self._uses_list_prices = list_prices and load_list_prices() is not None
        self._ledger = Ledger()
        self._lock = threading.Lock()

    def total(self) -> Totals:
        with self._lock:
            return self._ledger.total()

    @overload
    def by(self, dimension: Dimension, /) -> dict[str | None, Totals]: ...

    @overload
    def by(self, first: Dimension, second: Dimension, /, *more: Dimension) -> dict[Group, Totals]: ...

    def by(self, *dimensions: Dimension) -> dict[str | None, Totals] | dict[Group, Totals]:
        """Totals by `name`, `provider`, `model`, `owner` or `tenant`. With several, each key is a tuple."""
        with self._lock:
            groups = self._ledger.by(dimensions)
        return {group[0]: totals for group, totals in groups.items()} if len(dimensions) == 1 else groups

    def on_call(self, record: CallRecord) -> None:
        at = datetime.datetime.fromtimestamp(record.started, datetime.UTC)
        call = LoggedCall(
            v=VERSION,
            at=at,
            name=record.name,
            provider=record.provider,
            model=record.model,
            owner=record.owner,
            tenant=record.tenant,
            outcome=record.outcome,
            seconds=round(record.seconds, 3),
            attempts=[self._priced(attempt) for attempt in record.attempts if attempt.outcome != "skipped"],
        )
        with self._lock:
            self._ledger.add(call)
        if self._writer:
            self._writer.write(call)

    def _priced(self, attempt: Attempt) -> LoggedAttempt:
        usage = attempt.usage or Usage()
        cost = attempt.cost if attempt.price or self._uses_list_prices else None
        return LoggedAttempt(
            provider=attempt.provider,
            model=attempt.model,
            outcome=attempt.outcome,
            error_type=attempt.error_type,
            input_tokens=usage.input_tokens,
            output_tokens=usage.output_tokens,
            cached_tokens=usage.cached_tokens,
            cache_write_tokens=usage.cache_write_tokens,
            reasoning_tokens=usage.reasoning_tokens,
            cost=cost,
        )
