"""Reads the engine's chunks into a reply."""

import json
from typing import Any

from modelbay import FinishReason, InvalidToolCallError, LlmResponse, Reply, TruncatedStreamError, Usage

CALL_START, CALL_END = "<tool_call>", "</tool_call>"
_FINISH_REASONS = {"stop": FinishReason.STOP, "length": FinishReason.MAX_TOKENS, "tool_calls": FinishReason.TOOL_CALLS}


class Reader:
    """In a stream, the engine misses a call whose opening tag is several tokens. With `find_calls`, this finds it."""

    def __init__(self, reply: Reply, *, find_calls: bool) -> None:
        self._reply = reply
        self._find_calls = find_calls
        #: Text that may be the start of a tag or, once `_in_calls`, everything from the first tag on.
        self._held = ""
        self._in_calls = False

    def feed(self, chunk: Any) -> None:
        reply = self._reply
        if chunk.usage:
            reply.usage = Usage(chunk.usage.prompt_tokens, chunk.usage.completion_tokens)
        for choice in chunk.choices:
            delta = choice.delta
            if delta.reasoning_content:
                reply.reasoning(delta.reasoning_content)
            text = self._visible(delta.content) if delta.content else ""
            if text:
                reply.text(text)
            for call in delta.tool_calls or ():
                reply.tool_call(call.id, call.function.name, call.function.arguments)
            if reason := choice.finish_reason:
                reply.finish(reason, _FINISH_REASONS.get(reason))
                self._release()

    def finish(self) -> LlmResponse:
        if self._reply.raw_finish_reason in (None, "error", "canceled"):
            raise TruncatedStreamError("the engine gave up before the end of the answer")
        return self._reply.build()

    def _visible(self, fragment: str) -> str:
        if not self._find_calls:
            return fragment
        self._held += fragment
        if self._in_calls:
            return ""
        text = self._held
        cut = text.find(CALL_START)
        self._in_calls = cut >= 0
        if not self._in_calls:
            cut = text.rfind("<")
            if cut < 0 or not CALL_START.startswith(text[cut:]):
                cut = len(text)
        self._held = text[cut:]
        return text[:cut]

    def _release(self) -> None:
        """At the end of the answer, turn the text that was held back into tool calls and text."""
        rest = self._held
        if self._in_calls and self._reply.finish_reason is FinishReason.MAX_TOKENS:
            return  # calls that were cut off are never run
        while CALL_START in rest:
            text, _, rest = rest.partition(CALL_START)
            if text.strip():
                self._reply.text(text)
            rest = rest.lstrip()
            try:
                call, end = json.JSONDecoder().raw_decode(rest)
                name, arguments = call["name"], call["arguments"]
            except (ValueError, LookupError, TypeError, RecursionError):
                name = None
            if not isinstance(name, str):
                raise InvalidToolCallError("the model wrote a tool call that is not JSON with a name and arguments")
            self._reply.tool_call(None, name, arguments)
            rest = rest[end:].lstrip().removeprefix(CALL_END)
        if rest.strip():
            self._reply.text(rest)
