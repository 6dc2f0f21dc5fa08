"""One process that serves: it reloads on SIGHUP, and drains on SIGTERM."""

import asyncio
import signal
import socket
from typing import NamedTuple

from aiohttp import web

import modelbay
from modelbay import Command, LlmRegistry

from ._app import Gateway, log
from ._checks import Deployment
from ._clients import Clients
from ._options import GatewayOptions

#: For a connection that is idle, or that is still sending the head of a request.
IDLE_SECONDS = 75
SIGNALS = (signal.SIGHUP, signal.SIGINT, signal.SIGTERM)


class Setup(NamedTuple):
    """What all workers have in common. The keys are those that were made for a catalog without its own."""

    command: Command
    deployment: Deployment
    made_key: str | None
    made_sealing_key: bytes

    def __repr__(self) -> str:
        return "<Setup>"  # error reporters print local variables


class Worker:
    def __init__(self, setup: Setup, registry: LlmRegistry) -> None:
        self._setup = setup
        self._registry = registry
        self._gateway = Gateway(*self._read_clients())

    async def serve(self, listener: socket.socket) -> None:
        """Serve until SIGTERM or SIGINT, and then let the calls under way end."""
        loop = asyncio.get_running_loop()
        signals: asyncio.Queue[int] = asyncio.Queue()
        for number in SIGNALS:
            loop.add_signal_handler(number, signals.put_nowait, number)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, SIGNALS)
        server = web.Server(
            self._gateway.handle,
            handler_cancellation=True,
            access_log=None,
            keepalive_timeout=IDLE_SECONDS,
            auto_decompress=False,
        )
        listening = await loop.create_server(server, sock=listener, backlog=socket.SOMAXCONN)
        async with self._registry:
            while await signals.get() == signal.SIGHUP:
                await self._reload()
            self._gateway.is_draining = True
            listening.close()
            await self._drain(server)

    async def _drain(self, server: web.Server) -> None:
        # Let a request that has just arrived begin, or its connection would be closed as idle.
        await asyncio.sleep(0)
        server.pre_shutdown()
        # aiohttp waits this long, then ends the reading of bodies, and waits as long again before it cancels.
        await server.shutdown(max(self._gateway.options.drain_timeout / 2, 0.01))

    async def _reload(self) -> None:
        try:
            await asyncio.to_thread(reload_checked, self._setup, self._registry)
        except modelbay.ModelbayError as error:
            log.error("the catalog was not reloaded, and the old one goes on serving: %s", error)
            return
        self._gateway.options, self._gateway.clients = self._read_clients()
        log.warning("the catalog was reloaded")

    def _read_clients(self) -> tuple[GatewayOptions, Clients]:
        options: GatewayOptions = self._registry.plugin_options("gateway")
        return options, Clients(self._registry, options, self._setup.made_key, self._setup.made_sealing_key)


def check(setup: Setup, registry: LlmRegistry) -> None:
    assert registry.catalog is not None
    setup.deployment.check_catalog(registry.catalog)
    setup.deployment.check_keys(registry.plugin_options("gateway"), registry)


def reload_checked(setup: Setup, registry: LlmRegistry) -> None:
    """The gateway's own checks need a whole boot, so they run on a trial one first."""
    with setup.command.load() as trial:
        check(setup, trial)
    registry.reload()
