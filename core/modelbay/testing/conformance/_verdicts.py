"""Makes a call, and says how its outcome differs from the expected one."""

import asyncio
import math
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from time import monotonic
from typing import Any, Literal, NamedTuple

import pytest

from modelbay._calls import BaseLlm
from modelbay._values import CallError, LlmResponse, StreamEvent, TextDelta, Usage

from .._recording import AnyResult, Expected, Recording

Outcome = AnyResult | Exception

_SECONDS = 60
_SHORT_TIMEOUT = 0.03
LATE_SECONDS = 0.45
_SHOWN_FINDINGS = 15


class BrokenStreamError(Exception):
    """The events of a stream disagree with its response."""


class Way(NamedTuple):
    """How a model is called.

    Attributes:
        inputs: How many texts are embedded, or documents ranked.
    """

    name: Literal["plain", "streamed", "embed", "rerank", "count_tokens"]
    inputs: int = 1

    @classmethod
    def of(cls, recording: Recording) -> "Way":
        expected = recording.expected
        if expected.vectors is not None:
            return cls("embed", len(expected.vectors))
        if expected.scores is not None:
            return cls("rerank", len(expected.scores))
        if expected.tokens is not None:
            return cls("count_tokens")
        return STREAMED if recording.stream else PLAIN

    def texts(self, prompt: str) -> list[str]:
        return [f"{prompt} text{number}" for number in range(self.inputs)]


PLAIN, STREAMED = Way("plain"), Way("streamed")


def ways_of(llm: BaseLlm) -> list[Way]:
    """Generation, and each other operation that the adapter has a method for."""
    others = {
        Way("embed", min(2, llm.profile.embedding_batch_texts)): "embed_batch",
        Way("rerank", 2): "rank_documents",
        Way("count_tokens"): "count_input_tokens",
    }
    own = [way for way, method in others.items() if getattr(type(llm), method) is not getattr(BaseLlm, method)]
    return [PLAIN, STREAMED, *own]


async def ask(llm: BaseLlm, prompt: Any, way: Way, timeout: float = _SECONDS, **options: Any) -> Outcome:
    """Call `llm` in that `way`, and return what it returns or raises."""
    try:
        match way.name:
            case "plain":
                return await llm.agenerate(prompt, timeout=timeout, **options)
            case "streamed":
                return _response([event async for event in llm.astream(prompt, timeout=timeout, **options)])
            case "embed":
                return await llm.aembed(way.texts(prompt), timeout=timeout)
            case "rerank":
                return await llm.arerank(f"{prompt} query", way.texts(prompt), timeout=timeout)
            case "count_tokens":
                return await llm.acount_tokens(prompt, timeout=timeout, **options)
    except Exception as error:
        return error


def ask_at_once(llm: BaseLlm, calls: Sequence[tuple[str, Way]], **options: Any) -> list[Outcome]:
    """Make all the calls together: half on the registry's own event loop, half on one in another thread."""

    async def together(share: Sequence[tuple[str, Way]]) -> list[Outcome]:
        return await asyncio.gather(*(ask(llm, prompt, way, **options) for prompt, way in share))

    half = len(calls) // 2
    with ThreadPoolExecutor(1) as pool:
        second = pool.submit(asyncio.run, together(calls[half:]))
        return llm.runtime.run(together(calls[:half])) + second.result()


def missed_timeout(llm: BaseLlm, prompt: str, way: Way, **options: Any) -> str | None:
    """Say so if a call outlasts its timeout. It must do so twice, since a busy machine may be late once."""
    for _ in range(2):
        started = monotonic()
        outcome = llm.runtime.run(ask(llm, prompt, way, _SHORT_TIMEOUT, **options))
        if monotonic() - started < LATE_SECONDS:
            is_typed = isinstance(outcome, CallError) or not isinstance(outcome, Exception)
            return None if is_typed else f"raises {describe(outcome)}, which is no CallError"
    return f"goes on for over {LATE_SECONDS} s with a timeout of {_SHORT_TIMEOUT} s"


def _response(events: list[StreamEvent]) -> LlmResponse:
    response = events[-1]
    assert isinstance(response, LlmResponse)
    shown = "".join(event.text for event in events if isinstance(event, TextDelta))
    if shown != response.text:
        raise BrokenStreamError(f"the deltas say {shown!r:.80}, but the response {response.text!r:.80}")
    return response


def difference(outcome: Outcome, expected: Expected) -> str | None:
    """How `outcome` differs from `expected`, in words, or `None` if it does not."""
    if isinstance(outcome, Exception) and not isinstance(outcome, CallError):
        return f"raises {outcome!r:.200}, which is no CallError"
    if expected.error:
        kinds = [kind.__name__ for kind in type(outcome).__mro__]
        if expected.error in kinds and expected.message in str(outcome):
            return None
        return f"gives {describe(outcome)} instead of {expected.error}({expected.message!r:.200})"
    if isinstance(outcome, CallError):
        return f"raises {describe(outcome)} instead of answering"
    got = Expected.of(outcome)
    names = ("text", "reasoning", "tool_calls", "finish_reason", "vectors", "scores", "tokens")
    pairs = [(name, got, expected) for name in names]
    counts = [name for name in Usage.__struct_fields__ if getattr(expected.usage, name, None) is not None]
    wrong = [
        f"{name} is {getattr(found, name)!r:.80} instead of {getattr(wanted, name)!r:.80}"
        for name, found, wanted in (*pairs, *((name, got.usage or Usage(), expected.usage) for name in counts))
        if not _same(getattr(found, name), getattr(wanted, name))
    ]
    return "; ".join(wrong) or None


def _same(found: object, wanted: object) -> bool:
    """Vectors are kept as float32, so numbers need only be close."""
    if isinstance(found, list) and isinstance(wanted, list | tuple):
        return len(found) == len(wanted) and all(map(_same, found, wanted))
    if isinstance(found, float) and isinstance(wanted, int | float):
        return math.isclose(found, wanted, rel_tol=1e-5, abs_tol=1e-7)
    return found == wanted


def silent_damage(outcome: Outcome, expected: Expected, llm: BaseLlm) -> str | None:
    """`difference`, for a damaged reply.

    A `CallError` is right, and so is the whole answer, even if it lacks reasoning or the finer token counts.
    """
    if isinstance(outcome, CallError):
        return None
    if not isinstance(outcome, Exception):
        got, usage = Expected.of(outcome), expected.usage
        is_required = llm.policy.require_usage and isinstance(outcome, LlmResponse)
        may_be_unknown = not is_required and (got.usage or Usage()).total_tokens is None
        totals = Usage(usage.input_tokens, usage.output_tokens) if usage and not may_be_unknown else None
        expected = expected.replace(reasoning=got.reasoning, usage=totals)
    return difference(outcome, expected)


def describe(outcome: Outcome) -> str:
    if isinstance(outcome, LlmResponse):
        return f"the answer {outcome.text!r:.80}"
    return f"{type(outcome).__name__}({str(outcome)!r:.300})"


def report(rule: str, findings: Iterable[tuple[str, str | None]]) -> None:
    """Fail the test with `rule` and each case that has a finding."""
    lines = list(dict.fromkeys(f"{case}: {finding}" for case, finding in findings if finding))
    if len(lines) > _SHOWN_FINDINGS:
        lines[_SHOWN_FINDINGS:] = [f"and {len(lines) - _SHOWN_FINDINGS} more"]
    if lines:
        pytest.fail("\n  ".join([rule, *lines]), pytrace=False)
