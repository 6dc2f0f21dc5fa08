"""From a name to one shared model, under any number of threads and across reloads."""

import threading
from collections.abc import Callable
from typing import Any, NamedTuple

from modelbay._calls import BaseLlm, Endpoint, Observer, State
from modelbay._catalog import BadNameError, NameTable
from modelbay._routing import Wrapper
from modelbay._values import CatalogError, UnknownModelError, UsageError

from ._builder import Builder, Served
from ._handle import Handle
from ._lifetime import Closers, Lifetime
from ._scopes import Scopes

Factory = Callable[[str], BaseLlm]

#: How many models made through prefixes are kept. Past it the oldest is closed, and built again if asked for.
MAX_PREFIX_MODELS = 1024


class _Own(NamedTuple):
    """A model from a registered factory. It outlives reloads."""

    model: BaseLlm
    lifetime: Lifetime


class ModelTable:
    """The catalog's names and the program's own.

    Attributes:
        builder: Has the models of the catalog that is serving, if there is one.
        names: For each name and prefix, the program's factory, or `None` for the catalog.
        built: What `get` has given out.
        sealed: Whether a name has been resolved, after which none may be registered.
    """

    def __init__(self, state: State, closers: Closers) -> None:
        self.builder: Builder | None = None
        self.names: NameTable[Factory | None] = NameTable()
        self.built: dict[str, BaseLlm] = {}
        self.sealed = False
        self._scopes = Scopes((), self.names)
        self._state = state
        self._closers = closers
        self._factories: dict[str, Factory] = {}
        self._own: dict[str, _Own] = {}
        self._from_prefixes: dict[str, None] = {}
        self._building: dict[str, threading.Lock] = {}
        self._in_factory = threading.local()
        self._lock = threading.Lock()

    def register(self, name_or_prefix: str, factory: Factory) -> None:
        with self._lock:
            if self.sealed:
                raise UsageError(
                    f"cannot register {name_or_prefix!r}: a name has already been resolved. "
                    "Register first; with a catalog, through load(..., register=...)"
                )
            try:
                self.names.add(name_or_prefix, factory)
            except BadNameError as error:
                raise UsageError(str(error)) from None
            self._factories[name_or_prefix] = factory

    def get(self, name: str) -> BaseLlm:
        if self._building and getattr(self._in_factory, "name", None):
            raise UsageError(
                f"the factory of {self._in_factory.name!r} asked the registry for {name!r}; "
                "build the members first, and give them to the factory"
            )
        llm = self.built.get(name) if isinstance(name, str) else None
        while llm is None:
            llm = self._build_in_turn(name)
        return llm

    def endpoints(self) -> list[Endpoint]:
        return _endpoints_of(list(self.built.values()))

    # For handles

    def served(self, name: str) -> Served:
        with self._lock:
            pass  # a swap that is under way ends first
        llm = self.get(name)
        if not isinstance(llm, Handle):
            raise UnknownModelError(name, "It has left the catalog; ask the registry for it again.")
        return llm.served

    def is_own(self, name: str) -> bool:
        return name in self._own and isinstance(self.built.get(name), Handle)

    def check_scopes(self, extra: dict[str, Any]) -> None:
        self._scopes.check(extra)

    # For boots

    def names_with(self, builder: Builder) -> NameTable[Factory | None]:
        """The names as they would be under that catalog. A clash with the program's own is a problem of its boot."""
        catalog = builder.boot.catalog
        names: NameTable[Factory | None] = NameTable()
        for name in catalog.names:
            names.add(name, None)
        for name, factory in self._factories.items():
            try:
                names.add(name, factory)
            except BadNameError as error:
                line = catalog.names[names.clash(name) or name].line_of()
                catalog.checker.report(line, f"{error.cause}, here and by the program's `register`", error.fix)
        return names

    def swap(self, builder: Builder, names: NameTable[Factory | None]) -> None:
        """Move every model that has been given out to the new catalog: all of them or, with a `CatalogError`, none."""
        with self._lock:
            successors = {name: self._successor(name, builder, names) for name in self.built}
            earlier, self.builder, self.names = self.builder, builder, names
            self._scopes = Scopes(builder.boot.provider_names, names)
            builder.apply_limits()
            ended = [] if earlier is None else [earlier.boot.lifetime]
            for name, served in successors.items():
                if served is None:
                    ended += self._forget(name)
                else:
                    self._move(name, served, builder, earlier.observers if earlier else ())
        for lifetime in ended:
            lifetime.retire()

    def _move(self, name: str, served: Served, builder: Builder, old_observers: tuple[Observer, ...]) -> None:
        if name in self._own:
            own = self._own[name].model
            kept = [observer for observer in own.observers if observer not in old_observers]
            own.observers = served.model.observers = tuple(dict.fromkeys((*kept, *builder.observers)))
        llm = self.built[name]
        if isinstance(llm, Handle):
            llm.follow(served)
        elif builder.covers_every_call:
            self.built[name] = Handle(served, self)
        # An exact name may have become a name under a prefix, or the reverse.
        if name in self.names:
            self._from_prefixes.pop(name, None)
        else:
            self._from_prefixes.setdefault(name)

    def _successor(self, name: str, builder: Builder, names: NameTable[Factory | None]) -> Served | None:
        """`None` if the name is gone, or has passed between the catalog and the program."""
        match = names.match(name)
        if match is None:
            return None
        was_own, is_own = name in self._own, names[match] is not None
        if was_own != is_own:
            return None
        try:
            if is_own:
                return builder.cover(Wrapper(self._own[name].model), builder.boot.lifetime)
            return builder.serve(name)
        except CatalogError:
            if match == name:
                raise
            return None  # the next caller who asks for it gets this error

    def _build_in_turn(self, name: str) -> BaseLlm | None:
        """`None` means that another thread was building it, or that the catalog changed meanwhile."""
        with self._lock:
            match = self.names.match(name) if isinstance(name, str) else None
            if match is None:
                raise UnknownModelError(str(name), self.names.hint(str(name)))
            self.sealed = True
            if name in self.built:
                return self.built[name]
            factory, builder, turn = self.names[match], self.builder, self._building.get(name)
            if turn is None:
                own_turn = self._building[name] = threading.Lock()
                own_turn.acquire()
        if turn is not None:
            with turn:
                return None  # if the other thread failed, this one tries next
        self._in_factory.name = name
        try:
            return self._build(name, factory, builder, through_prefix=match != name)
        finally:
            self._in_factory.name = None
            with self._lock:
                del self._building[name]
            own_turn.release()

    def _build(
        self, name: str, factory: Factory | None, builder: Builder | None, *, through_prefix: bool
    ) -> BaseLlm | None:
        own = None if factory is None else self._from_factory(name, factory, builder)
        llm: BaseLlm
        try:
            if own is not None and builder is not None and builder.covers_every_call:
                llm = Handle(builder.cover(Wrapper(own.model), builder.boot.lifetime), self)
            elif own is not None:
                llm = own.model
            else:
                assert builder is not None
                llm = Handle(builder.serve(name), self)
        except BaseException:
            if own is not None:
                own.lifetime.retire()
            raise
        with self._lock:
            is_current = builder is self.builder
            self.built[name] = llm
            if own is not None:
                self._own[name] = own
            if through_prefix:
                self._from_prefixes[name] = None
            ended = [] if is_current else self._forget(name)
            if len(self._from_prefixes) > MAX_PREFIX_MODELS:
                ended += self._forget(next(iter(self._from_prefixes)))
        for lifetime in ended:
            lifetime.retire()
        return llm if is_current else None

    def _forget(self, name: str) -> list[Lifetime]:
        """Returns what to retire, once the lock is free."""
        llm, own = self.built.pop(name), self._own.pop(name, None)
        self._from_prefixes.pop(name, None)
        if own is not None:
            return [own.lifetime]
        return [llm.served.lifetime] if isinstance(llm, Handle) and llm.served.lifetime.is_child else []

    def _from_factory(self, name: str, factory: Factory, builder: Builder | None) -> _Own:
        llm = factory(name)
        if not isinstance(llm, BaseLlm):
            raise UsageError(f"the factory of {name!r} returned {type(llm).__name__}, not a BaseLlm")
        runtime = self._state.runtime
        # Beside a catalog, a model of the program's own answers under its registered name and is observed.
        if builder is not None and not (llm.runtime is runtime and llm.name == name and not isinstance(llm, Handle)):
            if llm.runtime.of_registry:
                llm = Wrapper(llm)  # it keeps the name that it already has in a registry
            llm.configure(llm.policy.replace(name=name), runtime=runtime, observers=builder.observers)
        lifetime = Lifetime(self._closers)
        for endpoint in _endpoints_of([llm]):
            lifetime.own(endpoint.adapter.close)
        return _Own(llm, lifetime)


def _endpoints_of(models: list[BaseLlm]) -> list[Endpoint]:
    reached = dict.fromkeys(endpoint for llm in models for endpoint in llm.as_member().endpoints)
    return [endpoint for endpoint in reached if isinstance(endpoint, Endpoint)]
