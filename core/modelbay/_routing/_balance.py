"""Sharing calls between replicas, or with a canary."""

from collections.abc import Iterable, Mapping, Sequence
from typing import cast

from modelbay._calls import DEFAULT_COOLDOWN_SECONDS, BaseLlm, Call, Member, Standing
from modelbay._runtime import NativeLock, PerProcess
from modelbay._values import Request, Result, UsageError

from ._route import Route, Wrapper, check_number


class _Replica(Wrapper):
    """A member, with its credit in the round robin and the calls that this pool has in flight to it."""

    def __init__(self, member: Member, weight: float) -> None:
        super().__init__(member)
        self.weight = weight
        self.credit = 0.0
        self.in_flight: set[Call] = set()

    async def run(self, request: Request, call: Call) -> Result:
        self.in_flight.add(call)
        try:
            return await self.inner.run(request, call)
        finally:
            self.in_flight.discard(call)


class _Pool:
    def __init__(self, members: Iterable[Member], weights: Iterable[float]) -> None:
        self.replicas = [_Replica(member, weight) for member, weight in zip(members, weights, strict=True)]
        self._lock = NativeLock()

    def pick(self, candidates: Sequence[Member]) -> Member:
        """Smooth weighted round robin among the candidates that hold no more than their share of the calls."""
        replicas = cast(Sequence[_Replica], candidates)
        loads = [len(replica.in_flight) for replica in replicas]
        calls_per_weight = (1 + sum(loads)) / sum(replica.weight for replica in replicas)
        free = [
            replica for replica, load in zip(replicas, loads, strict=True) if load < replica.weight * calls_per_weight
        ]
        with self._lock:
            for replica in free:
                replica.credit += replica.weight
            chosen = max(free, key=lambda replica: replica.credit)
            chosen.credit -= sum(replica.weight for replica in free)
        return chosen


class BalanceLlm(Route):
    """Shares calls by weight and load among the members whose circuit is closed. A call that fails moves to another.

    Args:
        members: Models with their weights, or just models. A weight of 0 gets no calls.
        cooldown: Seconds between trial calls to a member whose circuit is open.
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
        self.cooldown = check_number("cooldown", cooldown)
        replicas = self.members
        self._pool = PerProcess(lambda: _Pool(replicas, weights.values()))

    async def run(self, request: Request, call: Call) -> Result:
        pool = self._pool.get()
        return await self.first_to_answer(pool.replicas, request, call.derive(cooldown=self.cooldown), pick=pool.pick)

    def standing(self, request: Request, call: Call) -> Standing:
        return super().standing(request, call.derive(cooldown=self.cooldown))
