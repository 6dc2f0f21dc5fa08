"""Requests and replies of the Gemini API's method for embeddings, and of Vertex AI's three."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence

from modelbay import ContextLengthError, Embeddings, EmbedRequest, Usage
from modelbay.wire import Json, drift, optional, required

from ._profile import GeminiProfile

_COUNTS_AT_ONCE = 8


def gemini_embedding_body(request: EmbedRequest, profile: GeminiProfile, model: str) -> Json:
    config = _config(request, profile)
    return {"requests": [{"model": model, "content": _content(text), **config} for text in request.texts]}


def vertex_embedding_request(request: EmbedRequest, profile: GeminiProfile) -> tuple[str, Json]:
    """The method to call, and its body."""
    config = _config(request, profile) | {"autoTruncate": request.truncate}
    if profile.embedding_method == "predict":
        task = {"task_type": config.pop("taskType")} if "taskType" in config else {}
        return "predict", {"instances": [{"content": text, **task} for text in request.texts], "parameters": config}
    items = [{"content": _content(text), "embedContentConfig": config} for text in request.texts]
    return ("embedContent", items[0]) if len(items) == 1 else ("batchEmbedContents", {"requests": items})


def _config(request: EmbedRequest, profile: GeminiProfile) -> Json:
    config: Json = {}
    if profile.takes_task_type:
        config["taskType"] = "RETRIEVAL_QUERY" if request.purpose == "query" else "RETRIEVAL_DOCUMENT"
    if request.dimensions:
        config["outputDimensionality"] = request.dimensions
    return config


def _content(text: str) -> Json:
    """One for each text: the parts of one content would be folded into one vector."""
    return {"role": "user", "parts": [{"text": text}]}


async def check_lengths(texts: Sequence[str], profile: GeminiProfile, count: Callable[[Json], Awaitable[int]]) -> None:
    """Raise a `ContextLengthError` for a text that the Gemini API would silently cut."""
    limit = profile.embedding_input_tokens
    # A token has at least one byte, so a text with fewer needs no counting.
    doubtful = [text for text in texts if len(text.encode(errors="replace")) >= limit]
    for start in range(0, len(doubtful), _COUNTS_AT_ONCE):
        counts = [count({"contents": [_content(text)]}) for text in doubtful[start : start + _COUNTS_AT_ONCE]]
        for tokens in await asyncio.gather(*counts, return_exceptions=True):
            if isinstance(tokens, BaseException):
                raise tokens
            if tokens > limit:
                raise ContextLengthError(f"a text has {tokens:,} tokens, and the model reads {limit:,}")


def read_embeddings(document: Json, method: str, request: EmbedRequest) -> Embeddings:
    """The vectors of a reply to `method`, which come in the order of the texts."""
    if method == "predict":
        predictions = required(document, "predictions", list)
        items = [required(prediction, "embeddings", dict, "predictions[]") for prediction in predictions]
    elif method == "embedContent":
        items = [required(document, "embedding", dict)]
    else:
        items = required(document, "embeddings", list)
    vectors = [required(item, "values", list, "embeddings[]") for item in items]
    statistics = [optional(item, "statistics", dict, "embeddings[]") or {} for item in items]
    if not request.truncate and any(node.get("truncated") for node in (document, *statistics)):
        raise ContextLengthError("the server cut a text that is too long for the model")
    return Embeddings.of(vectors, _usage(document, statistics))


def _usage(document: Json, statistics: list[Json]) -> Usage | None:
    counts = optional(document, "usageMetadata", dict) or {}
    tokens = optional(counts, "promptTokenCount", int, "usageMetadata")
    if tokens is not None:
        return Usage(tokens, 0)
    each = [node.get("token_count", node.get("tokenCount")) for node in statistics]
    if None in each or not each:
        return None
    # These are typed as floats.
    numbers = [count for count in each if isinstance(count, int | float)]
    if len(numbers) < len(each):
        raise drift("statistics.token_count", "is no number", None)
    return Usage(round(sum(numbers)), 0)
