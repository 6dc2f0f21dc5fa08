"""The fixture format: a vendor's response, and what a caller must get from it."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

import msgspec

from modelbay._values import CallError, Embeddings, FinishReason, Json, LlmResponse, Ranking, Usage, UsageError, Value

from ._vendor import Canned

#: What `generate`, `embed`, `rerank` and `count_tokens` return.
AnyResult = LlmResponse | Embeddings | Ranking | int


class ExpectedCall(Value, frozen=True):
    """A tool call without its id, which an adapter may have to make up."""

    name: str
    arguments: Json


class Expected(Value, frozen=True, kw_only=True):
    """An answer, or else an error.

    Attributes:
        vectors: Makes it a recording of `embed`, with one text for each.
        scores: Makes it one of `rerank`: each document's score, in the order in which they were sent.
        tokens: Makes it one of `count_tokens`.
        usage: The counts that it leaves out are not compared.
        error: The name of the error's class, or of a base of it.
        message: Text that the error's message contains.
    """

    text: str = ""
    reasoning: str = ""
    tool_calls: tuple[ExpectedCall, ...] = ()
    finish_reason: FinishReason | None = None
    usage: Usage | None = None
    error: str | None = None
    message: str = ""
    vectors: Sequence[Sequence[float]] | None = None
    scores: Sequence[float] | None = None
    tokens: int | None = None

    def __post_init__(self) -> None:
        kinds = (self.finish_reason, self.vectors, self.scores, self.tokens, self.error)
        if sum(kind is not None for kind in kinds) != 1:
            raise ValueError("an expectation has either a `finish_reason`, `vectors`, `scores`, `tokens` or an `error`")

    @classmethod
    def of(cls, result: AnyResult | CallError) -> Self:
        """The expectation that `result`, which a call returned or raised, meets."""
        if isinstance(result, CallError):
            return cls(error=type(result).__name__, message=result.message)
        if isinstance(result, Embeddings):
            return cls(vectors=list(result), usage=result.usage)
        if isinstance(result, Ranking):
            as_sent = sorted(result.results, key=lambda ranked: ranked.index)
            return cls(scores=[ranked.score for ranked in as_sent], usage=result.usage)
        if isinstance(result, int):
            return cls(tokens=result)
        return cls(
            text=result.text,
            reasoning=result.reasoning,
            tool_calls=tuple(ExpectedCall(call.name, call.arguments) for call in result.tool_calls),
            finish_reason=result.finish_reason,
            usage=result.usage,
        )


class Recording(Value, frozen=True, kw_only=True):
    """One exchange. On disk it is a JSON file with these keys.

    Attributes:
        name: By default, the file's name.
        source: Where it came from, or "made-up".
        entry: The keys of a catalog entry that it needs, such as `target`, `opts` or `require_usage`.
        stream: Whether it answers a streamed call.
        request: The body that was sent, for the reader. A replay does not use it.
        body: The response as text. One that is not text is in `body_base64`.
    """

    name: str = ""
    source: str = ""
    entry: Json = msgspec.field(default_factory=dict)
    stream: bool = False
    request: Any = None
    status: int = 200
    headers: dict[str, str] = msgspec.field(default_factory=dict)
    body: str = ""
    body_base64: bytes = b""
    expected: Expected

    @classmethod
    def of(cls, canned: Canned, expected: Expected, **fields: Any) -> Self:
        """A made-up recording.

        Args:
            canned: The response.
            expected: What a caller must get from it.
            fields: More attributes, such as `name`. By default, `stream` follows from the content type.
        """
        content = b"".join(canned.chunks)
        fields.setdefault("stream", bool(re.search("stream|ndjson|jsonl", canned.headers.get("content-type", ""))))
        fields.setdefault("source", "made-up")
        text = content.decode(errors="replace")
        is_text = text.encode() == content and "\0" not in text
        fields.update({"body": text} if is_text else {"body_base64": content})
        return cls(status=canned.status, headers=dict(canned.headers), expected=expected, **fields)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Read a file that `save` wrote.

        Raises:
            UsageError: It cannot be read, or holds no recording.
        """
        try:
            recording = msgspec.json.decode(Path(path).read_bytes(), type=cls)
        except (OSError, ValueError) as error:
            raise UsageError(f"cannot read the recording {path}: {error}") from None
        return recording.replace(name=recording.name or Path(path).stem)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write it as JSON to `path`, making its folder and replacing any file there."""
        path = Path(path)
        path.parent.mkdir(parents=True, exist_ok=True)
        unnamed = self.replace(name="") if self.name == path.stem else self
        path.write_bytes(msgspec.json.format(msgspec.json.encode(unnamed)) + b"\n")

    @property
    def content(self) -> bytes:
        """The response's body, whichever field holds it."""
        return self.body_base64 or self.body.encode()

    def canned(self, *chunks: bytes, **how: Any) -> Canned:
        """The response, for `LoopbackVendor.play`.

        Args:
            chunks: A body to send in place of the recorded one.
            how: `delay`, `gap` and `end`, as in `Canned`.
        """
        usual = "text/event-stream" if self.stream and self.status == 200 else "application/json"
        headers = {"content-type": usual} | {name.lower(): value for name, value in self.headers.items()}
        return Canned(chunks or [self.content], self.status, headers, **how)


def load_recordings(folder: str | os.PathLike[str]) -> list[Recording]:
    """The recordings in every `*.json` in `folder` and below it, in the order of their paths.

    Raises:
        UsageError: There is no such file, or one holds no recording.
    """
    recordings = [Recording.load(path) for path in sorted(Path(folder).rglob("*.json"))]
    if not recordings:
        raise UsageError(f"{folder} holds no recordings (*.json); make some with modelbay.testing.record")
    return recordings
