"""mistral.rs, whose calls all block."""

import re
import weakref
from collections.abc import Iterator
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
from ._native import ActiveThreads, NativeLock, default_variable, one_line


class Engine:
    """One model in memory. It serves calls from any number of threads, in batches."""

    def __init__(self, folder: Path, template: Path | None) -> None:
        # The runner takes requests one at a time, and then works on them together.
        self._submitting = NativeLock()
        self._active = ActiveThreads()
        weakref.finalize(self, self._active.close)
        try:
            self._template = template.read_text(encoding="utf-8") if template else own_template(folder)
            with default_variable("RUST_LOG", "off"):
                import mistralrs

                # Its type stubs describe classes other than the ones that it has.
                self._library: Any = mistralrs
                self._runner = self._library.Runner(
                    self._library.Which.Plain(model_id=str(folder)),
                    token_source="none",
                    jinja_explicit=template and str(template),
                )
        except BaseException as error:  # a Rust panic is no Exception
            raise UnavailableError(f"the engine cannot load {folder}: {one_line(error)}") from None

    def chunks(self, fields: Json) -> Iterator[Any]:
        """The answer, token by token. Closing the iterator stops the engine's work on it."""
        if not self._template:
            raise CapabilityError("the model has no chat template; use an instruct model, or set `chat_template`")
        if "tool_schemas" in fields and not re.search(r"\btools\b", self._template):
            raise CapabilityError(
                "the model's chat template has no place for tools; use another model, or set `chat_template`"
            )
        with self._active.enter():
            for chunk in self._answer(fields):
                if self._active.closing:
                    break
                yield chunk

    def _answer(self, fields: Json) -> Iterator[Any]:
        try:
            with self._submitting:
                request = self._request(fields)
        except (TypeError, ValueError, OverflowError) as error:
            raise InvalidRequestError(f"the engine refuses the request: {one_line(error)}") from None
        try:
            with self._submitting:
                chunks = self._runner.send_chat_completion_request(request)
            yield from chunks
        except GeneratorExit:
            raise
        except BaseException as error:
            raise _classified(one_line(error)) from None

    def _request(self, fields: Json) -> Any:
        if stops := fields.get("stop_seqs"):
            # The engine matches a one-token stop by its token, and the same word after a space is another token.
            words = [
                stop for stop in stops if stop.isalnum() and len(self._runner.tokenize_text(stop, False, None)) == 1
            ]
            fields = fields | {"stop_seqs": [*stops, *(f" {word}" for word in words)]}
        if "tool_schemas" in fields:
            fields = fields | {"tool_choice": self._library.ToolChoice.Auto}
        return self._library.ChatCompletionRequest(model="default", stream=True, **fields)


def _classified(message: str) -> CallError:
    """The engine's errors differ only in their words."""
    if limit := re.match(r"Prompt sequence length is greater than (\d+)", message):
        return ContextLengthError(f"the prompt is longer than the model's context of {limit[1]} tokens")
    if message.startswith("Invalid grammar"):
        return CapabilityError(f"the engine cannot enforce this schema: {message}")
    if "(in chat_template" in message:
        return InvalidRequestError(f"the chat template refuses the conversation: {message}")
    return ServerError(f"the engine failed: {message}")
