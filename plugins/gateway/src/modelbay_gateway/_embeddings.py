"""The embeddings API."""

from typing import Any, Literal

from modelbay import BaseLlm
from modelbay.wire import Json

from ._clients import Client
from ._errors import ApiError, unsupported
from ._generation import Tagged

MAX_INPUTS = 2048


class EmbeddingFields(Tagged, kw_only=True):
    input: str | list[Any]
    dimensions: int | None = None
    encoding_format: Literal["float", "base64"] = "float"
    input_type: Literal["document", "query"] | None = None


async def embed(fields: EmbeddingFields, llm: BaseLlm, client: Client) -> Json:
    texts = [fields.input] if isinstance(fields.input, str) else fields.input
    if not all(isinstance(text, str) for text in texts):
        raise unsupported("input", "send text, since token ids mean something else to each model")
    if not 0 < len(texts) <= MAX_INPUTS:
        raise ApiError(400, f"`input` has from 1 to {MAX_INPUTS:,} texts", param="input")
    result = await llm.aembed(texts, purpose=fields.input_type, dimensions=fields.dimensions, tags=fields.tags(client))
    vectors: list[Any]
    if fields.encoding_format == "base64":
        size = len(result.data) // len(result)
        vectors = [result.data[start : start + size] for start in range(0, len(result.data), size)]
    else:
        vectors = list(result)
    tokens = result.usage.input_tokens if result.usage else None
    return {
        "object": "list",
        "model": fields.model,
        "data": [{"object": "embedding", "index": index, "embedding": vector} for index, vector in enumerate(vectors)],
        "usage": None if tokens is None else {"prompt_tokens": tokens, "total_tokens": tokens},
    }
