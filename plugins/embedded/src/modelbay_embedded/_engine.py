"""mistral.rs, whose calls all block."""

import os
import re
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from modelbay import (
    CallError,
    CapabilityError,
    ContextLengthError,
    InvalidRequestError,
    ServerError,
    UnavailableError,
)
from modelbay.wire import Json

from ._files import own_template


class Engine:
    """One model in memory. It serves calls from any number of threads, in batches."""

    def __init__(self, folder: Path, template: Path | None) -> None:
        # The runner takes requests one at a time, and then works on them together.
        self._submitting = threading.Lock()
        self._visitors = _Visitors()
        weakref.finalize(self, self._visitors.see_out)
        try:
            self._template = template.read_text(encoding="utf-8") if template else own_template(folder)
            with _log_off():
                import mistralrs

                # Its type stubs describe classes other than the ones that it has.
                self._library: Any = mistralrs
                self._runner = self._library.Runner(
                    self._library.Which.Plain(model_id=str(folder)),
                    token_source="none",
                    jinja_explicit=template and str(template),
                )
        except BaseException as error:  # a Rust panic is no Exception
            raise UnavailableError(f"the engine cannot load {folder}: {_one_line(error)}") from None

    def chunks(self, fields: Json) -> Iterator[Any]:
        """The answer, token by token. Closing the iterator stops the engine's work on it."""
        if not self._template:
            raise CapabilityError("the model has no chat template; use an instruct model, or set `chat_template`")
        if "tool_schemas" in fields and not re.search(r"\btools\b", self._template):
            raise CapabilityError(
                "the model's chat template has no place for tools; use another model, or set `chat_template`"
            )
        with self._visitors.visit():
            for chunk in self._answer(fields):
                if self._visitors.closing:
                    break
                yield chunk

    def _answer(self, fields: Json) -> Iterator[Any]:
        try:
            with self._submitting:
                request = self._request(fields)
        except (TypeError, ValueError, OverflowError) as error:
            raise InvalidRequestError(f"the engine refuses the request: {_one_line(error)}") from None
        try:
            with self._submitting:
                chunks = self._runner.send_chat_completion_request(request)
            yield from chunks
        except GeneratorExit:
            raise
        except BaseException as error:
            raise _classified(_one_line(error)) from None

    def _request(self, fields: Json) -> Any:
        if stops := fields.get("stop_seqs"):
            # The engine looks for a stop that is one token only as that token, and a word after a space is another.
            words = [
                stop for stop in stops if stop.isalnum() and len(self._runner.tokenize_text(stop, False, None)) == 1
            ]
            fields = fields | {"stop_seqs": [*stops, *(f" {word}" for word in words)]}
        if "tool_schemas" in fields:
            fields = fields | {"tool_choice": self._library.ToolChoice.Auto}
        return self._library.ChatCompletionRequest(model="default", stream=True, **fields)


class _Visitors:
    """The threads inside the engine. One that came back during Python's shutdown would abort the process."""

    def __init__(self) -> None:
        self.closing = False
        self._count = 0
        self._changed = threading.Condition()
        self._pid = os.getpid()

    @contextmanager
    def visit(self) -> Iterator[None]:
        with self._changed:
            if self.closing:
                raise UnavailableError("the program is exiting")
            self._count += 1
        try:
            yield
        finally:
            with self._changed:
                self._count -= 1
                self._changed.notify()

    def see_out(self) -> None:
        """Wait until each has left, which it does at its next token. A forked child has none of them."""
        if self._pid == os.getpid():
            with self._changed:
                self.closing = True
                self._changed.wait_for(lambda: not self._count)


@contextmanager
def _log_off() -> Iterator[None]:
    """The engine reads RUST_LOG once, as it starts, and has no other switch. A user's own setting stands."""
    is_ours = "RUST_LOG" not in os.environ
    os.environ.setdefault("RUST_LOG", "off")
    try:
        yield
    finally:
        if is_ours:
            os.environ.pop("RUST_LOG", None)


def _classified(message: str) -> CallError:
    """The engine's errors differ only in their words."""
    if limit := re.match(r"Prompt sequence length is greater than (\d+)", message):
        return ContextLengthError(f"the prompt is longer than the model's context of {limit[1]} tokens")
    if message.startswith("Invalid grammar"):
        return CapabilityError(f"the engine cannot enforce this schema: {message}")
    if "(in chat_template" in message:
        return InvalidRequestError(f"the chat template refuses the conversation: {message}")
    return ServerError(f"the engine failed: {message}")


def _one_line(error: BaseException) -> str:
    return "".join(character if character.isprintable() else " " for character in str(error)[:500])
