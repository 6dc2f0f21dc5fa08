"""`modelbay ask`."""

import logging
import sys
import threading
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import msgspec

from modelbay._calls import BaseLlm
from modelbay._values import (
    FinishReason,
    InvalidRequestError,
    LlmRequest,
    LlmResponse,
    Media,
    Message,
    OutputSchema,
    Settings,
    StreamEvent,
    TextDelta,
)

from ._output import note, show, show_json
from ._parser import WrongUsageError

_QUIET_INPUT_SECONDS = 3
_RESPONSE_FIELDS = [
    "name",
    "model",
    "text",
    "reasoning",
    "tool_calls",
    "finish_reason",
    "raw_finish_reason",
    "usage",
    "cost",
    "request_id",
    "attempts",
]


def checked_settings(settings: dict[str, Any]) -> Settings:
    try:
        return Settings(**settings)
    except InvalidRequestError as error:
        raise WrongUsageError(str(error)) from None


def output_from(path: Path) -> OutputSchema:
    try:
        schema = msgspec.json.decode(path.read_text(encoding="utf-8-sig"), type=dict[str, Any])
        output = OutputSchema.of(schema)
        output.check()
    except (msgspec.DecodeError, UnicodeError, RecursionError, InvalidRequestError) as error:
        raise WrongUsageError(f"argument --schema: {path} holds no JSON Schema: {error}") from None
    return output


def request_from(name: str, prompt: str, system: str | None, files: Sequence[Path], **settings: Any) -> LlmRequest:
    """A request with one user message: the `files`, any standard input, and then the `prompt`."""
    defaults = checked_settings(settings)
    media = [_attachment(file) for file in files]
    try:
        text = "\n\n".join(part for part in (_standard_input(prompt), prompt) if part.strip() not in ("", "-"))
        (text + (system or "")).encode()  # raises if an argument had bytes that are not UTF-8
    except UnicodeError:
        raise WrongUsageError("the prompt is not UTF-8 text; convert it, or send a file with --attach") from None
    if not text:
        raise WrongUsageError(
            f"there is no prompt after the name {name[:80]!r}; give it as an argument or on standard input"
        )
    messages = [Message.system(system)] if system else []
    return LlmRequest([*messages, Message.user(*media, text)]).with_defaults(defaults)


def _attachment(file: Path) -> Media:
    try:
        return Media.from_file(file)
    except InvalidRequestError:
        raise WrongUsageError(f"cannot tell the type of {file.name!r}; give it the extension of its format") from None


def _standard_input(prompt: str) -> str:
    if sys.stdin is None or (sys.stdin.isatty() and prompt != "-"):
        return ""
    # A pipe that a parent process left open would otherwise look like a hang.
    reminder = threading.Timer(_QUIET_INPUT_SECONDS, note, ["reading standard input; if there is none, add </dev/null"])
    reminder.start()
    try:
        return sys.stdin.buffer.read().decode("utf-8-sig").rstrip("\r\n")
    finally:
        reminder.cancel()


def log_calls() -> None:
    """Print the call's log line at exit. Printed at once, it would land in the middle of the answer."""
    from logging.handlers import MemoryHandler

    log = logging.getLogger("modelbay")
    log.addHandler(MemoryHandler(100, logging.WARNING, logging.StreamHandler()))
    log.setLevel(logging.INFO)


def answer(llm: BaseLlm, request: LlmRequest, options: dict[str, Any], *, as_json: bool) -> None:
    if not (as_json or request.output):
        show_stream(llm.stream(request, **options))
        return
    response = llm.generate(request, **options)
    _remark_on(response)
    if not as_json:
        show_json(response.value)
        return
    fields = [*_RESPONSE_FIELDS, "value"] if request.output else _RESPONSE_FIELDS
    show_json(msgspec.to_builtins({field: getattr(response, field) for field in fields}))


def show_stream(events: Iterable[StreamEvent]) -> LlmResponse:
    """Print the text as it arrives, then any remarks on how it ended, and return the response."""
    # The last character shown, and a carriage return that waits to see whether a line feed follows.
    last, held = "\n", ""
    try:
        for event in events:
            if isinstance(event, TextDelta) and event.text:
                text = held + event.text
                last = text[-1]
                held = last if last == "\r" else ""
                show(text.removesuffix(held), end="")
            elif isinstance(event, LlmResponse):
                response = event
    finally:
        if last != "\n":
            show(held + "\n", end="")
    _remark_on(response)
    return response


def _remark_on(response: LlmResponse) -> None:
    for attempt in response.attempts:
        if attempt.error_type:
            note(f"{attempt.name} ({attempt.model}) {attempt.outcome} first: {attempt.error or attempt.error_type}")
    reason = response.raw_finish_reason or response.finish_reason
    if response.finish_reason is FinishReason.MAX_TOKENS:
        spent = response.usage and response.usage.reasoning_tokens
        if not response.text.strip() and (spent or response.reasoning):
            budget = f"the whole budget{f' ({spent:,} tokens)' if spent else ''}"
            note(f"reasoning used {budget} and left no answer. Raise --max-tokens, or lower --reasoning-effort.")
        else:
            share = f", after {spent:,} tokens of reasoning" if spent else ""
            note(f"the answer was cut at the token limit{share}. Raise --max-tokens.")
    elif response.finish_reason is FinishReason.SAFETY:
        note(f"the answer was filtered or refused by the vendor ({reason}).")
    elif response.finish_reason is not FinishReason.STOP:
        note(f"the model stopped before it had finished ({reason}).")
    if any(isinstance(part, Media) for part in response.message.parts):
        note("the answer also has media, which only the Python API gives.")
