"""Reading a client's JSON, within limits of size, time and nesting."""

import asyncio
import re
from typing import TypeVar

import msgspec
from aiohttp import web

from modelbay.wire import Json

from ._errors import ApiError, unsupported

T = TypeVar("T")

#: The bodies of all the requests that one worker is serving.
MAX_HELD_BYTES = 256 << 20
#: A value of a few bytes takes a hundred in memory, so they are counted before they are parsed.
MAX_VALUES = 1_000_000

_UNKNOWN_FIELD = re.compile(r"unknown field `(.*?)`")
_PLACE = re.compile(r" - at `\$\.?(.*)`$")


class Fields(msgspec.Struct, forbid_unknown_fields=True, kw_only=True):
    """An object of a request. A field that it does not list is refused by name."""


class BodyReader:
    def __init__(self) -> None:
        self._held = 0

    async def read(self, request: web.BaseRequest, max_bytes: int, seconds: float) -> bytes:
        """The whole body. Give it to `release` when the request has been served."""
        too_large = ApiError(413, f"the request is over the limit of {max_bytes >> 20} MiB", code="request_too_large")
        if (request.content_length or 0) > max_bytes:
            raise too_large
        if request.headers.get("expect", "").lower() == "100-continue":
            await request.writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
            request.writer.output_size = 0
        chunks: list[bytes] = []
        size = 0
        try:
            async with asyncio.timeout(None if request.content.is_eof() else seconds):
                while chunk := await request.content.readany():
                    chunks.append(chunk)
                    size += len(chunk)
                    self._held += len(chunk)
                    if size > max_bytes:
                        raise too_large
                    if self._held > MAX_HELD_BYTES:
                        raise ApiError(503, "too many large requests are under way", code="overloaded", retry_after=1)
        except BaseException as error:
            self._held -= size
            if isinstance(error, TimeoutError):
                raise ApiError(408, f"the request took over {seconds:g} s to arrive") from None
            if isinstance(error, web.RequestPayloadError):
                raise ApiError(400, "the request's body is not valid HTTP") from None
            raise
        return b"".join(chunks)

    def release(self, body: bytes) -> None:
        self._held -= len(body)


def parse(body: bytes, kind: type[T]) -> T:
    """The request as a `kind`. A field that is null counts as absent."""
    if len(body) > MAX_VALUES and sum(map(body.count, (b",", b"[", b"{"))) > MAX_VALUES:
        raise ApiError(413, f"the request has over {MAX_VALUES:,} commas and brackets", code="request_too_large")
    try:
        document = msgspec.json.decode(body, type=dict)
    except (msgspec.DecodeError, UnicodeError) as error:
        raise ApiError(400, f"the request is no JSON object: {error}") from None
    except RecursionError:
        raise ApiError(400, "the request is nested too deeply") from None
    return convert(document, kind)


def convert(node: Json, kind: type[T], place: str = "") -> T:
    """One object as a `kind`. `place` says where it is in the request."""
    try:
        return msgspec.convert({key: value for key, value in node.items() if value is not None}, kind)
    except msgspec.ValidationError as error:
        problem = str(error)
    inner, unknown = _PLACE.search(problem), _UNKNOWN_FIELD.search(problem)
    param = ".".join(filter(None, (place, inner and inner[1], unknown and unknown[1])))
    if unknown:
        raise unsupported(param, "leave it out")
    problem = _PLACE.sub("", problem)[:200]
    raise ApiError(400, f"`{param[:100]}` is wrong: {problem}" if param else problem, param=param[:100] or None)
