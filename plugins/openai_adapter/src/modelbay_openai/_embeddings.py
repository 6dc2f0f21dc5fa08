"""Vectors from `/embeddings`."""

from collections.abc import Awaitable, Callable
from typing import Any, TypedDict

import msgspec

from modelbay import ContextLengthError, DriftError, Embeddings, EmbedRequest, Usage
from modelbay.wire import Json, drift, optional, required

from ._profile import FamilyProfile

#: A text this short is not what made a request too long.
_SHORTEST_CUT = 16


class _Vector(msgspec.Struct):
    #: msgspec decodes base64, and several times faster than the standard library.
    embedding: bytes | list[float]
    index: int | None = None


class EmbeddingsReply(TypedDict, total=False):
    data: list[_Vector] | None
    model: Any
    usage: Any
    error: Any


def embeddings_body(model: str, request: EmbedRequest, profile: FamilyProfile) -> Json:
    body: Json = {"model": model, "input": request.texts}
    if profile.embedding_base64:
        body["encoding_format"] = "base64"
    if request.dimensions is not None:
        body[profile.dimensions_field] = request.dimensions
    return body


def read_embeddings(document: Any) -> Embeddings:
    """The vectors in the order of their `index`."""
    vectors: list[_Vector] = required(document, "data", list)
    # Google leaves out an index of 0.
    by_index = {vector.index or 0: vector.embedding for vector in vectors}
    if sorted(by_index) != list(range(len(vectors))):
        raise DriftError("data[].index does not number each vector once, from 0")
    ordered = [by_index[index] for index in range(len(vectors))]
    return Embeddings.of(ordered, input_usage(document), optional(document, "model", str) or "")


def input_usage(document: Json) -> Usage | None:
    """The usage of a call that has no output tokens."""
    usage = optional(document, "usage", dict) or {}
    tokens = optional(usage, "prompt_tokens", int, "usage") or optional(usage, "total_tokens", int, "usage")
    if tokens is not None and tokens < 0:
        raise drift("usage", "has a negative count", usage)
    return Usage(tokens, 0) if tokens else None


async def cut_to_fit(request: EmbedRequest, embed: Callable[[EmbedRequest], Awaitable[Embeddings]]) -> Embeddings:
    """Honour `truncate`, for which the protocol has no field: shorten a text by a quarter until the server takes it.

    A batch that is too long is split by the core, so each long text arrives here alone.
    """
    while True:
        try:
            return await embed(request)
        except ContextLengthError:
            text = request.texts[0].strip()
            if not request.truncate or len(request.texts) > 1 or len(text) < _SHORTEST_CUT:
                raise
            request = request.replace(texts=(text[: len(text) * 3 // 4],))
