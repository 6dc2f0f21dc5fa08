"""The adapter: it keeps the engine's blocking calls in threads."""

import asyncio
import contextlib
import os
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, TypeVar

from modelbay import (
    BaseLlm,
    Call,
    Capabilities,
    LlmRequest,
    LlmResponse,
    Reply,
    UsageError,
)
from modelbay.wire import Json

from ._engine import Engine
from ._files import locate
from ._options import EmbeddedOptions
from ._reader import Reader
from ._request import engine_request

T = TypeVar("T")


class EmbeddedLlm(BaseLlm):
    """A model in this process. Its first call downloads it, if need be, and loads it."""

    def __init__(self, model: str, options: EmbeddedOptions) -> None:
        super().__init__(model)
        template = options.chat_template
        if template and not (template.suffix == ".jinja" and template.is_file()):
            raise ValueError(f"`chat_template` must name a .jinja file, and {template} is none")
        self.options = options
        self._files = locate(model, options)
        self._lock = threading.Lock()
        self._engine: Future[Engine] | None = None
        self._engine_pid: int | None = None

    def known_capabilities(self) -> Capabilities:
        return Capabilities(image=False, audio=False, video=False, pdf=False, live=False, structured_output=True)

    async def warm_up(self) -> None:
        loading = self._load()
        if not loading.done():
            # Whatever went wrong, `complete` meets it again, inside an attempt that is recorded.
            with contextlib.suppress(Exception):
                await asyncio.wrap_future(loading)

    async def complete(self, request: LlmRequest, call: Call) -> LlmResponse:
        fields = engine_request(request, self.origin, (self.policy.provider, self.policy.name), call)
        loading = self._engine or self._load()
        engine = loading.result() if loading.done() else await asyncio.wrap_future(loading)
        return await _generate(engine, fields, self.new_reply(call), call)

    async def probe(self) -> str:
        return await asyncio.wrap_future(_in_thread(self._files.probe))

    def close(self) -> None:
        """Free the model's memory, once the calls that are under way have ended."""
        self._engine = None

    def _load(self) -> Future[Engine]:
        """The one load that all calls share. It outlives a call that gives up, and starts again only if it failed."""
        if self._engine_pid not in (None, os.getpid()):
            raise UsageError(f"{self.name}'s engine does not survive a fork; make its first call after forking")
        with self._lock:
            engine = self._engine
            if engine is None or (engine.done() and engine.exception()):
                self._engine_pid = os.getpid()
                engine = self._engine = _in_thread(lambda: Engine(self._files.fetch(), self.options.chat_template))
            return engine


def _in_thread(work: Callable[[], T]) -> Future[T]:
    """Unlike an executor's, this thread holds up neither other calls nor the program's exit."""
    future: Future[T] = Future()
    future.set_running_or_notify_cancel()  # so that one waiter's cancellation leaves it to the others

    def settle() -> None:
        try:
            future.set_result(work())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=settle, name="modelbay-embedded", daemon=True).start()
    return future


async def _generate(engine: Engine, fields: Json, reply: Reply, call: Call) -> LlmResponse:
    """Plain calls stream too, since only a stream can be stopped."""
    loop = asyncio.get_running_loop()
    chunks: asyncio.Queue[Any] = asyncio.Queue()
    abandoned = threading.Event()
    reader = Reader(reply, find_calls="tool_schemas" in fields and "grammar" not in fields)

    def pump() -> None:
        for chunk in engine.chunks(fields):
            if abandoned.is_set():
                return
            loop.call_soon_threadsafe(chunks.put_nowait, chunk)

    pumping = asyncio.wrap_future(_in_thread(pump))
    pumping.add_done_callback(lambda _: chunks.put_nowait(None))
    try:
        while (chunk := await chunks.get()) is not None:
            call.touch()
            reader.feed(chunk)
            call.emit(reply.take_deltas())
        await pumping
    finally:
        abandoned.set()
        pumping.cancel()
    return reader.finish()
