"""The base of models that wrap other models."""

from abc import abstractmethod
from collections.abc import Iterable
from functools import cached_property

from modelbay.llm import BaseLlm, Call, Capabilities, LlmRequest, LlmResponse, Policy, UsageError


class Route(BaseLlm):
    """Passes each call to its members, unchanged: each applies its own name, settings and timeouts.

    It reports to its members' observers, and `model` is that of its primary.
    """

    def __init__(self, members: Iterable[BaseLlm], name: str | None = None) -> None:
        self.members = tuple(members)
        if not self.members or not all(isinstance(member, BaseLlm) for member in self.members):
            raise UsageError(f"{type(self).__name__} takes one or more models, such as registry.get('fast')")
        first = self.members[0]
        super().__init__(first.model)
        if len(self.members) == 1:
            policy = first.policy.replace(name=name) if name else first.policy
        else:
            policy = Policy(name=name or "+".join(member.name for member in self.members))
        observers = (observer for member in self.members for observer in member.observers)
        self.configure(policy, runtime=first.runtime, observers=observers)

    @abstractmethod
    async def run(self, request: LlmRequest, call: Call) -> LlmResponse:
        """Call `run` on members. Once `call.shown`, none may take over from another."""

    async def complete(self, request: LlmRequest, call: Call) -> LlmResponse:
        return await self.run(request, call)

    @property
    def primary(self) -> BaseLlm:
        return self.members[0].primary

    @cached_property
    def adapters(self) -> tuple[BaseLlm, ...]:
        """Every model at the end of this route."""
        nested = (member.adapters if isinstance(member, Route) else (member,) for member in self.members)
        return tuple(dict.fromkeys(adapter for adapters in nested for adapter in adapters))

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
