"""Counts in a file, which the processes of one machine share."""

import _thread
import os
import sqlite3
import time
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ._options import BudgetOptions
from ._store import Balance, Change, SpendStore

VERSION = 1
_APPLICATION_ID = int.from_bytes(b"mbsp")
_BUSY_SECONDS = 10.0

_TABLE = """
CREATE TABLE spend (
    per TEXT, period TEXT, holder TEXT, spent INTEGER NOT NULL, reserved INTEGER NOT NULL,
    PRIMARY KEY (per, period, holder)
) WITHOUT ROWID
"""


def chosen_store(options: BudgetOptions, call_hook: Callable[[str], list[Any]]) -> SpendStore:
    """Another plugin's, or else the file."""
    offered: list[SpendStore] = call_hook("modelbay_spend_store")
    if len(offered) > 1:
        raise ValueError("several plugins offer to keep the budget's counts; permit only one of them")
    return offered[0] if offered else SqliteSpendStore(options.file)


class SqliteSpendStore(SpendStore):
    def __init__(self, path: Path) -> None:
        self._path = path.absolute()
        self._lock = _thread.RLock()  # one that gevent never replaces
        self._connection: sqlite3.Connection | None = None
        if hasattr(os, "register_at_fork"):
            _close_before_forks(weakref.ref(self), self._lock)

    def apply(self, changes: Sequence[Change]) -> list[list[Balance]]:
        with self._connected() as connection, connection:
            connection.execute("BEGIN IMMEDIATE")
            return [_apply(connection, change) for change in changes]

    def balances(self, per: str, period: str) -> dict[str, Balance]:
        if not self._path.exists():
            return {}
        with self._connected() as connection:
            rows = connection.execute(
                "SELECT holder, spent, reserved FROM spend WHERE per=? AND period=?", (per, period)
            )
            return {holder: Balance(spent, reserved) for holder, spent, reserved in rows}

    def close(self) -> None:
        with self._lock:
            self.disconnect()

    def disconnect(self) -> None:
        """The caller holds the lock."""
        if self._connection is not None:
            self._connection.close()
            self._connection = None

    @contextmanager
    def _connected(self) -> Iterator[sqlite3.Connection]:
        with self._lock:
            try:
                if self._connection is None:
                    self._connection = sqlite3.connect(
                        self._path, timeout=_BUSY_SECONDS, isolation_level=None, check_same_thread=False
                    )
                    _prepare(self._connection)
                yield self._connection
            except sqlite3.Error as error:
                self.disconnect()
                raise OSError(f"{self._path}: {error}") from None


def _apply(connection: sqlite3.Connection, change: Change) -> list[Balance]:
    keys = [(account.per, account.period, account.holder) for account in change.accounts]
    select = "SELECT spent, reserved FROM spend WHERE per=? AND period=? AND holder=?"
    before = [Balance(*connection.execute(select, key).fetchone() or ()) for key in keys]
    if change.fits(before):
        for key, balance in zip(keys, before, strict=True):
            after = (balance.spent + change.spent, max(balance.reserved + change.reserved, 0))
            connection.execute("REPLACE INTO spend VALUES (?, ?, ?, ?, ?)", (*key, *after))
    return before


def _prepare(connection: sqlite3.Connection) -> None:
    """Set up a new file, and refuse one that is something else."""
    with connection:
        connection.execute("BEGIN IMMEDIATE")
        if not connection.execute("SELECT 1 FROM sqlite_master").fetchone():
            connection.execute(_TABLE)
            connection.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
            connection.execute(f"PRAGMA user_version = {VERSION}")
        application, version = connection.execute("SELECT * FROM pragma_application_id, pragma_user_version").fetchone()
    if application != _APPLICATION_ID:
        raise sqlite3.DatabaseError("it is another program's database; give the budget a `file` of its own")
    if version != VERSION:
        raise sqlite3.DatabaseError(f"it is of version {version}, and this release reads {VERSION}; upgrade the plugin")
    # With a write-ahead log a commit needs no wait for the disk, and still survives the death of the process.
    deadline = time.monotonic() + _BUSY_SECONDS
    while True:
        try:
            connection.execute("PRAGMA journal_mode = WAL")
            break
        except sqlite3.OperationalError as error:
            # SQLite does not wait for other processes here, as it does elsewhere.
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.01)
    connection.execute("PRAGMA synchronous = NORMAL")


def _close_before_forks(reference: weakref.ref[SqliteSpendStore], lock: _thread.RLock) -> None:
    """A child would believe that it has the file locks of its parent's connection, and could damage the file."""

    def before() -> None:
        lock.acquire()
        store = reference()
        if store is not None:
            store.disconnect()

    os.register_at_fork(before=before, after_in_parent=lock.release, after_in_child=lock.release)
