"""The budget plugin's counts, for a fleet."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from redis import ConnectionPool, Redis, RedisError

from modelbay_budget import Balance, Change, SpendStore

from ._link import raise_first_error
from ._options import RedisOptions, address_of, settings_of, without_password
from ._scripts import CHANGE_SPEND

#: A call that the store does not answer is refused, so it is given longer than for limits.
_MIN_TIMEOUT_SECONDS = 5.0
#: From a period's last change. It outlasts any month.
_KEPT_SECONDS = 62 * 24 * 3600


class RedisSpendStore(SpendStore):
    """A hash for each budget and period, with the fields `spent:HOLDER` and `reserved:HOLDER`."""

    def __init__(self, options: RedisOptions) -> None:
        self._prefix = options.prefix
        self._settings = settings_of(options, max(options.timeout, _MIN_TIMEOUT_SECONDS))
        self._client = Redis(connection_pool=ConnectionPool(**self._settings))
        self._has_failed = False

    def apply(self, changes: Sequence[Change]) -> list[list[Balance]]:
        with self._translated_errors(), self._client.pipeline(transaction=False) as pipeline:
            for accounts, reserved, spent in changes:
                keys = [self._key(account.per, account.period) for account in accounts]
                holders: list[Any] = [item for account in accounts for item in (account.holder, account.limit)]
                pipeline.eval(CHANGE_SPEND, len(keys), *keys, *map(str, [reserved, spent, _KEPT_SECONDS, *holders]))
            results = pipeline.execute(raise_on_error=False)
            raise_first_error(results)
        return [[Balance(*pair) for pair in result] for result in results]

    def balances(self, per: str, period: str) -> dict[str, Balance]:
        amounts: dict[str, dict[str, int]] = {}
        with self._translated_errors():
            for field, amount in self._client.hscan_iter(self._key(per, period), count=1000):
                kind, _, holder = field.decode().partition(":")
                amounts.setdefault(holder, {})[kind] = int(amount)
        return {holder: Balance(**both) for holder, both in amounts.items()}

    def close(self) -> None:
        self._client.connection_pool.disconnect()

    def _key(self, per: str, period: str) -> str:
        # The braces keep a call's keys on one shard. The number is the version of this layout.
        return f"{self._prefix}{{budget:1}}:{per}:{period}"

    @contextmanager
    def _translated_errors(self) -> Iterator[None]:
        try:
            # Ping first: a paused server later runs what it was sent, and would reserve for calls that were refused.
            if self._has_failed:
                self._client.ping()
            yield
            self._has_failed = False
        except RedisError as error:
            self._has_failed = True
            cause = without_password(f"{type(error).__name__}: {error}", self._settings)
            raise OSError(f"{address_of(self._settings)}: {cause}") from None
