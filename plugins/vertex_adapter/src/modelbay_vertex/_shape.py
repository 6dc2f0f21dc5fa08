"""The reply of `generateContent`, whole or as a stream of such replies."""

from collections.abc import Mapping
from itertools import accumulate
from typing import Any

from modelbay import CallError, FinishReason, TruncatedStreamError
from modelbay.wire import Json, Place, Renames, Reply, ResponseShape, drift, holds, is_text, optional

from ._errors import google_error
from ._grounding import GROUNDING_KEYS, read_logprobs
from ._parts import PartReader
from ._reply import GeminiReply
from ._steps import STEP_KEYS

_PATH = "candidates[0]"
_REPLY = Place(
    "",
    {"candidates", "promptFeedback", "usageMetadata", "modelVersion", "modelStatus", "responseId", "createTime"},
    {
        "candidates": holds("content", "finishReason"),
        "promptFeedback": holds("blockReason"),
        "usageMetadata": holds("promptTokenCount", "totalTokenCount"),
    },
)
_CANDIDATE = Place(
    f"{_PATH}.",
    {"content", "index", "finishReason", "finishMessage", "continuationToken", "logprobsResult", *GROUNDING_KEYS},
    {
        "content": holds("parts"),
        "groundingMetadata": holds("groundingChunks", "groundingSupports", "webSearchQueries"),
        "citationMetadata": holds("citations", "citationSources"),
        "urlContextMetadata": holds("urlMetadata"),
        "logprobsResult": holds("chosenCandidates"),
    },
)
_CONTENT = Place(
    f"{_PATH}.content.",
    {"role", "parts"},
    {"parts": holds("text", "functionCall", "inlineData", "fileData", *STEP_KEYS)},
)
_PLAIN_CANDIDATE_KEYS = frozenset({"content", "index"})


class GenerateContent(ResponseShape):
    """A stream has no terminal event: it is read to its end, and is whole if a finish reason came last."""

    name = "gemini"
    version = "v1"
    reply: GeminiReply

    def __init__(self, reply: Reply, options: Any) -> None:
        super().__init__(reply, options)
        self._parts = PartReader(self.reply, f"{_PATH}.content.parts[]")
        self._renames = Renames()
        #: The last candidate that was more than plain text.
        self._candidate: Json = {}
        #: Whether the next chunk, if it is plain text, only adds to the text before it.
        self._in_text = False
        self._token: str | None = None
        self._message: object = None

    def read(self, document: Json) -> None:
        self.feed("", document)
        if self.reply.raw_finish_reason is None:
            self._renames.check(answered=True)
            self.reply.read_counts()
            if self._candidate:
                raise drift(f"{_PATH}.finishReason", "is missing", self._candidate)
            raise drift("candidates", "is missing or empty", document)
        if "groundingMetadata" in self._candidate:
            parts = (self._candidate.get("content") or {}).get("parts") or ()
            lengths = [0 if part.get("thought") else len(part.get("text") or "") for part in parts]
            self.reply.grounding().part_starts = list(accumulate(lengths, initial=0))
        self.close()

    def feed(self, event: str, document: Json) -> None:
        reply = self.reply
        counts = document.get("usageMetadata")
        if type(counts) is not dict:  # checked here first, since this runs for every chunk
            counts = optional(document, "usageMetadata", dict)
        if counts:
            if None in counts.values():
                counts = {key: count for key, count in counts.items() if count is not None}
            reply.counts |= counts
            if "totalTokenCount" in counts:
                reply.last_counts = counts
        text = _plain_text(document) if self._in_text else None
        if text:
            self._parts.last = reply.text(text)
        else:
            self._read_chunk(document)

    def close(self) -> None:
        reply = self.reply
        self._parts.end_steps()
        self._renames.check(answered=True)
        if reply.raw_finish_reason is None:
            optional(self._candidate, "finishReason", str, _PATH, _CANDIDATE.known)  # raises if it has been renamed
            raise TruncatedStreamError("the stream ended without a finish reason")
        reply.profile.check_ending(reply.raw_finish_reason, self._message)
        reply.read_counts()
        if reply.finish_reason is FinishReason.SAFETY:
            # A block may come without counts. As drift it would fall back, and take the prompt to another model.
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
        self._renames.watch(document, _REPLY)
        if is_text(document.get("modelVersion")):
            reply.model = document["modelVersion"]
        feedback = optional(document, "promptFeedback", dict)
        if feedback and (blocked := optional(feedback, "blockReason", str, "promptFeedback")):
            reply.finish(blocked)
            reply.finish_reason = reply.profile.block_reasons.get(blocked, reply.finish_reason)
        elif candidates := optional(document, "candidates", list):
            if len(candidates) > 1 or type(candidates[0]) is not dict or candidates[0].get("index"):
                raise drift("candidates", "is not the one candidate that was asked for", document)
            self._read_candidate(candidates[0])
        self._in_text = not (reply.raw_finish_reason or reply.checkpoint or self._parts.steps.waiting)

    def _read_candidate(self, candidate: Json) -> None:
        reply = self.reply
        self._candidate = candidate
        self._renames.watch(candidate, _CANDIDATE)
        if reason := optional(candidate, "finishReason", str, _PATH):
            reply.finish(reason)
            self._message = candidate.get("finishMessage")
        content = optional(candidate, "content", dict, _PATH) or {}
        self._renames.watch(content, _CONTENT)
        parts = optional(content, "parts", list, f"{_PATH}.content") or ()
        for part in parts:
            self._parts.read(part)
        if not GROUNDING_KEYS.isdisjoint(candidate):
            reply.grounding().read(candidate, self._renames)
        if logprobs := optional(candidate, "logprobsResult", dict, _PATH):
            reply.logprobs += read_logprobs(logprobs)
        if token := optional(candidate, "continuationToken", str, _PATH):
            self._token = token
            self._parts.end_steps()
            reply.checkpoint = None if self._parts.open_call else token
        elif reply.checkpoint and any(map(_has_payload, parts)):
            reply.checkpoint = None
        if not reason and reply.raw_finish_reason == "STOP" and any(map(_has_payload, parts)):
            # With built-in tools the model may stop and then go on, and must then stop again.
            reply.finish(None)


def _plain_text(document: Json) -> str | None:
    """The text of a chunk that has nothing else to read, as nearly all of a stream's have."""
    try:
        (candidate,) = document["candidates"]
        (part,) = candidate["content"]["parts"]
        text = part["text"]
    except (LookupError, TypeError, ValueError):
        return None
    if len(part) > 1 or type(text) is not str or "promptFeedback" in document:
        return None
    return text if _PLAIN_CANDIDATE_KEYS.issuperset(candidate) and not candidate.get("index") else None


def _has_payload(part: Json) -> bool:
    return any(value for key, value in part.items() if key not in ("thought", "thoughtSignature"))
