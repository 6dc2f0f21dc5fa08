"""Counts that many processes share."""

import asyncio
import contextlib
import os
import weakref
from typing import NamedTuple

from modelbay import Limits, LocalLimitStore, Settle

from ._link import Command, Link
from ._options import RedisOptions, settings_of
from ._scripts import SETTLE, TAKE


class _Share(NamedTuple):
    requests: float
    tokens: float


class RedisLimitStore(LocalLimitStore):
    """Counts limits in Redis. A request must fit both this process's own counts and the shared ones.

    While Redis is unavailable, a process that last made a tenth of the fleet's calls keeps to a tenth of each limit.

    Args:
        options: The server's address and the keys' prefix. Nothing connects until the first request.
    """

    def __init__(self, options: RedisOptions) -> None:
        super().__init__()
        self._options = options
        self._settings = settings_of(options, options.timeout)
        self._links: dict[int, Link] = {}
        self._shares: dict[str, _Share] = {}
        weakref.finalize(self, _close, self._links)

    async def take(self, key: str, limits: Limits, tokens: int) -> Settle | float:
        link = self._link()
        if not link.is_up:
            return await self._take_own_share(key, limits, tokens)
        use = self.reserve(key, limits, tokens)
        if isinstance(use, float):
            return use
        request_id = os.urandom(12).hex()
        try:
            reply = await self._ask(link, self._take_command(key, request_id, limits, tokens, self.window))
        except BaseException:
            use.withdraw()
            raise
        if reply is None:
            use.withdraw()
            return await self._take_own_share(key, limits, tokens)
        wait, fleet_requests, fleet_tokens = reply
        if wait:
            use.withdraw()
        own_requests, own_tokens = self.counted(key)
        self._shares[key] = _Share(_ratio(own_requests, fleet_requests), _ratio(own_tokens, fleet_tokens))
        if wait:
            return wait / 1000

        def settle(used: int) -> None:
            use.settle(used)
            if link.is_up and used != tokens:
                link.send((SETTLE, *self._keys(key), request_id, used))

        return settle

    def close(self) -> None:
        _close(self._links)

    async def _take_own_share(self, key: str, limits: Limits, tokens: int) -> Settle | float:
        # A process that has never reached the store knows of no others.
        share = self._shares.get(key, _Share(1.0, 1.0))
        own_limits = Limits(
            requests_per_minute=_part(limits.requests_per_minute, share.requests),
            tokens_per_minute=_part(limits.tokens_per_minute, share.tokens),
        )
        return await super().take(key, own_limits, min(tokens, own_limits.tokens_per_minute or tokens))

    async def _ask(self, link: Link, command: Command) -> list[int] | None:
        reply = link.send(command)
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(self._options.timeout):
                return await asyncio.wrap_future(reply)
        # It may be this event loop that was slow, and not the store.
        if reply.done() and not reply.cancelled():
            return reply.result()
        link.mark_down(f"no answer within {self._options.timeout:g} s")
        return None

    def _link(self) -> Link:
        # A forked child has neither its parent's thread nor the use of its socket.
        link = self._links.get(os.getpid())
        if link is None:
            probe = self._take_command("", "probe", Limits(), 0, 1)
            link = self._links.setdefault(os.getpid(), Link(self._settings, self._options.timeout, probe))
        return link

    def _take_command(self, key: str, request_id: str, limits: Limits, tokens: int, window: float) -> Command:
        most = limits.requests_per_minute or 0, limits.tokens_per_minute or 0
        return TAKE, *self._keys(key), request_id, tokens, *most, round(window * 1000)

    def _keys(self, key: str) -> Command:
        # The braces keep both keys on one shard, behind a proxy that has several.
        start = f"{self._options.prefix}{{limits:{key}}}"
        return 2, f"{start}:requests", f"{start}:tokens"


def _ratio(own: int, fleet: int) -> float:
    return min(own / fleet, 1.0) if fleet else 1.0


def _part(limit: int | None, share: float) -> int | None:
    return None if limit is None else max(int(limit * share), 1)


def _close(links: dict[int, Link]) -> None:
    link = links.pop(os.getpid(), None)
    if link is not None:
        link.close()
