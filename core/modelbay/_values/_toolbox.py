"""Runs the tools that a model calls."""

from __future__ import annotations

import asyncio
import contextvars
import inspect
import logging
from base64 import b64decode
from collections.abc import Awaitable, Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

from pydantic import TypeAdapter, ValidationError

from ._errors import UsageError
from ._messages import Media, Message, ToolCall, ToolResult
from ._output import schema_checker
from ._text import suggestion
from ._tools import Foreign, Tool, is_model, read_function
from ._value import Json, encode

_log = logging.getLogger("modelbay")
_MOST_FAULTS = 10

Function = Callable[..., Any]
#: Takes a call's arguments and gives the function ready to run, or raises a `ValueError`.
Binder = Callable[[Json], Callable[[], Any]]


class Toolbox:
    """Tools together with the functions behind them. Pass it as `tools`, and give `run` or `arun` the model's calls.

    An unknown tool or invalid arguments come back as an error result, so that the model can try again.
    An exception in a tool is logged, and the model is told only its class, since its text may hold anything.

    Args:
        tools: Each a callable, sync or async. A pair `(declaration, function)` has a `Tool`, or a chat-completions or
            MCP tool, whose function gets keywords; or a pydantic model, whose function gets an instance.
        show_errors: The exceptions whose text the model may read.
        raise_errors: The exceptions that reach the caller.
    """

    def __init__(
        self,
        tools: Iterable[Function | tuple[Tool | type[Any] | Foreign, Function]],
        *,
        show_errors: tuple[type[Exception], ...] = (),
        raise_errors: tuple[type[Exception], ...] = (),
    ) -> None:
        if not isinstance(tools, Iterable):
            raise UsageError("a Toolbox takes a list, also for one tool")
        self._show_errors = show_errors
        self._raise_errors = raise_errors
        self._tools: list[Tool] = []
        self._binders: dict[str, Binder] = {}
        for declared in tools:
            tool, binder = _read_pair(*declared) if isinstance(declared, tuple) else _read_callable(declared)
            if tool.name in self._binders:
                raise UsageError(f"two tools are named {tool.name!r}; give one another `__name__`")
            self._tools.append(tool)
            self._binders[tool.name] = binder

    def __iter__(self) -> Iterator[Tool]:
        return iter(self._tools)

    def __len__(self) -> int:
        return len(self._tools)

    def __repr__(self) -> str:
        return f"<Toolbox of {', '.join(self._binders)}>"

    def run(self, calls: ToolCall | Iterable[ToolCall]) -> Message:
        """Run one call, or a turn's calls in order.

        An async tool gets an event loop of its own. If it shares connections with other async code, use `arun`.

        Returns:
            The tool message that answers them, to append to the conversation.

        Raises:
            UsageError: There are no calls. A tool's own exception is raised only if it is among `raise_errors`.
        """
        return Message.tool(*[self._run(call) for call in _listed(calls)])

    async def arun(self, calls: ToolCall | Iterable[ToolCall]) -> Message:
        """`run`, for async code. The calls run at once, and blocking tools in threads."""
        tasks = [asyncio.ensure_future(self._arun(call)) for call in _listed(calls)]
        try:
            return Message.tool(*await asyncio.gather(*tasks))
        finally:
            for task in tasks:
                task.cancel()

    def _run(self, call: ToolCall) -> ToolResult:
        try:
            function = self._bind(call)
            if isinstance(function, ToolResult):
                return function
            value = function()
            return _result(call, _wait_for(value) if inspect.isawaitable(value) else value)
        except self._raise_errors:
            raise
        except Exception as error:
            return self._failure(call, error)

    async def _arun(self, call: ToolCall) -> ToolResult:
        try:
            function = self._bind(call)
            if isinstance(function, ToolResult):
                return function
            value = function() if inspect.iscoroutinefunction(function) else await asyncio.to_thread(function)
            return _result(call, await value if inspect.isawaitable(value) else value)
        except self._raise_errors:
            raise
        except Exception as error:
            return self._failure(call, error)

    def _bind(self, call: ToolCall) -> Callable[[], Any] | ToolResult:
        """The function ready to run, or else the result that says what is wrong with the call."""
        binder = self._binders.get(call.name)
        if binder is None:
            hint = suggestion(call.name, self._binders)
            return ToolResult.of(call, f"There is no tool {call.name[:80]!r}. {hint}".strip(), is_error=True)
        try:
            return binder(call.arguments)
        except ValidationError as error:
            faults = [_fault(fault["loc"], fault["msg"]) for fault in error.errors()[:_MOST_FAULTS]]
        except ValueError as error:
            faults = [str(error)]
        return ToolResult.of(call, f"Invalid arguments. {'; '.join(faults)}", is_error=True)

    def _failure(self, call: ToolCall, error: Exception) -> ToolResult:
        if isinstance(error, self._show_errors):
            return ToolResult.of(call, f"{type(error).__name__}: {error}", is_error=True)
        _log.error("the tool %r failed", call.name, exc_info=error)
        return ToolResult.of(call, f"The tool failed with {type(error).__name__}.", is_error=True)


def _listed(calls: ToolCall | Iterable[ToolCall]) -> list[ToolCall]:
    listed = list(calls) if isinstance(calls, Iterable) else [calls]
    if not listed or not all(isinstance(call, ToolCall) for call in listed):
        raise UsageError("a Toolbox runs a ToolCall, or `response.tool_calls` if there are any")
    return listed


def _fault(place: Iterable[object], rule: str) -> str:
    return f"{'.'.join(map(str, place))}: {rule}".removeprefix(": ")[:300]


def _read_callable(function: Function) -> tuple[Tool, Binder]:
    if is_model(function) or not callable(function):
        raise UsageError("a Toolbox needs a function for each tool; pass the pair (declaration, function)")
    tool, parameters = read_function(function)
    return tool, lambda arguments: parameters.bind(function, encode(arguments))


def _read_pair(declared: Any, function: Function) -> tuple[Tool, Binder]:
    tool = Tool.of(declared)
    if is_model(declared):
        adapter = TypeAdapter(declared)
        return tool, lambda arguments: partial(function, adapter.validate_json(encode(arguments)))
    checker = schema_checker(tool.parameters, f"the schema of tool {tool.name!r}")
    parameters = read_function(function, tool.name)[1]

    def bind(arguments: Json) -> Callable[[], Any]:
        faults = [_fault(error.absolute_path, error.message) for error in checker.iter_errors(arguments)]
        if faults:
            raise ValueError("; ".join(faults[:_MOST_FAULTS]))
        return parameters.bind(function, encode(arguments))

    return tool, bind


def _wait_for(awaitable: Awaitable[Any]) -> Any:
    async def wait() -> Any:
        return await awaitable

    # In a thread, because the caller's may be running a loop already, as a notebook's is.
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(contextvars.copy_context().run, asyncio.run, wait()).result()


def _result(call: ToolCall, value: object) -> ToolResult:
    if isinstance(value, ToolResult):
        return value.replace(call_id=call.id, name=call.name)
    if isinstance(value, Media):
        return ToolResult.of(call, "", media=[value])
    if type(value).__name__ == "CallToolResult":
        return _mcp_result(call, value)
    return ToolResult.of(call, value)


def _mcp_result(call: ToolCall, value: Any) -> ToolResult:
    """From what the mcp package's `call_tool` returns."""
    result = value.model_dump(mode="json", by_alias=True, exclude_none=True)
    texts, media = [], []
    for block in result["content"]:
        if block["type"] in ("image", "audio"):
            media.append(Media(block["mimeType"], b64decode(block["data"])))
        else:
            texts.append(block["text"] if block["type"] == "text" else encode(block).decode())
    content = "\n".join(texts) or result.get("structuredContent", "")
    return ToolResult.of(call, content, is_error=result.get("isError", False), media=media)
