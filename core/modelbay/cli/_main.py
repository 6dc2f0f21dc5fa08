"""Runs a command, and turns expected failures into a message and an exit status."""

import io
import sys

from ._commands import app


def main() -> None:
    """Exits with 0, with 1 for a failed check or call, or with 2 for wrong usage."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="modelbay")
    except Exception as error:
        from modelbay.llm import CallError, ModelbayError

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
