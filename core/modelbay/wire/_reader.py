"""Offers a reply to each accepted shape until one reads it."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import msgspec

from modelbay._calls import Call
from modelbay._values import CallError, Delta, DriftError, Json, LlmResponse, ProtocolError, Reply, TruncatedStreamError

from ._drift import drift
from ._errors import objected_parameter, retry_after, vendor_error
from ._shapes import ResponseShape
from ._sse import BARE, Event

Shapes = Sequence[type[ResponseShape]]

MAX_EVENTS = 1_000_000
#: In one document. Decoded, a few bytes of JSON take about 60, and an object or a list takes as much as six values.
MAX_VALUES = 8_000_000
_CONTAINER_WEIGHT = 6
#: An object or a list takes two bytes at least.
_ALWAYS_FITS_BYTES = 2 * MAX_VALUES // _CONTAINER_WEIGHT

_decode = msgspec.json.Decoder().decode
_NOT_JSON = (msgspec.DecodeError, UnicodeError, RecursionError)
#: What code that walks JSON raises when the JSON is not as it expects.
MISREAD = (LookupError, TypeError, AttributeError, ValueError, RecursionError)


def parse_json(data: bytes | str, kind: Any = None) -> Any:
    """Decode what a vendor sent, as a msgspec `kind` if given, or raise a `ProtocolError` that says what it is."""
    if len(data) > _ALWAYS_FITS_BYTES:
        _check_size(data.encode(errors="replace") if isinstance(data, str) else data)
    try:
        return _decode(data) if kind is None else msgspec.json.decode(data, type=kind)
    except _NOT_JSON as error:
        start = data.lstrip()[:1]
        if not start:
            found = "an empty body"
        elif kind is not None and isinstance(error, msgspec.ValidationError):
            found = f"JSON of another form ({error})"
        elif start in (b"<", "<"):
            found = "an HTML page; check `base_url` and any proxy"
        else:
            found = "JSON that is nested too deeply" if isinstance(error, RecursionError) else f"broken JSON ({error})"
    raise ProtocolError(f"the server sent {found}")


def _check_size(data: bytes) -> None:
    """Refuse JSON that would take over about 500 MB once decoded. Commas and brackets in text count too."""
    # `replace` skips long runs of text, such as base64, several times faster than `count` does.
    commas, lists, objects = (len(data) - len(data.replace(mark, b"")) for mark in (b",", b"[", b"{"))
    if commas + _CONTAINER_WEIGHT * (lists + objects) > MAX_VALUES:
        raise ProtocolError(f"the reply is over the limit of {MAX_VALUES:,} JSON values")


def read_error(shapes: Shapes, status: int, body: bytes, headers: Mapping[str, str]) -> CallError:
    try:
        error = _classify(shapes, status, _decode(body), headers)
    except _NOT_JSON:
        error = None
    if error is None:
        text = "a redirect, which is never followed; correct `base_url`" if status // 100 == 3 else "no message"
        error = vendor_error(status, text if status < 400 or not body.strip() else body.decode(errors="replace"))
    if status == 404 and "model" not in error.message.lower():
        error.reworded(f"{error.message.rstrip('.')}. Check the entry's `target`, and the path of its `base_url`")
    if error.retry_after is None:
        error.retry_after = retry_after(headers)
    if headers.get("x-should-retry") == "false":
        error.retryable = False
    return error


def _classify(shapes: Shapes, status: int, document: object, headers: Mapping[str, str]) -> CallError | None:
    for shape in shapes:
        try:
            if error := shape.error(status, document, headers):
                error.param = error.param or objected_parameter(document)
                return error
        except MISREAD:
            continue
    return None


class Reader:
    """Reads one reply. If a shape drifts in mid-stream, the next takes over if it agrees on what was shown."""

    def __init__(self, shapes: Shapes, call: Call, new_reply: Callable[[Call], Reply], options: object) -> None:
        self._shapes = shapes
        self._call = call
        self._new_reply = new_reply
        self._options = options
        self._drifts: list[tuple[DriftError, Reply]] = []
        self._events: list[Event] = []
        self._shown: list[Delta] = []
        #: How many of the shown deltas the current shape has yet to produce again.
        self._unconfirmed = 0
        self._count = 0
        self.shape = shapes[0](new_reply(call), options)

    def read(self, body: bytes) -> LlmResponse:
        document = parse_json(body)
        self._check(document)
        while True:
            try:
                self.shape.read(document)
                return self.shape.reply.build()
            except (DriftError, *MISREAD) as error:
                self._try_next_shape(error, document)

    def feed(self, events: list[Event]) -> None:
        self._count += len(events)
        if self._count > MAX_EVENTS:
            raise ProtocolError(f"the stream is over the limit of {MAX_EVENTS:,} events")
        if len(self._shapes) > 1:
            self._events += events
        try:
            self._feed(events)
        except CallError as error:
            # Output that came before an error is shown, however the packets fell.
            if not isinstance(error, DriftError) or len(self._shapes) == 1:
                self._show()
            raise
        self._show()

    def finish(self, last: list[Event]) -> LlmResponse:
        """End the stream. `last` is the event that no blank line followed, which counts if it is whole."""
        if last and not self.shape.ended:
            if self._count and not all(map(self._is_whole, last)):
                raise TruncatedStreamError("the stream ended in the middle of an event")
            if last[0][0] == BARE or self._is_whole(last[0]):
                self.feed(last)
        elif not self._count:
            raise ProtocolError("the server sent no events in reply to a streamed request")
        while True:
            try:
                self.shape.close()
                response = self.shape.reply.build()
            except (DriftError, *MISREAD) as error:
                self._try_next_shape(error, None)
                self._feed(self._events)
            else:
                self._show()
                return response

    def _is_whole(self, event: Event) -> bool:
        _check_size(event[1])
        try:
            return event[1].strip() in (self.shape.sentinel, b"", b"null") or _decode(event[1]) is not None
        except _NOT_JSON:
            return False

    def _feed(self, events: list[Event]) -> None:
        while True:
            shape, document = self.shape, None
            try:
                for name, data in events:
                    if shape.ended:
                        break
                    if len(data) > _ALWAYS_FITS_BYTES:
                        _check_size(data)
                    try:
                        document = _decode(data)
                    except _NOT_JSON:
                        if data.strip() == shape.sentinel:
                            shape.ended = True
                        elif data.strip():
                            parse_json(data)
                        continue
                    if type(document) is not dict or "error" in document or name == BARE:
                        if document is None:  # a relay's keep-alive
                            continue
                        self._check(document, name)
                    shape.feed(name, document)
            except (DriftError, *MISREAD) as error:
                self._try_next_shape(error, document)
                events = self._events
            else:
                return

    def _check(self, document: Any, event: str = "") -> None:
        first = document[0] if type(document) is list and document else document
        if type(first) is dict and first.get("error"):
            raise _classify(self._shapes, 200, document, {}) or drift("error", "is in no known shape", first["error"])
        if event == BARE:
            raise ProtocolError("the server sent plain JSON in reply to a streamed request")
        if type(document) is not dict:
            raise ProtocolError("the server sent JSON that is no object")

    def _try_next_shape(self, error: Exception, document: Json | None) -> None:
        if isinstance(error, ProtocolError):
            raise error
        if not isinstance(error, DriftError):
            missing = (
                f"lacks {error}" if isinstance(error, KeyError) else f"has an unexpected form ({type(error).__name__})"
            )
            error = drift("the reply", missing, document)
        self._drifts.append((error, self.shape.reply))
        if len(self._drifts) == len(self._shapes):
            tried = zip(self._shapes, self._drifts, strict=True)
            causes = "; ".join(f"{shape.name} {shape.version}: {found.message}" for shape, (found, _) in tried)
            partials = filter(None, (reply.partial() for _, reply in self._drifts))
            fullest = max(partials, key=lambda partial: (len(partial.text), bool(partial.usage)), default=None)
            raise DriftError(f"the reply fits no accepted shape. {causes}", partial=fullest) from None
        self.shape = self._shapes[len(self._drifts)](self._new_reply(self._call), self._options)
        self._unconfirmed = len(self._shown)

    def _show(self) -> None:
        deltas = self.shape.reply.take_deltas()
        if self._unconfirmed:
            if deltas[: self._unconfirmed] != self._shown:
                first, reply = self._drifts[0]
                raise DriftError(f"the reply changed shape in mid-stream: {first.message}", partial=reply.partial())
            del deltas[: self._unconfirmed]
            self._unconfirmed = 0
        if len(self._shapes) > 1:
            self._shown += deltas
        self._call.emit(deltas)
