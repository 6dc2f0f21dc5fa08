"""An answer of Gemini's, which may take several requests and has its sources apart from its content."""

from contextlib import suppress
from typing import Any

from modelbay import DriftError, LlmResponse, Usage
from modelbay.wire import Json, Reply

from ._grounding import Grounding
from ._profile import GeminiProfile
from ._usage import read_usage


class GeminiReply(Reply):
    """Collects every request of one answer.

    Attributes:
        counts: This request's `usageMetadata`, merged over its chunks. All repeat it, so it is read only at the end.
        last_counts: The newest of them that has a total.
        counts_agree: Whether the vendor's totals were the sums of their counts.
        queries: This request's web searches.
        continuation: The token that asks for the rest, if the answer is not over.
        checkpoint: A token that resumes a broken stream, if no output has come after it.
        flagged: For each unknown flag that was true on the first text, how many characters had it.
    """

    __slots__ = (
        "_earlier",
        "_grounding",
        "_groundings",
        "_start",
        "checkpoint",
        "continuation",
        "counts",
        "counts_agree",
        "flagged",
        "last_counts",
        "queries",
    )
    profile: GeminiProfile

    def __init__(self, model: str, origin: str, **how: Any) -> None:
        super().__init__(model, origin, **how)
        self.counts_agree = True
        self.flagged: dict[str, int] = {}
        self._earlier: list[Usage | None] = []
        self._groundings: list[Grounding] = []
        self._begin_request(0)

    def begin_next_request(self) -> None:
        """Get ready for the next request of the same answer."""
        so_far = self.partial()
        self._earlier = [self.usage]
        self._begin_request(len(so_far.text) if so_far else 0)
        self.finish(None)

    def _begin_request(self, start: int) -> None:
        self._start = start
        self._grounding: Grounding | None = None
        self.counts: Json = {}
        self.last_counts: Json = {}
        self.queries: list[str] = []
        self.continuation: str | None = None
        self.checkpoint: str | None = None

    def grounding(self) -> Grounding:
        """Where this request's sources are collected."""
        if self._grounding is None:
            self._grounding = Grounding(self._start)
            self._groundings.append(self._grounding)
        return self._grounding

    def read_counts(self) -> None:
        usage, agree = self._own_usage()
        queries = {*self.queries, *self._grounding.queries} if self._grounding else set(self.queries)
        if queries:
            usage = (usage or Usage()).replace(searches=len(queries))
        self.usage = Usage.sum_of([*self._earlier, usage]) if self._earlier else usage
        self.counts_agree &= agree

    def forget_counts(self) -> None:
        """Leave this request out of the usage."""
        self.counts = self.last_counts = {}
        self.usage = self._earlier[0] if self._earlier else Usage(0, 0)

    def _own_usage(self) -> tuple[Usage | None, bool]:
        # Prefer the newest counts if they add up to their total: the merged ones may keep a count that is out of date.
        if self.last_counts and self.last_counts != self.counts:
            cached = self.counts.get("cachedContentTokenCount")
            usage, agree = read_usage(self.last_counts | {"cachedContentTokenCount": cached})
            if agree and usage and usage.total_tokens is not None:
                return usage, True
        return read_usage(self.counts)

    def partial(self) -> LlmResponse | None:
        if self.counts:
            with suppress(DriftError):
                self.read_counts()
        return super().partial()

    def build(self) -> LlmResponse:
        response = super().build()
        for grounding in self._groundings:
            response = response.replace(message=grounding.added_to(response.message, self.origin))
        return response
