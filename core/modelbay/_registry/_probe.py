"""Readiness: which models can be called, and why the others cannot."""

import asyncio
from collections.abc import Iterable
from time import monotonic

from modelbay._calls import Adapter
from modelbay._values import CallError, Value

_AT_ONCE = 64


class ProbeResult(Value, frozen=True):
    """`ready` is `None` where the provider has no free check. `detail` says how it is known, or what failed."""

    name: str
    provider: str
    model: str
    ready: bool | None
    detail: str
    seconds: float


async def probe_all(adapters: Iterable[Adapter], timeout: float) -> list[ProbeResult]:
    slots = asyncio.Semaphore(_AT_ONCE)

    async def probe(llm: Adapter) -> ProbeResult:
        async with slots:
            started = monotonic()
            ready, detail = await _probe(llm, timeout)
            return ProbeResult(llm.name, llm.policy.provider, llm.model, ready, detail, monotonic() - started)

    return await asyncio.gather(*map(probe, adapters))


async def _probe(llm: Adapter, timeout: float) -> tuple[bool | None, str]:
    try:
        async with asyncio.timeout(timeout):
            detail = await llm.probe()
    except TimeoutError:
        return False, f"no answer within {timeout:g} s"
    except CallError as error:
        return False, f"{type(error).__name__}: {llm.clean(error).message}"
    except Exception as error:
        # One adapter's bug must not hide the other results, and its text has not been redacted.
        return False, f"the adapter's probe raised {type(error).__name__}"
    return (None, "this provider has no probe") if detail is None else (True, detail)
