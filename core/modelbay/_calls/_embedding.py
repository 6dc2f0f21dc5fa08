"""The operation `embed`: one batch at an endpoint, and the checks that no wrong vector passes."""

import math

from modelbay._values import DriftError, Embeddings, EmbedRequest, check_usage

from ._adapter import Adapter
from ._batches import Batches
from ._call import Call
from ._member import Member
from ._operation import Operation

#: How far from 1 the length of a vector may be and count as normalised.
_LENGTH_TOLERANCE = 1e-3


class Embedding(Operation[EmbedRequest, Embeddings]):
    async def run(self, member: Member, request: EmbedRequest, call: Call) -> Embeddings:
        return await Batches(member, request, call).run()

    def obstacle(self, adapter: Adapter, request: EmbedRequest) -> str | None:
        if request.space in (None, adapter.space):
            return None
        return (
            f"its vectors are in the space {adapter.space!r}, and cannot be compared with those in {request.space!r}. "
            "If the two are one model, give their entries the same `space`"
        )

    def prepare(self, adapter: Adapter, request: EmbedRequest) -> EmbedRequest:
        prefix = adapter.profile.query_prefix if request.purpose == "query" else adapter.profile.document_prefix
        return request.replace(texts=[prefix + text for text in request.texts]) if prefix else request

    async def attempt(self, adapter: Adapter, request: EmbedRequest, call: Call) -> Embeddings:
        result = await adapter.embed_batch(request, call)
        call.usage = result.usage
        if len(result) != len(request.texts):
            raise DriftError(f"the reply has {len(result)} vectors for {len(request.texts)} texts")
        if request.dimensions not in (None, result.dimensions):
            raise DriftError(
                f"the server ignored `dimensions`: it sent {result.dimensions}, not {request.dimensions}. Leave it out"
            )
        _check_numbers(result)
        if adapter.policy.require_usage and adapter.profile.embedding_usage:
            check_usage(result.usage)
        if request.dimensions is not None:
            result = _normalised(result)
        return result.replace(model=result.model or adapter.model, space=adapter.space)


def _check_numbers(result: Embeddings) -> None:
    # A float32's last byte holds its sign and the top of its exponent, which is all ones for NaN and infinity.
    last_bytes = result.data[3::4]
    if b"\x7f" in last_bytes or b"\xff" in last_bytes:
        raise DriftError("a vector of the reply holds NaN or infinity")
    zeros = bytes(result.dimensions)
    last_bytes = last_bytes.replace(b"\x80", b"\0")  # minus zero
    if any(last_bytes.startswith(zeros, start) for start in range(0, len(last_bytes), result.dimensions)):
        raise DriftError("a vector of the reply is all zeros")


def _normalised(result: Embeddings) -> Embeddings:
    """Some vendors shorten a vector by cutting it, which leaves it shorter than 1."""
    vectors = list(result)
    lengths = [math.hypot(*vector) for vector in vectors]
    if all(abs(length - 1) < _LENGTH_TOLERANCE for length in lengths):
        return result
    scaled = ([number / length for number in vector] for vector, length in zip(vectors, lengths, strict=True))
    return Embeddings.of(scaled, result.usage, result.model)
