"""An answer's sources and log probabilities, in the form that Gemini gives them."""

from __future__ import annotations

from itertools import pairwise

from google.adk.models.llm_response import LlmResponse as AdkResponse
from google.genai import types

from modelbay._values import Citation, Message, TokenLogprob, VendorStep


def add_grounding(result: AdkResponse, message: Message) -> None:
    steps = [part for part in message.parts if isinstance(part, VendorStep)]
    if message.citations or any(step.sources or step.tool == "web_search" for step in steps):
        offsets = _byte_offsets(message)
        result.grounding_metadata = _grounding(message, steps, offsets)
        citations = [
            types.Citation(uri=c.url, title=c.title, start_index=offsets.get(c.start), end_index=offsets.get(c.end))
            for c in message.citations
        ]
        result.citation_metadata = types.CitationMetadata(citations=citations) if citations else None
    if message.logprobs:
        result.avg_logprobs = sum(token.logprob for token in message.logprobs) / len(message.logprobs)
        result.logprobs_result = types.LogprobsResult(
            chosen_candidates=list(map(_token, message.logprobs)),
            top_candidates=[
                types.LogprobsResultTopCandidates(candidates=list(map(_token, token.top))) for token in message.logprobs
            ],
        )


def _byte_offsets(message: Message) -> dict[int | None, int]:
    """Gemini counts a citation's start and end in bytes. This maps each from its offset in characters."""
    text = message.text
    ends = {end for citation in message.citations for end in (citation.start, citation.end) if end is not None}
    offsets: dict[int | None, int] = {0: 0}
    for before, after in pairwise(sorted({0, *ends})):
        offsets[after] = offsets[before] + len(text[before:after].encode())
    return offsets


def _grounding(message: Message, steps: list[VendorStep], offsets: dict[int | None, int]) -> types.GroundingMetadata:
    # A page is one chunk however often it is quoted, and each passage of a document is its own.
    numbers: dict[str | Citation, int] = {}
    chunks: list[types.GroundingChunk] = []
    supported: dict[tuple[int, int], dict[int, None]] = {}
    for source in (*(source for step in steps for source in step.sources), *message.citations):
        key = source.url or source.replace(start=None, end=None)
        if key not in numbers:
            numbers[key] = len(chunks)
            chunks.append(_chunk(source))
        if source.start is not None and source.end is not None:
            supported.setdefault((source.start, source.end), {})[numbers[key]] = None
    text = message.text
    supports = [
        types.GroundingSupport(
            segment=types.Segment(start_index=offsets[start], end_index=offsets[end], text=text[start:end]),
            grounding_chunk_indices=list(indices),
        )
        for (start, end), indices in supported.items()
    ]
    searches = [step.input for step in steps if step.tool == "web_search"]
    queries = [query for search in searches for query in search.get("queries") or [search.get("query")] if query]
    return types.GroundingMetadata(
        grounding_chunks=chunks or None,
        grounding_supports=supports or None,
        web_search_queries=queries or None,
        search_entry_point=_search_suggestions(steps),
    )


def _chunk(source: Citation) -> types.GroundingChunk:
    if source.url and source.url.startswith(("https://", "http://")):
        return types.GroundingChunk(web=types.GroundingChunkWeb(uri=source.url, title=source.title))
    context = types.GroundingChunkRetrievedContext(uri=source.url, title=source.title, text=source.quote)
    return types.GroundingChunk(retrieved_context=context)


def _search_suggestions(steps: list[VendorStep]) -> types.SearchEntryPoint | None:
    """What Google asks an application to show beside a grounded answer."""
    for step in steps:
        entry_point = step.state.data.get("groundingMetadata", {}).get("searchEntryPoint")
        if isinstance(entry_point, dict) and isinstance(entry_point.get("renderedContent"), str):
            return types.SearchEntryPoint(rendered_content=entry_point["renderedContent"])
    return None


def _token(token: TokenLogprob) -> types.LogprobsResultCandidate:
    return types.LogprobsResultCandidate(token=token.token, log_probability=token.logprob)
