"""The second step of a boot: from checked entries to models."""

import hashlib
import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from modelbay._calls import BaseLlm, Call, Member, Observer, Policy, State
from modelbay._catalog import Entry, plain
from modelbay._plugins import describe
from modelbay._routing import LimitedLlm, Route, Wrapper
from modelbay._values import CatalogError, LlmRequest, Problem, Request, Result

from ._adapters import Adapters
from ._boot import Boot
from ._lifetime import Lifetime

#: Keys that have no bearing on what a model answers.
_NOT_IN_FINGERPRINT = ("owner", "price", "limits", "timeout", "retries", "retires", "opts", "wrap")
#: Routes that nest too deeply have been reported, and building them must not exhaust the stack.
_MAX_DEPTH = 100


class Served(NamedTuple):
    """What answers for a name under one catalog.

    Attributes:
        model: With the wrappers that cover every call.
        bare: Without them.
        member: What runs a call: `model`, without the outer layers that only give it a name.
    """

    model: Route
    bare: Route
    member: Member
    lifetime: Lifetime


class EntryDefaults(Wrapper):
    """Applies the `settings` and `timeout` of an alias or a route."""

    def __init__(self, inner: Route, entry: Entry) -> None:
        super().__init__(inner)
        self.settings = entry.settings
        self._seconds = None if entry.timeout is None else entry.timeouts.total

    async def run(self, request: Request, call: Call) -> Result:
        if self.settings is not None and isinstance(request, LlmRequest):
            request = request.with_defaults(self.settings)
        return await self.inner.run(request, call if self._seconds is None else call.within(self._seconds))


class Builder:
    """Builds every exact name of one catalog, members first. Problems go to the boot's. It changes no shared state.

    Args:
        override: The program's own models, by the name or prefix that each replaces.
    """

    def __init__(
        self, boot: Boot, state: State, observers: Iterable[Observer], override: Mapping[str, BaseLlm]
    ) -> None:
        self.boot = boot
        self.observers = tuple(dict.fromkeys((*boot.services.observers, *observers)))
        self._state = state
        self._override = override
        self._adapters = Adapters(boot)
        self._every_call = [factory for factory in boot.services.wrappers.values() if factory.covers_every_call]
        self._models: dict[str, Route | None] = {}
        self._served: dict[str, Served] = {}
        self._fingerprints: dict[str, str] = {}
        # One for each entry, so that all the models of a prefix count together.
        self._limiters = {
            entry.name: state.limiter(entry.name, entry.limits, boot.services.limit_store)
            for entry in boot.catalog.entries
            if entry.limits
        }

    def build_all(self) -> None:
        for name in self.boot.catalog.names:
            entry = self.boot.catalog.names[name]
            try:
                model = None if entry.is_prefix else self._at_boot(name)
                if model is not None:
                    self._served[name] = self.cover(model, self.boot.lifetime, entry)
                elif entry.is_prefix and name in self.boot.options:
                    self._adapters.check_prefix(entry)
            except CatalogError as error:
                self.boot.problems += error.problems
        self._adapters.check_shapes()

    def apply_limits(self) -> None:
        """At the swap: limiters that the old catalog made take the new limits."""
        store = self.boot.services.limit_store or self._state.local_limit_store
        for entry in self.boot.catalog.entries:
            if entry.limits:
                self._limiters[entry.name].update(entry.limits, store)

    @property
    def covers_every_call(self) -> bool:
        return bool(self._every_call)

    def serve(self, name: str) -> Served:
        """For a name from a prefix this builds a model, with a lifetime of its own that the caller must retire."""
        if name in self._served:
            return self._served[name]
        entry = self.boot.catalog.find(name)
        if entry is None or not (entry.name in self.boot.options or entry.name in self._override):
            raise CatalogError(self.boot.problems)
        lifetime = self.boot.lifetime.child()
        try:
            model = self._models.get(name) or self._wrapped(entry, self._provider_model(entry, name, lifetime), name)
            return self.cover(model, lifetime, entry)
        except BaseException:
            lifetime.retire()
            raise

    def cover(self, bare: Route, lifetime: Lifetime, entry: Entry | None = None) -> Served:
        """Add the wrappers that cover every call. Routes use `bare`, so a call passes them only once."""
        model = bare
        for factory in reversed(self._every_call):
            model = self._from_plugin(entry, "name", f"the wrapper {factory.name!r}", bare.name, factory, model, None)
        member: Member = model
        while type(member) is Wrapper:
            member = member.inner
        return Served(model, bare, member, lifetime)

    def _at_boot(self, name: str, depth: int = 0) -> Route | None:
        """The model, or `None` if it or a member has a problem, which is then among the catalog's."""
        entry = self.boot.catalog.find(name)
        if name not in self._models and entry is not None and depth < _MAX_DEPTH:
            self._models[name] = None  # so that a loop ends here
            members = [self._at_boot(member, depth + 1) for member in entry.members]
            try:
                model = None
                if entry.name in self._override or (entry.kind == "provider" and entry.name in self.boot.options):
                    model = self._provider_model(entry, name, self.boot.lifetime, at_boot=True)
                elif members and all(members) and (entry.kind == "alias" or name in self.boot.routes):
                    model = self._route(entry, [member for member in members if member])
                self._models[name] = model and self._wrapped(entry, model, name)
            except CatalogError as error:
                self.boot.problems += error.problems
        return self._models.get(name)

    def _provider_model(self, entry: Entry, name: str, lifetime: Lifetime, *, at_boot: bool = False) -> Route:
        own = self._override.get(entry.name)
        adapter = (
            self._adapters.make(entry, name, lifetime) if own is None else self._adapters.stand_in(entry, name, own)
        )
        # Before the checks, since configuring forgets the profile that they look up.
        adapter.configure(adapter.policy, runtime=self._state.runtime, observers=self.observers)
        if own is None:
            (self._adapters.check if at_boot else self._adapters.check_profile)(entry, adapter)
        if isinstance(adapter, Route):
            return self._with_entry_keys(entry, adapter)
        return Wrapper(self._state.endpoint(adapter, retries=entry.retries, limiter=self._limiters.get(entry.name)))

    def _route(self, entry: Entry, members: Sequence[Route]) -> Route:
        route: Route
        if entry.kind == "alias":
            route = Wrapper(members[0])
        else:
            factory, options = self.boot.routes[entry.name]
            key, what = "choose" if entry.router else entry.kind or "", f"the route {factory.name!r}"
            route = self._from_plugin(entry, key, what, entry.name, factory, members, options)
            if route in members:
                route = Wrapper(route)  # the member keeps its own name
        policy = Policy(name=entry.name, owner=entry.owner, tenant=entry.tenant, settings=entry.settings)
        route.configure(policy, runtime=self._state.runtime, observers=self.observers)
        if entry.settings:
            for adapter in route.adapters:
                self._adapters.check_settings(entry, adapter)
        return self._with_entry_keys(entry, route)

    def _with_entry_keys(self, entry: Entry, route: Route) -> Route:
        if entry.limits:
            route = LimitedLlm(route, self._limiters[entry.name])
        return EntryDefaults(route, entry) if entry.settings or entry.timeout else route

    def _wrapped(self, entry: Entry, model: Route, name: str) -> Route:
        if entry.name not in self.boot.wrappers:
            return model
        inside: list[object] = [self._fingerprint(name, with_wrap=False)]
        for (factory, options), written in zip(self.boot.wrappers[entry.name][::-1], entry.wrappers[::-1], strict=True):
            model.configure(model.policy.replace(fingerprint=_digest(inside)))
            model = self._from_plugin(entry, "wrap", f"the wrapper {factory.name!r}", name, factory, model, options)
            inside.append(plain(list(written)))
        return model

    def _fingerprint(self, name: str, *, with_wrap: bool = True) -> str:
        """A digest of all that the catalog says on how `name` answers."""
        entry = self.boot.catalog.find(name)
        if entry is None:
            return ""
        own = self._fingerprints.get(name)
        if own is None:
            keys = plain([entry.node.without(*_NOT_IN_FINGERPRINT), self.boot.catalog.options_of(entry)])
            own = _digest([name, keys, [self._fingerprint(member) for member in entry.members]])
            if not entry.is_prefix:
                self._fingerprints[name] = own
        return _digest([own, plain(entry.node.get("wrap"))]) if with_wrap else own

    def _from_plugin(
        self, entry: Entry | None, key: str, what: str, name: str, factory: Any, inner: object, options: object
    ) -> Route:
        """What a wrapper's or route's `factory` builds round `inner`. A failure is reported at the entry's `key`."""
        build: Callable[..., object] = factory.build
        try:
            model = build(inner, options)
            if not isinstance(model, Route):
                raise TypeError(f"its factory returned {type(model).__name__}, not a Route or a Wrapper")
        except Exception as error:
            secrets = [options, *(plugin.options for plugin in self.boot.permitted.plugins.values())]
            cause = f"{what} cannot serve {name!r}: {describe(error, secrets)}"
        else:
            if not isinstance(inner, Route):
                return model
            # Whatever name the wrapper gave itself, it stands for the entry.
            return model.configure(inner.policy, runtime=self._state.runtime, observers=self.observers)
        raise self._adapters.error(entry, key, cause) if entry else CatalogError([Problem(cause)])


def _digest(data: object) -> str:
    return hashlib.sha256(json.dumps(data, sort_keys=True, default=str).encode()).hexdigest()
