"""Keeping secrets out of what an adapter raises.

Error reporters upload the local variables of every frame of every chained error, and an adapter's frames hold its
keys. So those frames are dropped.
"""

import traceback

from modelbay._values import CallError, printable
from modelbay.secrets import redact

_MAX_MESSAGE_CHARS = 2000
_MAX_CODE_CHARS = 100
_FRAMES_NOTE = "Raised in the adapter, whose frames are left out since they hold secrets:"


def clean(error: CallError, secrets: list[str]) -> CallError:
    error.code = error.code and printable(redact(error.code, secrets)[:_MAX_CODE_CHARS])
    error.param = error.param and printable(redact(error.param, secrets)[:_MAX_CODE_CHARS])
    _drop_frames(error)
    return error.reworded(printable(redact(error.message, secrets)[:_MAX_MESSAGE_CHARS]))


def clean_unexpected(error: BaseException, secrets: list[str]) -> None:
    """The same for a cancellation or an adapter's bug. A bug keeps its class, and its traceback as text in a note."""
    if not secrets:
        return
    if isinstance(error, Exception):
        trace = redact("".join(traceback.format_exception(error)), secrets)
        error.args = tuple(_redacted(argument, secrets) for argument in error.args)
        notes = [redact(note, secrets) for note in getattr(error, "__notes__", ())]
        if not any(note.startswith(_FRAMES_NOTE) for note in notes):
            notes.append(f"{_FRAMES_NOTE}\n{trace}")
        error.__notes__ = notes
    _drop_frames(error)


def _redacted(argument: object, secrets: list[str]) -> object:
    text = argument if isinstance(argument, str) else repr(argument)
    without_secrets = redact(text, secrets)
    return argument if without_secrets == text else without_secrets


def _drop_frames(error: BaseException) -> None:
    error.__traceback__ = error.__cause__ = error.__context__ = None
