"""What `registry.get` gives for a name of the catalog."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any, Protocol

from modelbay._calls import Call, Member
from modelbay._routing import Route, Wrapper
from modelbay._values import LiveConfig, LiveSession, LlmRequest, Request, Result

from ._builder import EntryDefaults, Served


class Names(Protocol):
    """What a handle needs of its registry."""

    def served(self, name: str) -> Served:
        """What answers for `name` now."""

    def is_own(self, name: str) -> bool:
        """Whether the program has registered the model of that name."""

    def check_scopes(self, extra: dict[str, Any]) -> None:
        """Refuse a request's `extra` if a key of it is misspelt."""


class Handle(Wrapper):
    """Passes each call to the model that has its name at the time, and keeps that model open until the call ends."""

    def __init__(self, served: Served, names: Names) -> None:
        super().__init__(served.model)
        self.served = served
        self._name = served.model.name
        self._names = names

    def follow(self, served: Served) -> None:
        model = served.model
        self.served, self.members, self.model, self.observers = served, (model,), model.model, model.observers
        self.configure(model.policy)

    async def run(self, request: Request, call: Call) -> Result:
        served = self.served
        if not served.lifetime.enter():
            served = self._enter_successor()
        try:
            if call.name != self._name:
                # A registered route has passed the call on, and has been through the wrappers of every call itself.
                member = served.bare if self._names.is_own(call.name) else served.member
                return await member.run(request, call)
            if isinstance(request, LlmRequest) and request.extra:
                self._names.check_scopes(request.extra)
            return await served.member.run(request, call)
        finally:
            served.lifetime.leave()

    @asynccontextmanager
    async def connect(self, config: LiveConfig | None = None, **options: Any) -> AsyncIterator[LiveSession]:
        served = self.served if self.served.lifetime.enter() else self._enter_successor()
        try:
            config = config or LiveConfig()
            member: Member = served.model
            while isinstance(member, Route):
                if isinstance(member, EntryDefaults) and member.settings:
                    config = config.with_defaults(member.settings)
                member = member.members[0]
            async with served.model.connect(config, **options) as session:
                yield session
        finally:
            served.lifetime.leave()

    def _enter_successor(self) -> Served:
        """After its model was evicted, or in the moment of a reload. Raises if the name is gone."""
        while True:
            served = self._names.served(self._name)
            if served.lifetime.enter():
                if self.served.lifetime.retired:
                    self.follow(served)
                return served
