"""The reply of `generateContent`, whole or as a stream of such replies."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from modelbay import CallError, DriftError, FinishReason, LlmResponse, TruncatedStreamError, Usage
from modelbay.wire import Json, Reply, ResponseShape, drift, optional

from ._errors import check_ending, google_error
from ._parts import PartReader
from ._usage import added, read_usage

_BLOCKS = ("SAFETY", "BLOCKLIST", "PROHIBITED_CONTENT", "IMAGE_SAFETY", "MODEL_ARMOR")
_FINISH_REASONS = {
    "STOP": FinishReason.STOP,
    "MAX_TOKENS": FinishReason.MAX_TOKENS,
    "CONTINUATION": FinishReason.MAX_TOKENS,  # if it cannot be followed up
    **dict.fromkeys(
        (*_BLOCKS, "RECITATION", "SPII", "IMAGE_PROHIBITED_CONTENT", "IMAGE_RECITATION", "ESCALATION"),
        FinishReason.SAFETY,
    ),
    **dict.fromkeys(
        ("OTHER", "LANGUAGE", "IMAGE_OTHER", "NO_IMAGE", "TOO_MANY_TOOL_CALLS", "FINISH_REASON_UNSPECIFIED"),
        FinishReason.OTHER,
    ),
}
_BLOCK_REASONS = {
    **dict.fromkeys((*_BLOCKS, "JAILBREAK", "OTHER"), FinishReason.SAFETY),
    "BLOCKED_REASON_UNSPECIFIED": FinishReason.OTHER,
}
_REPLY_KEYS = frozenset({"candidates", "promptFeedback", "usageMetadata", "modelVersion", "modelStatus"})
_CANDIDATE_KEYS = frozenset(
    {
        "content",
        "finishReason",
        "finishMessage",
        "continuationToken",
        "citationMetadata",
        "groundingMetadata",
        "urlContextMetadata",
        "logprobsResult",
    }
)
CONTENT_KEYS = frozenset({"role", "parts"})
_CANDIDATE = "candidates[0]"


class GeminiReply(Reply):
    """An answer, which may take several requests.

    Attributes:
        counts: This request's newest `usageMetadata`. Every chunk repeats it, so it is read only at the end.
        continuation: The token that asks for the rest, if the answer is not over.
        counts_agree: Whether the vendor's totals were the sums of their counts.
    """

    __slots__ = ("_earlier", "continuation", "counts", "counts_agree")

    def __init__(self, model: str, origin: str, **how: Any) -> None:
        super().__init__(model, origin, **how)
        self.counts: Json = {}
        self.continuation: str | None = None
        self.counts_agree = True
        self._earlier: list[Usage | None] = []

    def go_on(self) -> None:
        """Get ready for the next request of the same answer."""
        self._earlier, self.counts, self.continuation = [self.usage], {}, None
        self.finish(None, None)

    def read_counts(self) -> None:
        usage, agree = read_usage(self.counts)
        self.usage = added(self._earlier[0], usage) if self._earlier else usage
        self.counts_agree &= agree

    def partial(self) -> LlmResponse | None:
        if self.counts:
            with suppress(DriftError):
                self.read_counts()
        return super().partial()


class GenerateContent(ResponseShape):
    """A stream has no terminal event: it is read to its end, and is whole if a finish reason came last."""

    name = "gemini"
    version = "v1"
    reply: GeminiReply

    def __init__(self, reply: Reply, options: Any) -> None:
        super().__init__(reply, options)
        self._parts = PartReader(reply, f"{_CANDIDATE}.content.parts[]")
        #: The last chunk, and the last candidate, that were more than plain text.
        self._document: Json = {}
        self._candidate: Json = {}
        self._token: str | None = None
        self._message: object = None

    def read(self, document: Json) -> None:
        self.feed("", document)
        if self.reply.raw_finish_reason is None:
            self.reply.read_counts()
            if self._candidate:
                raise drift(f"{_CANDIDATE}.finishReason", "is missing", self._candidate)
            raise drift("candidates", "is missing or empty", document)
        self.close()

    def feed(self, event: str, document: Json) -> None:
        reply = self.reply
        counts = document.get("usageMetadata")
        if type(counts) is dict and None not in counts.values():
            reply.counts |= counts
        elif counts := optional(document, "usageMetadata", dict):
            reply.counts |= {key: count for key, count in counts.items() if count is not None}
        # Nearly every chunk is one part with nothing but text, in a candidate with nothing but content and index 0.
        try:
            (candidate,) = document["candidates"]
            (part,) = candidate["content"]["parts"]
            text = part["text"]
        except (LookupError, TypeError, ValueError):
            pass
        else:
            plain = len(part) == 1 and len(candidate) == 1 + (candidate.get("index") == 0) and type(text) is str
            if plain and text and self._document and not reply.raw_finish_reason and "promptFeedback" not in document:
                self._parts.last = reply.text(text)
                return
        self._read_chunk(document)

    def close(self) -> None:
        reply = self.reply
        if reply.raw_finish_reason is None:
            optional(self._candidate, "finishReason", str, _CANDIDATE, _CANDIDATE_KEYS)
            raise TruncatedStreamError("the stream ended without a finish reason")
        check_ending(reply.raw_finish_reason, self._message)
        reply.read_counts()
        if reply.finish_reason is FinishReason.SAFETY and reply.require_usage:
            # A block may come without counts. As drift it would fall back, and take the prompt to another model.
            optional(self._document, "usageMetadata", dict, known=_REPLY_KEYS)
            reply.require_usage = False
        if reply.raw_finish_reason in ("STOP", "CONTINUATION"):
            self._parts.check_calls_are_whole()
        if reply.raw_finish_reason == "CONTINUATION":
            reply.continuation = self._token

    @classmethod
    def error(cls, status: int, document: Any, headers: Mapping[str, str]) -> CallError | None:
        return google_error(status, document)

    def _read_chunk(self, document: Json) -> None:
        reply = self.reply
        self._document = document
        if type(model := document.get("modelVersion")) is str and model:
            reply.model = model
        feedback = optional(document, "promptFeedback", dict)
        if feedback and (blocked := optional(feedback, "blockReason", str, "promptFeedback")):
            reply.finish(blocked, _BLOCK_REASONS.get(blocked))
        elif candidates := optional(document, "candidates", list, known=_REPLY_KEYS):
            if len(candidates) > 1 or type(candidates[0]) is not dict or candidates[0].get("index"):
                raise drift("candidates", "is not the one candidate that was asked for", document)
            self._read_candidate(candidates[0])

    def _read_candidate(self, candidate: Json) -> None:
        reply = self.reply
        self._candidate = candidate
        if reason := optional(candidate, "finishReason", str, _CANDIDATE):
            reply.finish(reason, _FINISH_REASONS.get(reason))
            self._message = candidate.get("finishMessage")
        # A block seldom has content, so a new object beside it counts only if it has parts.
        blank = reply.finish_reason is FinishReason.SAFETY and not any(map(_has_parts, candidate.values()))
        content = optional(candidate, "content", dict, _CANDIDATE, None if blank else _CANDIDATE_KEYS)
        parts = optional(content or {}, "parts", list, f"{_CANDIDATE}.content", CONTENT_KEYS) or ()
        for part in parts:
            self._parts.read(part)
        self._token = optional(candidate, "continuationToken", str, _CANDIDATE) or self._token
        if not reason and reply.raw_finish_reason == "STOP" and any(map(_has_payload, parts)):
            # With built-in tools the model may stop and then go on, and must then stop again.
            reply.finish(None, None)


def _has_parts(value: object) -> bool:
    return type(value) is dict and "parts" in value


def _has_payload(part: Json) -> bool:
    return any(value for key, value in part.items() if key not in ("thought", "thoughtSignature"))
