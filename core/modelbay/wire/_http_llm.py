"""The base class of adapters that generate over HTTP."""

import contextlib
import re
from abc import abstractmethod
from collections.abc import Awaitable, Callable, Mapping
from functools import cached_property
from typing import ClassVar

from yarl import URL

from modelbay._calls import Call
from modelbay._values import (
    ConnectionFailedError,
    InvalidRequestError,
    Json,
    LlmRequest,
    LlmResponse,
    Media,
    ProtocolError,
    Reasoning,
    Settings,
    TruncatedStreamError,
    encode,
)

from ._bodies import with_fields
from ._history import fit_history
from ._http_adapter import HttpAdapter, OptionsT
from ._reader import Reader
from ._shapes import ResponseShape
from ._sse import Framing, SseParser
from ._text_files import files_as_text
from ._tools import fit_tools, rename_past_calls, restore_names, restore_names_in_deltas
from ._transport import HttpResponse, read_body

MAX_STREAM_BYTES = 256 << 20


class HttpLlm(HttpAdapter[OptionsT]):
    """An adapter gives `shapes`, `url`, `body` and `auth_headers`. This class does the rest.

    That is: pooling, streaming, size limits, history from other endpoints, `extra` fields,
    drift errors, redaction, and one more try with fresh secrets after a refused credential.
    """

    #: Splits a streamed body into events.
    framing: ClassVar[Callable[[], Framing]] = SseParser
    #: Tool-call ids that the vendor accepts. Others are rewritten.
    valid_call_id: re.Pattern[str] = re.compile(r"[A-Za-z0-9_-]{1,40}")
    #: Tool names that the vendor accepts. Others are rewritten, and come back as the caller wrote them.
    valid_tool_name: re.Pattern[str] = re.compile(r"[A-Za-z_][A-Za-z0-9_-]{0,63}")
    #: Whether a tool's parameters may have `anyOf` and the like at their root. If not, they become one object.
    takes_root_unions: bool = False
    #: Body fields that `extra` may not set, since they would leave the catalog or break the reply.
    reserved_fields: frozenset[str] = frozenset({"model", "stream"})
    #: Lists of the body that `extra` adds to, instead of replacing them.
    additive_fields: frozenset[str] = frozenset({"tools"})

    @abstractmethod
    def body(self, request: LlmRequest, streaming: bool) -> Json:
        """The request in the vendor's form. Its history, tools and text files have been fitted to the vendor.

        Raise `CapabilityError` for what the protocol cannot carry, and change nothing in `request`.
        """

    def request_headers(self, request: LlmRequest) -> Mapping[str, str] | None:
        """Headers that depend on the request, such as a beta flag for one of its features."""
        return None

    def takes_back(self, reasoning: Reasoning) -> bool:
        """Whether the vendor accepts this reasoning, which is its own or has no origin. If not, it is left out."""
        return True

    def takes_file(self, media: Media) -> bool:
        """Whether the vendor takes this text file, such as a CSV, as a file. If not, `body` gets it as text."""
        return False

    def extra_fields(self, settings: Settings) -> list[Json]:
        """The `extra` fields that are meant for this provider, and then those for this entry."""
        if not (extra := settings.extra):
            return []
        return [fields for scope in (self.policy.provider, self.policy.name) if (fields := extra.get(scope))]

    def with_extra(self, body: Json, settings: Settings) -> Json:
        """`body` with its `extra_fields`."""
        for fields in self.extra_fields(settings):
            # Some servers match field names whatever their case.
            reserved = {name.casefold() for name in self.reserved_fields}
            if refused := [key for key in fields if key.casefold() in reserved]:
                raise InvalidRequestError(
                    f"`extra` may not set {refused[0]!r}: the catalog picks the model, "
                    "and a call sends its own messages for one answer"
                )
            body = with_fields(body, fields, self.additive_fields)
        return body

    def rehearse(self, request: LlmRequest) -> None:
        super().rehearse(request)
        body: Json = {}
        with contextlib.suppress(InvalidRequestError):  # what a caller's own settings may yet put right
            body = self.body(request, False)
        self.with_extra(body, request)

    async def complete(self, request: LlmRequest, call: Call) -> LlmResponse:
        if not request.tools:
            return await self.send_request(request, call)
        request, own_names = fit_tools(request, self.valid_tool_name, self.takes_root_unions)
        if not own_names:
            return await self.send_request(request, call)
        restore_names_in_deltas(call, own_names)
        return restore_names(await self.send_request(request, call), own_names)

    def with_fitted_tools(self, request: LlmRequest) -> LlmRequest:
        return fit_tools(request, self.valid_tool_name, self.takes_root_unions)[0]

    def send_request(self, request: LlmRequest, call: Call) -> Awaitable[LlmResponse]:
        """Answer a request whose tools have the names and schemas that the vendor sees.

        Override this, and not `complete`, to send further requests or to change the response.
        """
        return self.send_body(self.whole_body(request, call), call, self.request_headers(request))

    def whole_body(self, request: LlmRequest, call: Call) -> Json:
        """What `complete` sends: the `body` of the request once its history is fitted, and the `extra` fields."""
        messages = fit_history(request.messages, self.origin, self.valid_call_id, call, self.takes_back)
        if messages is not request.messages:  # so it holds more than text
            messages = rename_past_calls(messages, self.valid_tool_name)
            request = request.replace(messages=files_as_text(messages, self.takes_file))
        return self.with_extra(self.body(request, call.streaming and self._can_stream), request)

    def send_body(self, body: Json, call: Call, headers: Mapping[str, str] | None = None) -> Awaitable[LlmResponse]:
        """Send a `whole_body`, and read the reply. An adapter that continues an answer calls this again."""
        if call.streaming and self._can_stream:
            return self.exchange("POST", self._stream_url, encode(body), self._read_stream, call, headers)
        return self.exchange("POST", self._plain_url, encode(body), self._read_whole, call, headers)

    async def _read_whole(self, response: HttpResponse, call: Call) -> LlmResponse:
        body = await read_body(response, call)
        return Reader(self.accepted_shapes, call, self.new_reply, self.options).read(body)

    async def _read_stream(self, response: HttpResponse, call: Call) -> LlmResponse:
        if self._may_answer_whole and response.headers.get("content-type", "").startswith("application/json"):
            return await self._read_whole(response, call)
        reader = Reader(self._stream_shapes, call, self.new_reply, self.options)
        framing = type(self).framing()
        size = 0
        while not reader.shape.ended:
            try:
                chunk = await response.read_chunk()
            except ConnectionFailedError:
                raise TruncatedStreamError("the connection broke before the stream's terminal event") from None
            if not chunk:
                return reader.finish(framing.close())
            call.touch()
            size += len(chunk)
            if size > MAX_STREAM_BYTES:
                raise ProtocolError(f"the stream is over the limit of {MAX_STREAM_BYTES >> 20} MiB")
            if events := framing.feed(chunk):
                reader.feed(events)
        await response.linger()
        return reader.finish([])

    @cached_property
    def _plain_url(self) -> URL:
        return _parsed(self.url(False))

    @cached_property
    def _stream_url(self) -> URL:
        return _parsed(self.url(True))

    @cached_property
    def _can_stream(self) -> bool:
        """A plugin's shape does not count: only the adapter knows whether `body` can ask for a stream."""
        return any(shape.reads_streams() for shape in self.shapes)

    @cached_property
    def _stream_shapes(self) -> list[type[ResponseShape]]:
        return [shape for shape in self.accepted_shapes if shape.reads_streams()]

    @cached_property
    def _may_answer_whole(self) -> bool:
        """A version of the protocol that has no streams may answer a request for one in plain JSON."""
        return type(self).framing is SseParser and len(self._stream_shapes) < len(self.accepted_shapes)


def _parsed(url: str) -> URL:
    return URL(url, encoded=url.isascii())
