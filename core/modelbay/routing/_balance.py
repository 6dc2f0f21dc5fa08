"""Sharing calls between replicas, or with a canary."""

import threading
from collections.abc import Iterable, Mapping
from time import monotonic, time

from modelbay.llm import AllFailedError, BaseLlm, Call, CallError, LlmRequest, LlmResponse, ServerError, UsageError

from ._health import DEFAULT_COOLDOWN_SECONDS, Member
from ._per_process import PerProcess
from ._route import Route, check_number


class _Replica(Member):
    def __init__(self, llm: BaseLlm, weight: float, cooldown: float) -> None:
        super().__init__(llm, cooldown)
        self.weight = weight
        self.credit = 0.0
        self.in_flight = 0
        #: After a rest, one call finds out whether it is back. Until that ends, or this time, others go elsewhere.
        self.on_trial_until = 0.0

    def pass_over(self, call: Call) -> CallError:
        remaining = max(0.0, self.resting_until - monotonic())
        error = ServerError(f"resting for {remaining:.1f} s more, after {self.cause}", retry_after=remaining)
        error.source = self.llm.name
        self.llm.primary.record_attempt(call, time(), error, sent=False)
        return error


class _Pool:
    def __init__(self, weights: Mapping[BaseLlm, float], cooldown: float) -> None:
        self.replicas = [_Replica(llm, weight, cooldown) for llm, weight in weights.items()]
        self._lock = threading.Lock()

    def take(self, untried: list[_Replica]) -> _Replica | None:
        with self._lock:
            now = monotonic()
            rested = [replica for replica in untried if replica.resting_until <= now]
            if not rested:
                return None
            ready = [replica for replica in rested if replica.on_trial_until <= now] or rested
            calls_per_weight = (1 + sum(r.in_flight for r in ready)) / sum(r.weight for r in ready)
            ready = [replica for replica in ready if replica.in_flight < replica.weight * calls_per_weight]
            for replica in ready:
                replica.credit += replica.weight
            chosen = max(ready, key=lambda replica: replica.credit)
            chosen.credit -= sum(replica.weight for replica in ready)
            chosen.in_flight += 1
            if chosen.cause is not None:
                chosen.on_trial_until = now + chosen.cooldown
        untried.remove(chosen)
        return chosen

    def release(self, replica: _Replica) -> None:
        with self._lock:
            replica.in_flight -= 1
            replica.on_trial_until = 0.0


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
        stated = members if isinstance(members, Mapping) else dict.fromkeys(self.checked(members), 1.0)
        weights = {llm: weight for llm, weight in stated.items() if check_number("a weight", weight)}
        if stated and not weights:
            raise UsageError("no member has a weight; give one a weight above 0")
        super().__init__(weights, name)
        check_number("cooldown", cooldown)
        self._pool = PerProcess(lambda: _Pool(weights, cooldown))

    async def run(self, request: LlmRequest, call: Call) -> LlmResponse:
        errors = []
        pool = self._pool.get()
        untried = pool.replicas.copy()
        outer = call.has_alternative
        call.has_alternative = lambda: any(replica.can_serve(request, call) for replica in untried) or outer()
        try:
            while replica := pool.take(untried):
                try:
                    return await replica.run(request, call)
                except CallError as error:
                    if not call.may_fall_back(error):
                        raise
                    errors.append(error)
                finally:
                    pool.release(replica)
        finally:
            call.has_alternative = outer
        failure = AllFailedError([*errors, *(replica.pass_over(call) for replica in untried)])
        if (first_back := min(replica.resting_until for replica in pool.replicas) - monotonic()) > 0:
            failure.retry_after = first_back
        raise failure
