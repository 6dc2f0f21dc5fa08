"""A small layer on argparse that lets each command be a function with its options declared above it."""

import argparse
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NoReturn

Declaration = tuple[tuple[str, ...], dict[str, Any]]
Handler = Callable[..., None]

#: Marks what follows `--`, which intermixed parsing would take for options. No real argument can hold it.
_LITERAL = "\0"


class WrongUsageError(Exception):
    """The arguments are wrong in a way that only the command can tell. Its usage is shown, and the status is 2."""


def option(*names: str, **how: Any) -> Declaration:
    """The arguments of `ArgumentParser.add_argument`."""
    return names, how


def flag(*names: str, **how: Any) -> Declaration:
    return option(*names, action="store_true", **how)


class Commands:
    def __init__(self, description: str) -> None:
        self._description = description
        self._commands: dict[str, tuple[Handler, Sequence[Declaration]]] = {}

    def add(self, *declarations: Declaration) -> Callable[[Handler], Handler]:
        """Makes a function a command of the same name, described by its docstring."""

        def add(handler: Handler) -> Handler:
            self._commands[handler.__name__.replace("_", "-")] = handler, declarations
            return handler

        return add

    def __contains__(self, name: str) -> bool:
        return name in self._commands

    def run(self, arguments: Sequence[str]) -> None:
        """Run the command that the first argument names. It must be one of these."""
        name = arguments[0]
        handler, declarations = self._commands[name]
        # Not a subparser, since those take no options between their positional arguments.
        parser = argparse.ArgumentParser(f"modelbay {name}", description=handler.__doc__, allow_abbrev=False)
        for names, how in declarations:
            if not names[0].startswith("-"):
                how = {**how, "type": partial(_unmarked, how.get("type", str))}
            parser.add_argument(*names, **how)
        end = arguments.index("--") if "--" in arguments else len(arguments)
        marked = [*arguments[1:end], *(_LITERAL + argument for argument in arguments[end + 1 :])]
        try:
            handler(**vars(parser.parse_intermixed_args(marked)))
        except WrongUsageError as error:
            parser.error(str(error))

    def explain(self, arguments: Sequence[str], others: Mapping[str, str]) -> NoReturn:
        """Shows the help, the version or what is wrong, and exits. `others` describes further commands."""
        parser = argparse.ArgumentParser("modelbay", description=self._description, allow_abbrev=False)
        parser.add_argument("--version", action="store_true", help="print the version")
        commands = parser.add_subparsers(title="commands", metavar="COMMAND")
        for name, (handler, _) in self._commands.items():
            commands.add_parser(name, help=handler.__doc__)
        for name, description in others.items():
            commands.add_parser(name, help=description.replace("%", "%%"))
        given, unknown = parser.parse_known_args(arguments)
        if unknown:
            parser.error(f"options follow the command: modelbay COMMAND {unknown[0]}")
        if given.version:
            from modelbay._installed import core_version

            from ._output import show

            show(f"modelbay {core_version()}")
            parser.exit()
        parser.exit(2, parser.format_help())


def _unmarked(convert: Callable[[str], object], text: str) -> object:
    return convert(text.removeprefix(_LITERAL))
