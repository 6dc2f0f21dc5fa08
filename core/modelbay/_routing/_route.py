"""The bases of models that pass calls on to other models."""

import math
from abc import abstractmethod
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any, cast

from modelbay._calls import Adapter, BaseLlm, Call, Endpoint, Member, Policy, RateLimitedLog, Standing, UsualTimes
from modelbay._values import CallError, Capabilities, Request, Result, UsageError

from ._race import Pick, Race


def check_number(what: str, value: float) -> float:
    if not (isinstance(value, int | float) and 0 <= value < math.inf):
        raise UsageError(f"{what} is a number from 0 up, not {value!r}")
    return value


class Route(BaseLlm, Member):
    """Implement `run`. Each member applies its own name, settings and timeouts.

    It reports to its members' observers, and `model` is that of its primary.

    Attributes:
        members: In the order given. Each has a `name`, a `policy`, `capabilities` and `run`.
    """

    def __init__(self, members: Iterable[BaseLlm | Member], name: str | None = None) -> None:
        given = self.checked(members)
        self.members = tuple(member if isinstance(member, Member) else member.as_member() for member in given)
        models = [_model_of(member) for member in self.members]
        super().__init__(models[0].model)
        if len(models) == 1:
            policy = models[0].policy.replace(name=name) if name else models[0].policy
        else:
            policy = Policy(name=name or "+".join(model.name for model in models))
        observers = (observer for model in models for observer in model.observers)
        self.configure(policy, runtime=models[0].runtime, observers=observers)
        self._log = RateLimitedLog()

    @classmethod
    def checked(cls, members: Iterable[BaseLlm | Member]) -> tuple[BaseLlm | Member, ...]:
        """`members` as a tuple. Raises `UsageError` if there are none, or if one is no model."""
        given = tuple(members) if isinstance(members, Iterable) else ()
        if not given or not all(isinstance(member, BaseLlm | Member) for member in given):
            raise UsageError(f"{cls.__name__} wraps one or more models, such as registry.get('fast'), not their names")
        return given

    @abstractmethod
    async def run(self, request: Request, call: Call) -> Result:
        """Answer `request`, as by `first_to_answer` or one member's `run`. Once `call.shown`, none may take over."""

    async def first_to_answer(
        self,
        members: Sequence[Member],
        request: Request,
        call: Call,
        *,
        hedge_after: float = math.inf,
        pick: Pick | None = None,
    ) -> Result:
        """Try `members` in order, as a `fallback` does: those with an open circuit last, and none for too long.

        Args:
            hedge_after: Start the next member each time so many seconds pass without an answer.
            pick: Chooses the next from the members that are equally healthy, in place of taking the first.

        Raises:
            AllFailedError: Every member failed. If each rejected the request, the first one's error is raised.
        """
        return await Race(self.name, self._log, members, request, call, hedge_after, pick).run()

    def as_member(self) -> Member:
        return self

    @property
    def endpoints(self) -> tuple[Endpoint, ...]:
        """Every endpoint that a call to it may reach, each once."""
        reached = (endpoint for member in self.members for endpoint in member.endpoints)
        return cast(tuple[Endpoint, ...], tuple(dict.fromkeys(reached)))

    @property
    def adapters(self) -> tuple[Adapter, ...]:
        return tuple(endpoint.adapter for endpoint in self.endpoints)

    @property
    def primary(self) -> BaseLlm:
        return cast(BaseLlm, _model_of(self.members[0])).primary

    @property
    def profile(self) -> Any:
        """That of its primary."""
        return self.primary.profile

    @cached_property
    def capabilities(self) -> Capabilities:
        return self.known_capabilities().overridden_by(self.policy.capabilities or Capabilities())

    @property
    def space(self) -> str:
        """That of the first model that can embed."""
        adapters = self.adapters
        return next((adapter for adapter in adapters if adapter.capabilities.embed is not False), adapters[0]).space

    @property
    def total_timeout(self) -> float:
        """The seconds that its endpoints may take, one after the other."""
        return sum(endpoint.policy.timeout.total for endpoint in self.endpoints)

    def standing(self, request: Request, call: Call) -> Standing:
        best = Standing.UNFIT
        for member in self.members:
            best = min(best, member.standing(request, call))
            if best is Standing.READY:
                break
        return best

    def unanswered_trials(self) -> int:
        return max(member.unanswered_trials() for member in self.members)

    def usual_times(self, request: Request, call: Call) -> UsualTimes | None:
        known = (member.usual_times(request, call) for member in self.members)
        return max(filter(None, known), default=None)

    def known_capabilities(self) -> Capabilities:
        """A route lacks only what all of its members lack."""
        known: dict[str, bool | None] = {}
        for name in Capabilities.__struct_fields__:
            values = {getattr(member.capabilities, name) for member in self.members}
            known[name] = True if True in values else None if None in values else False
        return Capabilities(**{**known, "live": self.primary.capabilities.live})

    async def probe(self) -> str | None:
        adapter = self.primary
        try:
            return await adapter.probe()
        except CallError as error:
            adapter.clean(error)
            raise


class Wrapper(Route):
    """A route with one member, `inner`. As it stands, it is another name for that member."""

    def __init__(self, inner: BaseLlm | Member, *, name: str | None = None) -> None:
        super().__init__([inner], name)

    @property
    def inner(self) -> Member:
        """The member that it wraps."""
        return self.members[0]

    async def run(self, request: Request, call: Call) -> Result:
        return await self.members[0].run(request, call)


def _model_of(member: Member) -> Adapter:
    return member.adapter if isinstance(member, Endpoint) else cast(Route, member)
