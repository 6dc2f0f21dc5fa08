"""Sharing calls between replicas, or with a canary."""

import math
import threading
from collections.abc import Iterable, Mapping
from time import monotonic, time

from modelbay.llm import AllFailedError, BaseLlm, Call, CallError, LlmRequest, LlmResponse, ServerError, UsageError

from ._fallback import can_serve
from ._health import DEFAULT_COOLDOWN_SECONDS, Health
from ._route import Route


class _Replica:
    def __init__(self, llm: BaseLlm, weight: float, cooldown: float) -> None:
        self.llm = llm
        self.weight = weight
        self.health = Health(cooldown)
        self.credit = 0.0
        self.in_flight = 0


class BalanceLlm(Route):
    """Weighted round robin that passes over a member holding more than its share of the calls in flight.

    A member that fails rests for `cooldown` seconds, or as long as its vendor asks, and the call moves to another.

    Args:
        members: Models with their weights, or just models. A weight of 0 gets no calls.
    """

    def __init__(
        self,
        members: Mapping[BaseLlm, float] | Iterable[BaseLlm],
        *,
        cooldown: float = DEFAULT_COOLDOWN_SECONDS,
        name: str | None = None,
    ) -> None:
        weights = members if isinstance(members, Mapping) else dict.fromkeys(members, 1.0)
        if not all(0 <= weight < math.inf for weight in weights.values()):
            raise UsageError("a weight is a number from 0 up")
        self._replicas = [_Replica(llm, weight, cooldown) for llm, weight in weights.items() if weight]
        super().__init__([replica.llm for replica in self._replicas], name)
        self._lock = threading.Lock()

    async def run(self, request: LlmRequest, call: Call) -> LlmResponse:
        errors = []
        untried = list(self._replicas)
        outer = call.has_alternative
        call.has_alternative = lambda: any(can_serve(r.llm, r.health, request, call) for r in untried) or outer()
        try:
            while replica := self._take(untried):
                started = monotonic()
                try:
                    response = await replica.llm.run(request, call)
                except CallError as error:
                    replica.health.failed(error)
                    if not call.may_fall_back(error):
                        raise
                    errors.append(error)
                else:
                    replica.health.succeeded(started)
                    return response
                finally:
                    with self._lock:
                        replica.in_flight -= 1
        finally:
            call.has_alternative = outer
        raise AllFailedError([*errors, *(_pass_over(replica, call) for replica in untried)])

    def _take(self, untried: list[_Replica]) -> _Replica | None:
        with self._lock:
            ready = [replica for replica in untried if not replica.health.resting]
            if not ready:
                return None
            calls_per_weight = (1 + sum(r.in_flight for r in ready)) / sum(r.weight for r in ready)
            ready = [replica for replica in ready if replica.in_flight < replica.weight * calls_per_weight]
            for replica in ready:
                replica.credit += replica.weight
            chosen = max(ready, key=lambda replica: replica.credit)
            chosen.credit -= sum(replica.weight for replica in ready)
            chosen.in_flight += 1
            chosen.health.start_trial()
        untried.remove(chosen)
        return chosen


def _pass_over(replica: _Replica, call: Call) -> CallError:
    remaining = max(0.0, replica.health.resting_until - monotonic())
    error = ServerError(f"resting for {remaining:.1f} s more, after {replica.health.cause}", retry_after=remaining)
    error.source = replica.llm.name
    replica.llm.primary.record_attempt(call, time(), error, sent=False)
    return error
