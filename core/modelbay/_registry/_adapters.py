"""From a provider entry to its adapter, and the checks that need one."""

import copy
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from modelbay._calls import Adapter, BaseLlm, Policy
from modelbay._catalog import Entry, target_of, waits_on_a_variable
from modelbay._plugins import describe
from modelbay._routing import Route, Wrapper
from modelbay._values import (
    CallError,
    Capabilities,
    CatalogError,
    LlmRequest,
    Message,
    Price,
    Settings,
    UsageError,
    merged,
    suggestion,
)
from modelbay.secrets import secrets_in

from ._boot import Boot
from ._lifetime import Lifetime

_ABLE_TO_DO_ALL = Capabilities(**dict.fromkeys(Capabilities.__struct_fields__, True))


class Adapters:
    """Makes adapters. Its errors are `CatalogError`s that point at the entry."""

    def __init__(self, boot: Boot) -> None:
        self._boot = boot

    def error(self, entry: Entry, key: str, cause: str) -> CatalogError:
        return CatalogError([self._boot.catalog.checker.problem(entry.line_of(key), cause)])

    def make(self, entry: Entry, name: str, lifetime: Lifetime) -> BaseLlm:
        """A new adapter for `name`, with the entry's policy. `lifetime` closes it."""
        permitted, provider = self._boot.permitted, entry.provider or ""
        factory, options = permitted.factories[provider], self._boot.options[entry.name]
        try:
            adapter = factory.build(entry.target or target_of(entry.name, name), options)
            if not isinstance(adapter, BaseLlm):
                raise TypeError(f"its factory returned {type(adapter).__name__}, not a BaseLlm")
        except Exception as error:
            cause = f"the provider {permitted.providers[provider]} cannot build {name!r}: {describe(error, options)}"
        else:
            lifetime.own(adapter.close)
            return adapter.configure(
                _policy(
                    entry,
                    name,
                    provider,
                    require_usage=factory.require_usage if entry.require_usage is None else entry.require_usage,
                    shapes=tuple(permitted.shapes.get(provider, ())),
                    secrets=tuple(secrets_in(options)),
                )
            )
        raise self.error(entry, "target", cause)

    def stand_in(self, entry: Entry, name: str, llm: BaseLlm) -> BaseLlm:
        """The program's own model in the entry's place. A copy of a fake shares its script and its list of requests."""
        policy = _policy(entry, name, "override", price=entry.price or Price(0, 0), secrets=llm.policy.secrets)
        return (Wrapper(llm) if isinstance(llm, Route) else copy.copy(llm)).configure(policy)

    def check_profile(self, entry: Entry, adapter: BaseLlm) -> None:
        try:
            adapter.check_profile()
        except ValueError as error:
            detail = describe(error, adapter.policy.secrets)
        else:
            return
        raise self.error(entry, "profile", f"the `profile` of {entry.name!r} is wrong: {detail}")

    def check_settings(self, entry: Entry, adapter: Adapter) -> None:
        """Whether `adapter`, the entry's own or a member's, can take the entry's `settings`."""
        if entry.settings is None:
            return
        request = LlmRequest([Message.user("Hello")]).with_defaults(entry.settings)
        try:
            adapter.rehearse(request.with_defaults(adapter.policy.settings or Settings()))
        except CallError as error:
            where = f" with {adapter.name!r}" if entry.members else ""
            cause = f"{entry.name!r} cannot use its `settings`{where}: {adapter.clean(error)}"
        else:
            return
        raise self.error(entry, "settings", cause)

    def check(self, entry: Entry, adapter: BaseLlm) -> None:
        self.check_profile(entry, adapter)
        self.check_settings(entry, adapter)
        day = adapter.retirement_date()
        if day is not None:
            what = f"{adapter.model!r}, the target of {adapter.name!r},"
            notice = self._boot.retirement_notice(entry, "target", what, day)
            self._boot.warnings += [notice] if notice else []

    def check_prefix(self, entry: Entry) -> None:
        """Check `profile` and `settings` on a made-up model. What only some models lack is left to the call."""
        if entry.profile is None and entry.settings is None:
            return
        trial = self._boot.lifetime.child()
        try:
            adapter = self._made_if_possible(entry, f"{entry.name[:-1]}any/model", trial)
            if adapter is not None:
                stated = _ABLE_TO_DO_ALL.overridden_by(entry.capabilities or Capabilities())
                adapter.configure(adapter.policy.replace(capabilities=stated))
                self.check_profile(entry, adapter)
                self.check_settings(entry, adapter)
        finally:
            trial.retire()

    def check_offline(self) -> None:
        """The checks of a build, for each adapter that can be made without its secrets, variables and files."""
        boot = self._boot
        made: dict[str, BaseLlm] = {}
        for entry in sorted(boot.catalog.entries, key=lambda entry: bool(entry.members)):
            try:
                with suppress(UsageError):  # it wanted a secret after all
                    self._check_entry_offline(entry, made)
            except CatalogError as error:
                boot.problems += error.problems
        self.check_shapes()

    def _check_entry_offline(self, entry: Entry, made: dict[str, BaseLlm]) -> None:
        if waits_on_a_variable(entry.node.without("opts")):
            return
        if entry.members and entry.settings:
            for name in self._boot.catalog.provider_names_behind(entry.name):
                if name in made:
                    self.check_settings(entry, made[name])
        elif entry.name in self._boot.options and entry.is_prefix:
            self.check_prefix(entry)
        elif entry.name in self._boot.options:
            adapter = self._made_if_possible(entry, entry.name, self._boot.lifetime)
            if adapter is not None:
                self.check(entry, adapter)
                made[entry.name] = adapter

    def _made_if_possible(self, entry: Entry, name: str, lifetime: Lifetime) -> BaseLlm | None:
        with suppress(CatalogError):
            return self.make(entry, name, lifetime)
        return None

    def check_shapes(self) -> None:
        """An adapter takes only shapes with the name of one of its own, so any other name is a mistake."""
        permitted = self._boot.permitted
        added = {shape: plugin for shapes in permitted.shapes.values() for shape, plugin in shapes.items()}
        if not added:
            return
        from modelbay.wire import ResponseShape

        known = {getattr(shape, "name", "") for shape in _subclasses(ResponseShape, but=added)}
        for shape, plugin in added.items():
            if shape.name not in known:
                hint = suggestion(shape.name, known).rstrip("?").lower()
                what = f"adds a shape named {shape.name!r}, which no adapter has" + (hint and f" ({hint}?)")
                permitted.report(plugin, plugin.broken(what))


def _subclasses(base: type[object], but: Mapping[type, object]) -> Iterator[type]:
    for subclass in base.__subclasses__():
        if subclass not in but:
            yield subclass
        yield from _subclasses(subclass, but)


def _policy(entry: Entry, name: str, provider: str, **fields: Any) -> Policy:
    settings = entry.settings
    if settings and settings.extra and name in settings.extra:
        # All of `extra` goes under the provider, so that a caller's fields win under either key.
        settings = settings.replace(extra={provider: merged(settings.extra.get(provider, {}), settings.extra[name])})
    policy = Policy(
        name=name,
        provider=provider,
        owner=entry.owner,
        tenant=entry.tenant,
        settings=settings,
        timeout=entry.timeouts,
        allow_empty=entry.allow_empty,
        capabilities=entry.capabilities,
        price=entry.price,
        profile=entry.profile,
        space=entry.space,
    )
    return policy.replace(**fields)
