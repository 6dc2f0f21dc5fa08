"""The base of models that wrap other models."""

import math
from abc import abstractmethod
from collections.abc import Iterable
from functools import cached_property

from modelbay.llm import BaseLlm, Call, Capabilities, LlmRequest, LlmResponse, Policy, UsageError


def check_number(what: str, value: float) -> float:
    if not (isinstance(value, int | float) and 0 <= value < math.inf):
        raise UsageError(f"{what} is a number from 0 up, not {value!r}")
    return value


class Route(BaseLlm):
    """Passes each call to its members, unchanged: each applies its own name, settings and timeouts.

    It reports to its members' observers, and `model` is that of its primary.
    """

    def __init__(self, members: Iterable[BaseLlm], name: str | None = None) -> None:
        self.members = self.checked(members)
        first = self.members[0]
        super().__init__(first.model)
        if len(self.members) == 1:
            policy = first.policy.replace(name=name) if name else first.policy
        else:
            policy = Policy(name=name or "+".join(member.name for member in self.members))
        observers = (observer for member in self.members for observer in member.observers)
        self.configure(policy, runtime=first.runtime, observers=observers)

    @classmethod
    def checked(cls, members: Iterable[BaseLlm]) -> tuple[BaseLlm, ...]:
        models = tuple(members) if isinstance(members, Iterable) else ()
        if not models or not all(isinstance(model, BaseLlm) for model in models):
            raise UsageError(f"{cls.__name__} wraps one or more models, such as registry.get('fast'), not their names")
        return models

    @abstractmethod
    async def run(self, request: LlmRequest, call: Call) -> LlmResponse:
        """Call `run` on members. Once `call.shown`, none may take over from another."""

    async def complete(self, request: LlmRequest, call: Call) -> LlmResponse:
        return await self.run(request, call)

    @property
    def primary(self) -> BaseLlm:
        return self.members[0].primary

    @cached_property
    def descendants(self) -> tuple[BaseLlm, ...]:
        """Every route and model inside this one."""
        nested = ((member, *member.descendants) if isinstance(member, Route) else (member,) for member in self.members)
        return tuple(dict.fromkeys(llm for llms in nested for llm in llms))

    @cached_property
    def adapters(self) -> tuple[BaseLlm, ...]:
        """Every model at the end of this route."""
        return tuple(llm for llm in self.descendants if not isinstance(llm, Route))

    @cached_property
    def total_timeout(self) -> float:
        """The seconds that its models may take, one after the other."""
        return sum(adapter.policy.timeout.total for adapter in self.adapters)

    def known_capabilities(self) -> Capabilities:
        """A route lacks only what all of its members lack."""
        known: dict[str, bool | None] = {}
        for name in Capabilities.__struct_fields__:
            values = {getattr(member.capabilities, name) for member in self.members}
            known[name] = True if True in values else None if None in values else False
        return Capabilities(**{**known, "live": self.primary.capabilities.live})

    async def probe(self) -> str | None:
        return await self.primary.probe()


class AliasLlm(Route):
    """Another name for a model, with the same policy."""

    def __init__(self, target: BaseLlm, *, name: str | None = None) -> None:
        super().__init__([target], name)

    async def run(self, request: LlmRequest, call: Call) -> LlmResponse:
        return await self.members[0].run(request, call)
