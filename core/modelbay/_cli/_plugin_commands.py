"""Commands that plugins add, as entry points in `modelbay.commands`."""

import argparse
import sys

from modelbay._installed import COMMANDS, scan

from ._arguments import CATALOG, commands
from ._output import one_line


def run_or_explain(arguments: list[str]) -> None:
    """For a first argument that is no built-in command. The help lists plugins' commands, and imports none."""
    installed = {name: claims for name, claims in scan()[COMMANDS].items() if name not in commands}
    if not arguments or arguments[0] not in installed:
        described = {one_line(name): one_line(f"From {claims[0]}.") for name, claims in sorted(installed.items())}
        commands.explain(arguments[:1], described)

    from modelbay._catalog import catalog_path
    from modelbay._registry import run_command

    parser = argparse.ArgumentParser(f"modelbay {arguments[0]}", add_help=False, allow_abbrev=False)
    for names, how in CATALOG:
        parser.add_argument(*names, **how)
    end = arguments.index("--") if "--" in arguments else len(arguments)
    chosen, rest = parser.parse_known_args(arguments[1:end])
    status = run_command(installed[arguments[0]], [*rest, *arguments[end:]], catalog_path(chosen.catalog, chosen.env))
    if status:
        sys.exit(status)
