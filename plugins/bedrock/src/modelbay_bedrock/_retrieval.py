"""The bodies and replies of embedding models, each in its maker's own form, and of the Rerank API."""

from collections.abc import Sequence

from modelbay import CapabilityError, ContextLengthError, Embeddings, EmbedRequest, Ranked, Usage
from modelbay.wire import Json, drift, optional, required

from ._models import BedrockProfile


def check_length(texts: Sequence[str], profile: BedrockProfile) -> None:
    limit, longest = profile.max_text_characters, max(map(len, texts))
    if limit is not None and longest > limit:
        raise ContextLengthError(f"a text has {longest:,} characters, and this model takes {limit:,}; split it")


def embedding_body(request: EmbedRequest, profile: BedrockProfile) -> Json:
    """The body for `invoke`. Titan and Nova take one text at a time."""
    if profile.embedding_api is None:
        raise CapabilityError(
            "Bedrock embeds with Titan, Cohere and Nova embedding models. If the target is an ARN, say what it "
            "serves in `base_model`; for a new model of those makers, set `embedding_api` in the entry's `profile`"
        )
    texts = request.texts
    if request.truncate:
        texts = tuple(text[: profile.max_text_characters] for text in texts)
    check_length(texts, profile)
    dimensions = _dimensions(request.dimensions, profile)
    truncation = profile.embedding_truncation if request.truncate else "NONE"
    is_query = request.purpose == "query"
    if profile.embedding_api == "titan":
        return {"inputText": texts[0]} | ({"dimensions": dimensions} if dimensions else {})
    if profile.embedding_api == "cohere":
        input_type = "search_query" if is_query else "search_document"
        body = {"texts": texts, "input_type": input_type, "truncate": truncation, "embedding_types": ["float"]}
        return body | ({"output_dimension": dimensions} if dimensions else {})
    parameters = {
        "embeddingPurpose": "GENERIC_RETRIEVAL" if is_query else "GENERIC_INDEX",
        "text": {"truncationMode": truncation, "value": texts[0]},
    } | ({"embeddingDimension": dimensions} if dimensions else {})
    return {"taskType": "SINGLE_EMBEDDING", "singleEmbeddingParams": parameters}


def _dimensions(wanted: int | None, profile: BedrockProfile) -> int | None:
    """The length to send, if any."""
    offered = profile.embedding_dimensions
    if wanted is None or wanted in offered:
        return wanted
    if offered:
        raise CapabilityError(f"this model's `dimensions` are one of {', '.join(map(str, offered))}")
    if profile.embedding_length is None:
        return wanted
    if wanted != profile.embedding_length:
        raise CapabilityError(f"this model's vectors always have {profile.embedding_length} `dimensions`")
    return None


def read_embeddings(document: Json, counted: str, request: EmbedRequest, profile: BedrockProfile) -> Embeddings:
    """The vectors of a reply. `counted` is the header with the input tokens, which only Titan has in its body."""
    tokens = int(counted) if counted.isdecimal() else None
    if profile.embedding_api == "titan":
        vectors = [required(document, "embedding", list)]
        tokens = optional(document, "inputTextTokenCount", int) or tokens
    elif profile.embedding_api == "nova":
        items = required(document, "embeddings", list)
        vectors = [required(item, "embedding", list, "embeddings[]") for item in items]
        if not request.truncate and any(item.get("truncatedCharLength") for item in items):
            raise ContextLengthError("the model cut a text short; split it, or pass `truncate=True`")
    elif isinstance(document, dict) and isinstance(document.get("embeddings"), dict):
        vectors = required(document["embeddings"], "float", list, "embeddings")
    else:
        vectors = required(document, "embeddings", list)
    return Embeddings.of(vectors, None if tokens is None else Usage(tokens, 0))


def rerank_body(query: str, documents: Sequence[str], top_n: int | None, model_arn: str) -> Json:
    settings = {
        "modelConfiguration": {"modelArn": model_arn},
        "numberOfResults": min(top_n or len(documents), len(documents)),
    }
    return {
        "queries": [{"type": "TEXT", "textQuery": {"text": query}}],
        "sources": [
            {"type": "INLINE", "inlineDocumentSource": {"type": "TEXT", "textDocument": {"text": text}}}
            for text in documents
        ],
        "rerankingConfiguration": {"type": "BEDROCK_RERANKING_MODEL", "bedrockRerankingConfiguration": settings},
    }


def read_ranks(page: Json, batch: range) -> list[Ranked]:
    """The results of one page, for a request that held the documents at the indices in `batch`."""
    ranks = []
    for result in required(page, "results", list):
        index = required(result, "index", int, "results[]")
        if not 0 <= index < len(batch):
            raise drift("results[].index", "names a document that was not sent", result)
        ranks.append(Ranked(batch[index], required(result, "relevanceScore", float, "results[]")))
    return ranks
