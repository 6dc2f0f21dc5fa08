"""Answers in a SQLite file that a machine's processes share. The oldest are evicted."""

import asyncio
import logging
import math
import sqlite3
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from modelbay.wire import PerProcess

from ._store import Kept

T = TypeVar("T")

#: Marks the file as this plugin's, so that a wrong path alters no other database.
_APPLICATION_ID = 0x6D626361
_VERSION = 1
_BOOT_TIMEOUT_SECONDS = 10.0
#: How long a call waits for the file before it goes on without the cache.
_CALL_TIMEOUT_SECONDS = 2.0
_SECONDS_BETWEEN_WARNINGS = 60.0
_EXPIRED_AT_ONCE = 100
_CREATE = (
    "CREATE TABLE answers (key BLOB NOT NULL UNIQUE, entry TEXT, made REAL, expires REAL, response BLOB)",
    "CREATE INDEX by_expiry ON answers (expires)",
    f"PRAGMA application_id = {_APPLICATION_ID}",
    f"PRAGMA user_version = {_VERSION}",
)


class _Link:
    """One process's connection."""

    def __init__(self) -> None:
        self.connection: sqlite3.Connection | None = None
        self.lock = threading.Lock()


class FileStore:
    """A failure of the file fails no call: it is logged, and the model is asked."""

    def __init__(self, path: Path, max_bytes: int) -> None:
        self._path = path
        self._max_bytes = max_bytes
        #: A forked child must neither use its parent's connection nor close it.
        self._link = PerProcess(_Link)
        self._is_checked = False
        self._warned_at = -math.inf

    def open(self) -> None:
        # The connection is not kept, so that a server which boots and then forks has none to inherit.
        give_up_at = time.monotonic() + _BOOT_TIMEOUT_SECONDS
        while not self._is_checked:
            try:
                self._connect().close()
                self._is_checked = True
            except (sqlite3.Error, OSError) as error:
                # SQLite does not wait its turn when several processes set up a new file at once.
                is_busy = getattr(error, "sqlite_errorname", "").startswith("SQLITE_BUSY")
                if not is_busy or time.monotonic() > give_up_at:
                    raise ValueError(f"cannot use {self._path}: {error}. Correct the plugin's `file`") from None
                time.sleep(0.01)

    async def get(self, key: bytes) -> Kept | None:
        query = "SELECT response, entry, made, expires FROM answers WHERE key = ?"
        row = await self._run(lambda connection: connection.execute(query, (key,)).fetchone())
        return None if row is None else Kept(*row)

    async def put(self, key: bytes, kept: Kept) -> None:
        if len(kept.response) <= self._max_bytes:
            await self._run(lambda connection: self._write(connection, key, kept))

    def close(self) -> None:
        link = self._link.get()
        with link.lock:
            if link.connection is not None:
                link.connection.close()
                link.connection = None

    async def _run(self, work: Callable[[sqlite3.Connection], T]) -> T | None:
        link = self._link.get()

        def locked() -> T:
            with link.lock:
                link.connection = link.connection or self._connect()
                return work(link.connection)

        try:
            async with asyncio.timeout(_CALL_TIMEOUT_SECONDS):
                return await asyncio.to_thread(locked)
        except (sqlite3.Error, OSError) as error:
            if time.monotonic() > self._warned_at + _SECONDS_BETWEEN_WARNINGS:
                self._warned_at = time.monotonic()
                logging.getLogger("modelbay.cache").warning("going on without the cache %s: %r", self._path, error)
            return None

    def _write(self, connection: sqlite3.Connection, key: bytes, kept: Kept) -> None:
        with connection:
            connection.execute("BEGIN IMMEDIATE")
            expired = "SELECT rowid FROM answers WHERE expires < ? LIMIT ?"
            connection.execute(f"DELETE FROM answers WHERE rowid IN ({expired})", (time.time(), _EXPIRED_AT_ONCE))
            connection.execute(
                "REPLACE INTO answers (key, response, entry, made, expires) VALUES (?, ?, ?, ?, ?)", (key, *kept)
            )
            while _bytes_in_use(connection) > self._max_bytes:
                evicted = connection.execute("DELETE FROM answers WHERE rowid = (SELECT min(rowid) FROM answers)")
                if not evicted.rowcount:
                    break

    def _connect(self) -> sqlite3.Connection:
        if not self._path.exists():
            self._path.touch(mode=0o600)  # answers may be private
        connection = sqlite3.connect(
            self._path, timeout=_CALL_TIMEOUT_SECONDS, isolation_level=None, check_same_thread=False
        )
        try:
            _set_up(connection)
        except BaseException:
            connection.close()
            raise
        return connection


def _set_up(connection: sqlite3.Connection) -> None:
    with connection:
        connection.execute("BEGIN IMMEDIATE")
        if _number(connection, "schema_version") == 0:
            for statement in _CREATE:
                connection.execute(statement)
        elif _number(connection, "application_id") != _APPLICATION_ID:
            raise sqlite3.DatabaseError("it is another program's database")
        elif _number(connection, "user_version") != _VERSION:
            raise sqlite3.DatabaseError(f"this release reads caches of version {_VERSION}")
    connection.execute("PRAGMA journal_mode = WAL")
    # A crash of the process loses nothing. A power cut may lose the last answers, but does no damage.
    connection.execute("PRAGMA synchronous = NORMAL")


def _bytes_in_use(connection: sqlite3.Connection) -> int:
    pages = _number(connection, "page_count") - _number(connection, "freelist_count")
    return pages * _number(connection, "page_size")


def _number(connection: sqlite3.Connection, pragma: str) -> int:
    return int(connection.execute(f"PRAGMA {pragma}").fetchone()[0])
