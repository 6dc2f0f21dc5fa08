"""Makes a call, and says how its outcome differs from the expected one."""

import asyncio
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import pytest

from modelbay._calls import BaseLlm
from modelbay._values import CallError, LlmResponse, StreamEvent, TextDelta, Usage

from .._recording import Expected

Outcome = LlmResponse | Exception

_SECONDS = 60
_SHOWN_FINDINGS = 15


class BrokenStreamError(Exception):
    """The events of a stream disagree with its response."""


async def ask(llm: BaseLlm, prompt: str, stream: bool, **options: Any) -> Outcome:
    try:
        if not stream:
            return await llm.agenerate(prompt, timeout=_SECONDS, **options)
        return _response([event async for event in llm.astream(prompt, timeout=_SECONDS, **options)])
    except Exception as error:
        return error


def ask_at_once(llm: BaseLlm, calls: Sequence[tuple[str, bool]], **options: Any) -> list[Outcome]:
    """Make all the calls together: half on the registry's own event loop, half on one in another thread."""

    async def together(share: Sequence[tuple[str, bool]]) -> list[Outcome]:
        return await asyncio.gather(*(ask(llm, prompt, stream, **options) for prompt, stream in share))

    half = len(calls) // 2
    with ThreadPoolExecutor(1) as pool:
        second = pool.submit(asyncio.run, together(calls[half:]))
        return llm.runtime.run(together(calls[:half])) + second.result()


def _response(events: list[StreamEvent]) -> LlmResponse:
    response = events[-1]
    assert isinstance(response, LlmResponse)
    shown = "".join(event.text for event in events if isinstance(event, TextDelta))
    if shown != response.text:
        raise BrokenStreamError(f"the deltas say {shown!r:.80}, but the response {response.text!r:.80}")
    return response


def difference(outcome: Outcome, expected: Expected) -> str | None:
    if not isinstance(outcome, LlmResponse | CallError):
        return f"raises {outcome!r:.200}, which is no CallError"
    if expected.error:
        kinds = [kind.__name__ for kind in type(outcome).__mro__]
        if expected.error in kinds and expected.message in str(outcome):
            return None
        return f"gives {describe(outcome)} instead of {expected.error}({expected.message!r:.200})"
    if isinstance(outcome, CallError):
        return f"raises {describe(outcome)} instead of answering"
    got = Expected.of(outcome)
    pairs = [(name, got, expected) for name in ("text", "reasoning", "tool_calls", "finish_reason")]
    counts = [name for name in Usage.__struct_fields__ if getattr(expected.usage, name, None) is not None]
    wrong = [
        f"{name} is {getattr(found, name)!r:.80} instead of {getattr(wanted, name)!r:.80}"
        for name, found, wanted in (*pairs, *((name, got.usage or Usage(), expected.usage) for name in counts))
        if getattr(found, name) != getattr(wanted, name)
    ]
    return "; ".join(wrong) or None


def silent_damage(outcome: Outcome, expected: Expected, llm: BaseLlm) -> str | None:
    """For a damaged reply. An error is right, and so is the whole answer; reasoning and finer counts may be lost."""
    if isinstance(outcome, CallError):
        return None
    if isinstance(outcome, LlmResponse):
        usage = expected.usage
        may_be_unknown = not llm.policy.require_usage and (outcome.usage or Usage()).total_tokens is None
        totals = Usage(usage.input_tokens, usage.output_tokens) if usage and not may_be_unknown else None
        expected = expected.replace(reasoning=outcome.reasoning, usage=totals)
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
