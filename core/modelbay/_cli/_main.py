"""Runs a command, and turns expected failures into a message and an exit status."""

import atexit
import gc
import io
import os
import sys

from modelbay._folders import router_folder

from . import _call_commands, _catalog_commands, _embed_command  # noqa: F401  (importing them fills `commands`)
from ._arguments import commands


def main() -> None:
    """Exits with 0, with 1 for a failed check or call, or with 2 for wrong usage."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    # Spares the exit a walk over every imported object, which takes a tenth of a second.
    atexit.register(gc.freeze)
    try:
        _run(sys.argv[1:])
    except KeyboardInterrupt:
        sys.exit(130)
    except BrokenPipeError:
        # Python flushes standard output at exit, and would complain again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
    except Exception as error:
        from modelbay._values import CallError, ModelbayError

        from ._output import note

        if isinstance(error, CallError):
            note(f"{type(error).__name__}: {error}")
        elif isinstance(error, OSError) and error.filename:
            note(f"{error.filename}: {error.strerror}")
        elif isinstance(error, ModelbayError | OSError):
            note(str(error))
        else:
            raise
        sys.exit(1)
    sys.exit(0)


def _run(arguments: list[str]) -> None:
    if not sys.flags.safe_path:
        router_folder.set(os.getcwd())
    if arguments and arguments[0] in commands:
        commands.run(arguments)
    else:
        from ._plugin_commands import run_or_explain

        run_or_explain(arguments)
