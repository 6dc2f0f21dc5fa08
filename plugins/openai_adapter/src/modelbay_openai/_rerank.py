"""Scores from `/rerank`, in Cohere's format, which other servers copy."""

from typing import Any

from modelbay import Ranked, Ranking, RerankRequest, Usage
from modelbay.wire import Json, optional, required

from ._embeddings import input_usage


def rerank_body(model: str, request: RerankRequest) -> Json:
    body: Json = {"model": model, "query": request.query, "documents": request.documents}
    if request.top_n is not None:
        body["top_n"] = min(request.top_n, len(request.documents))
    return body


def read_ranking(document: Any) -> Ranking:
    # Voyage and Fireworks call the list `data`.
    key = "data" if type(document) is dict and "data" in document and "results" not in document else "results"
    results = [
        Ranked(required(result, "index", int, f"{key}[]"), required(result, "relevance_score", float, f"{key}[]"))
        for result in required(document, key, list)
    ]
    return Ranking(tuple(results), input_usage(document) or _billed(document), optional(document, "model", str) or "")


def _billed(document: Json) -> Usage | None:
    """Cohere bills searches, not tokens."""
    units = optional(optional(document, "meta", dict) or {}, "billed_units", dict, "meta") or {}
    searches = units.get("search_units")
    return Usage(0, 0, searches=round(searches)) if isinstance(searches, int | float) else None
