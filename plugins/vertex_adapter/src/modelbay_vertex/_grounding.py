"""What a candidate says beside its content: searches, sources, and log probabilities."""

from collections.abc import Iterator

from modelbay import Citation, Message, Part, Text, TokenLogprob, VendorState, VendorStep
from modelbay.wire import Json, Place, Renames, drift, holds, optional, required

from ._spans import Spans
from ._steps import CODE_EXECUTION, WEB_SEARCH, read_queries, search_input

GROUNDING_KEYS = frozenset({"groundingMetadata", "citationMetadata", "urlContextMetadata"})

_PATH = "groundingMetadata"
_METADATA = Place(
    f"{_PATH}.",
    {"groundingChunks", "groundingSupports", "sourceFlaggingUris", "imageSearchQueries", "retrievalQueries"},
    {
        "groundingChunks": holds("web", "retrievedContext", "maps", "image"),
        "groundingSupports": holds("segment", "groundingChunkIndices"),
    },
)


class Grounding:
    """The sources of one request's part of an answer. A stream may spread them over its chunks.

    Args:
        start: Where this request's text begins in that of the whole answer.

    Attributes:
        part_starts: The same for each part, counted from `start`. A stream does not number its parts.
        queries: The web searches.
    """

    def __init__(self, start: int) -> None:
        self._start = start
        self.part_starts: list[int] = []
        self.queries: list[str] = []
        self._metadata: Json = {}
        self._chunks: list[Json] = []
        self._supports: list[Json] = []
        self._recitations: list[Json] = []
        self._pages: list[Json] = []

    def read(self, candidate: Json, renames: Renames) -> None:
        metadata = optional(candidate, _PATH, dict) or {}
        renames.watch(metadata, _METADATA)
        self._metadata |= metadata
        for key in ("webSearchQueries", "imageSearchQueries"):
            self.queries += read_queries(metadata, key, _PATH)
        # Supports number the chunks of the whole stream, whose events either add to them or repeat them.
        chunks = optional(metadata, "groundingChunks", list, _PATH) or []
        repeats = chunks[: len(self._chunks)] == self._chunks
        self._chunks += chunks[len(self._chunks) :] if repeats else chunks
        self._supports += optional(metadata, "groundingSupports", list, _PATH) or ()
        recited = optional(candidate, "citationMetadata", dict) or {}
        key = "citationSources" if "citationSources" in recited else "citations"
        self._recitations += optional(recited, key, list, "citationMetadata", {key}) or ()
        fetched = optional(candidate, "urlContextMetadata", dict) or {}
        self._pages += optional(fetched, "urlMetadata", list, "urlContextMetadata", {"urlMetadata"}) or ()

    def added_to(self, message: Message, origin: str) -> Message:
        """`message` with these citations, and with the sources on the step that found them."""
        sources = list(map(_source, self._chunks))
        citations = dict.fromkeys([*message.citations, *self._citations(message, sources)])
        parts = list(message.parts)
        if self._pages:
            _add_step(parts, _fetch_step(self._pages, origin))
        if self.queries or sources:
            whole = self._metadata | {"groundingChunks": self._chunks, "groundingSupports": self._supports}
            state = VendorState(origin, {"parts": [], _PATH: whole})
            queries = list(dict.fromkeys(self.queries))
            tool = WEB_SEARCH if queries else _last_lookup(parts)
            _add_step(parts, VendorStep(state, tool, search_input(queries), sources=tuple(sources)))
        return message.replace(parts=tuple(parts), citations=tuple(citations))

    def _citations(self, message: Message, sources: list[Citation]) -> Iterator[Citation]:
        text = message.text
        spans = Spans(text)
        last_text = next((part.text for part in reversed(message.parts) if isinstance(part, Text) and part.text), "")
        origins = [self._start, 0, len(text) - len(last_text)]
        uncited = dict(enumerate(sources))
        for support in self._supports:
            segment = optional(support, "segment", dict, f"{_PATH}.groundingSupports[]", {"segment"}) or {}
            index = segment.get("partIndex", -1)
            own = [self._start + self.part_starts[index]] if index in range(len(self.part_starts)) else []
            start, end = spans.find(*_bytes(segment), segment.get("text"), own + origins)
            known = {"confidenceScores", "renderedParts"}
            for number in optional(support, "groundingChunkIndices", list, f"{_PATH}.groundingSupports[]", known) or ():
                if number in range(len(sources)):
                    uncited.pop(number, None)
                    yield sources[number].replace(start=start, end=end)
        yield from uncited.values()
        for recitation in self._recitations:
            url, title = (optional(recitation, key, str, "citationMetadata.citations[]") for key in ("uri", "title"))
            if url or title:
                start, end = spans.find(*_bytes(recitation), None, [self._start])
                yield Citation(url=url or None, title=title or None, start=start, end=end)


def _bytes(segment: Json) -> tuple[int, int]:
    """Google leaves out an offset of zero."""
    return segment.get("startIndex") or 0, segment.get("endIndex") or 0


def _source(chunk: Json) -> Citation:
    """A chunk has one object, under the name of its kind: `web`, `retrievedContext`, `maps` or `image`."""
    path = f"{_PATH}.groundingChunks[]"
    found: Json = next(filter(holds("uri", "sourceUri", "title", "text"), chunk.values()), {})
    url = optional(found, "sourceUri" if "sourceUri" in found else "uri", str, path)
    return Citation(
        url=url,
        title=optional(found, "title", str, path),
        quote=optional(found, "text", str, path),
        page=optional(found, "pageNumber", int, path),
    )


def _fetch_step(pages: list[Json], origin: str) -> VendorStep:
    path = "urlContextMetadata.urlMetadata[]"
    statuses = {required(page, "retrievedUrl", str, path): page.get("urlRetrievalStatus") for page in pages}
    failed = {url: status for url, status in statuses.items() if status not in (None, "URL_RETRIEVAL_STATUS_SUCCESS")}
    return VendorStep(
        VendorState(origin, {"parts": []}),
        "url_context",
        {"urls": list(statuses)},
        output="\n".join(f"{url}: {status}" for url, status in failed.items()),
        sources=tuple(Citation(url=url) for url in statuses if url not in failed),
        is_error=bool(failed),
    )


def _last_lookup(parts: list[Part]) -> str:
    tools = [part.tool for part in parts if isinstance(part, VendorStep) and part.tool != CODE_EXECUTION]
    return tools[-1] if tools else "retrieval"


def _add_step(parts: list[Part], step: VendorStep) -> None:
    """Complete the last step of that tool. If there is none, put `step` before the answer."""
    for index in reversed(range(len(parts))):
        sent = parts[index]
        if isinstance(sent, VendorStep) and sent.tool == step.tool and _PATH not in sent.state.data:
            parts[index] = sent.replace(
                state=VendorState(step.state.origin, step.state.data | sent.state.data),
                input=sent.input or step.input,
                output=sent.output or step.output,
                sources=step.sources or sent.sources,
                is_error=sent.is_error or step.is_error,
            )
            return
    first_text = next((index for index, part in enumerate(parts) if isinstance(part, Text)), len(parts))
    parts.insert(first_text, step)


def read_logprobs(result: Json) -> list[TokenLogprob]:
    """The tokens of a `logprobsResult`."""
    path = "logprobsResult"
    chosen = optional(result, "chosenCandidates", list, path, {"topCandidates"}) or []
    top = optional(result, "topCandidates", list, path, {"chosenCandidates"}) or [{}] * len(chosen)
    if len(top) != len(chosen):
        raise drift(f"{path}.topCandidates", "does not match the chosen tokens", result)
    return [
        _token(token, optional(rivals, "candidates", list, f"{path}.topCandidates[]", {"candidates"}) or [])
        for token, rivals in zip(chosen, top, strict=True)
    ]


def _token(token: Json, rivals: list[Json]) -> TokenLogprob:
    path = "logprobsResult.chosenCandidates[]"
    # A token that is certain has a log probability of 0, which Google leaves out or writes as a whole number.
    number = token.get("logProbability")
    logprob = number if type(number) is int else optional(token, "logProbability", float, path, {"logProbability"})
    text = optional(token, "token", str, path, {"token"})
    return TokenLogprob(text or "", float(logprob or 0), tuple(_token(rival, []) for rival in rivals))
