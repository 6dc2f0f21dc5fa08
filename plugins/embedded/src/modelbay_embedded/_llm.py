"""The adapter for chat models: it keeps the engine's blocking calls in threads."""

import asyncio
import threading
from typing import Any

from modelbay import BaseLlm, Call, Capabilities, LlmRequest, LlmResponse, Reply, TruncatedStreamError
from modelbay.wire import Json, in_thread

from ._engine import Engine
from ._files import SAFETENSORS, locate
from ._native import SharedLoad
from ._options import EmbeddedOptions
from ._reader import Reader
from ._request import engine_request


class EmbeddedLlm(BaseLlm):
    """A chat model in this process. Its first call downloads it, if need be, and loads it.

    Args:
        model: A Hugging Face name, or a folder.
        options: The entry's `opts`.

    Raises:
        ValueError: `model` is neither, its folder lacks a file, or `chat_template` names no .jinja file.
    """

    def __init__(self, model: str, options: EmbeddedOptions) -> None:
        super().__init__(model)
        template = options.chat_template
        if template and not (template.suffix == ".jinja" and template.is_file()):
            raise ValueError(f"`chat_template` must name a .jinja file, and {template} is none")
        self.options = options
        self._files = files = locate(model, options, SAFETENSORS)
        self._engine = SharedLoad(lambda: Engine(files.fetch(), template))

    def known_capabilities(self) -> Capabilities:
        return Capabilities(
            image=False,
            audio=False,
            video=False,
            pdf=False,
            live=False,
            structured_output=True,
            embed=False,
            rerank=False,
            count_tokens=True,
        )

    async def warm_up(self) -> None:
        await self._engine.warm_up()

    async def complete(self, request: LlmRequest, call: Call) -> LlmResponse:
        fields = self._fields(request, call)
        return await _generate(await self._engine.result(), fields, self.new_reply(call), call)

    async def count_input_tokens(self, request: LlmRequest, call: Call) -> int:
        """The engine applies the chat template only when it answers, so this has it write one token."""
        fields = self._fields(request, call) | {"max_tokens": 1}
        engine = await self._engine.result()
        counts = await in_thread(lambda: [chunk.usage.prompt_tokens for chunk in engine.chunks(fields) if chunk.usage])
        if not counts:
            raise TruncatedStreamError("the engine gave up before it had counted the tokens")
        return int(counts[-1])

    async def probe(self) -> str:
        return await in_thread(self._files.probe)

    def close(self) -> None:
        """Free the model's memory, once the calls that are under way have ended."""
        self._engine.forget()

    def _fields(self, request: LlmRequest, call: Call) -> Json:
        return engine_request(request, self.origin, (self.policy.provider, self.policy.name), call)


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

    pumping = asyncio.create_task(in_thread(pump))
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
