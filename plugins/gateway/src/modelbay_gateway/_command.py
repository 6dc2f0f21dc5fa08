"""`modelbay serve`."""

import argparse
import ipaddress
import logging
import os
import secrets
import signal
import socket
import sys

import uvloop

from modelbay import Command, Meter, UsageError

from ._checks import Deployment
from ._options import GatewayOptions
from ._supervisor import Supervisor
from ._worker import SIGNALS, Setup, Worker, check


def main(command: Command) -> None:
    arguments = _parser().parse_args(command.arguments)
    logging.basicConfig(format="%(asctime)s %(levelname)s [%(process)d] %(message)s")
    logging.getLogger("modelbay").setLevel(logging.INFO if arguments.verbose else logging.WARNING)
    options: GatewayOptions = command.options
    observers = [Meter(options.usage_log)] if options.usage_log else []
    with command.load(observers=observers) as registry, _listen(arguments.host, arguments.port) as listener:
        assert registry.catalog is not None
        host, port = listener.getsockname()[:2]
        shares_limits = arguments.workers > 1 and command.call_hook("modelbay_limit_store")
        deployment = Deployment(
            workers=arguments.workers,
            is_exposed=not ipaddress.ip_address(host).is_loopback,
            limit_plugins=frozenset(registry.catalog.plugins if shares_limits else ()),
        )
        setup = Setup(command, deployment, None if options.keys else f"mb-{secrets.token_urlsafe(24)}", os.urandom(32))
        check(setup, registry)
        # From here on, a signal waits until there is a handler for it.
        signal.pthread_sigmask(signal.SIG_BLOCK, SIGNALS)
        _announce(f"[{host}]" if ":" in host else host, port, setup)
        if arguments.workers == 1:
            uvloop.run(Worker(setup, registry).serve(listener))
        else:
            Supervisor(setup, registry, listener).run()


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "modelbay serve", description="Serve the catalog as the OpenAI API. It also takes --catalog and --env."
    )
    parser.add_argument("--host", default="127.0.0.1", help="the address to listen on (default: 127.0.0.1)")
    parser.add_argument("--port", type=int, default=8080, metavar="N", help="0 picks a free one (default: 8080)")
    parser.add_argument(
        "--workers", type=int, default=1, choices=range(1, 257), metavar="N", help="processes (default: 1)"
    )
    parser.add_argument("--verbose", "-v", action="store_true", help="log each call")
    return parser


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family, backlog=socket.SOMAXCONN)
    except (OSError, OverflowError) as error:
        raise UsageError(f"cannot listen on {host}:{port}: {error}. Choose another --host or --port") from None


def _announce(host: str, port: int, setup: Setup) -> None:
    lines = [f"Serving {setup.command.path} at http://{host}:{port}/v1"]
    if setup.made_key:
        lines.append(f"The catalog has no keys, so use this one until the gateway stops: {setup.made_key}")
    sys.stdout.write("\n".join(lines) + "\n")
    sys.stdout.flush()
