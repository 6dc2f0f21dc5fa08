"""From checked entries to models."""

from collections.abc import Mapping
from pkgutil import resolve_name
from typing import Any

from modelbay._calls import BaseLlm, Observer, Policy, State
from modelbay._catalog import Entry, ModelCatalog, target_of
from modelbay._routing import BalanceLlm, FallbackLlm, HedgeLlm, LimitedLlm, RouterLlm, Wrapper
from modelbay._values import CallError, CatalogError, LlmRequest, Message, Problem, Settings, merged
from modelbay.secrets import redact, secrets_in

from ._permitted import Permitted


class Builder:
    """Builds members before the routes that use them, each once."""

    def __init__(
        self,
        catalog: ModelCatalog,
        permitted: Permitted,
        options: Mapping[str, Any],
        state: State,
        observers: list[Observer],
    ) -> None:
        self._catalog = catalog
        self._permitted = permitted
        self._options = options
        self._state = state
        self._observers = observers
        self._built: dict[str, BaseLlm | None] = {}
        # One for each entry, so that all the models of a prefix count together.
        self._limiters = {
            entry.name: state.limiter(entry.name, entry.limits, permitted.limit_store)
            for entry in catalog.entries
            if entry.limits
        }

    def at_boot(self, name: str, depth: int = 0) -> BaseLlm | None:
        """The model, or `None` if it or a member has a problem, which is then among the catalog's."""
        entry = self._catalog.find(name)
        if name not in self._built and entry is not None and depth < 100:
            self._built[name] = None  # so that a loop ends here
            members = [self.at_boot(member, depth + 1) for member in entry.members]
            try:
                if entry.kind == "provider" and entry.name in self._options:
                    self._built[name] = llm = self._provider_model(entry, name)
                    self._check_settings(entry, llm.primary)
                elif entry.kind != "provider" and members and all(members):
                    self._built[name] = self._route(entry, [member for member in members if member])
            except CatalogError as error:
                self._catalog.problems += error.problems
        return self._built.get(name)

    def on_demand(self, entry: Entry, name: str) -> BaseLlm:
        return self._built.get(name) or self._provider_model(entry, name)

    def _provider_model(self, entry: Entry, name: str) -> BaseLlm:
        provider = entry.provider or ""
        factory, options = self._permitted.factories[provider], self._options[entry.name]
        try:
            llm = factory.build(entry.target or target_of(entry.name, name), options)
            if not isinstance(llm, BaseLlm):
                raise TypeError(f"its factory returned {type(llm).__name__}, not a BaseLlm")
        except Exception as error:
            values = [value for secret in secrets_in(options) for value in secret.values_to_redact()]
            detail = str(error) if isinstance(error, ValueError) else f"{type(error).__name__}: {error}"
            cause = f"{self._permitted.providers[provider]} cannot build {name!r}: {redact(detail, values)}"
            raise self._error(entry, "target", f"the provider {cause}") from None
        policy = Policy(
            name=name,
            provider=provider,
            owner=entry.owner,
            tenant=entry.tenant,
            settings=_defaults(entry.settings, provider, name),
            timeout=entry.timeouts,
            require_usage=factory.require_usage if entry.require_usage is None else entry.require_usage,
            allow_empty=entry.allow_empty,
            capabilities=entry.capabilities,
            price=entry.price,
            profile=entry.profile,
            space=entry.space,
            shapes=self._permitted.shapes.get(provider, ()),
            secrets=tuple(secrets_in(options)),
        )
        adapter = self._configure(llm, policy)
        try:
            adapter.check_profile()
        except ValueError as error:
            raise self._error(entry, "profile", f"the `profile` of {name!r} is wrong: {error}") from None
        return Wrapper(self._state.endpoint(adapter, retries=entry.retries, limiter=self._limiters.get(entry.name)))

    def _check_settings(self, entry: Entry, llm: BaseLlm) -> None:
        if llm.policy.settings is not None:
            try:
                llm.rehearse(LlmRequest([Message.user("Hello")]).with_defaults(llm.policy.settings))
            except CallError as error:
                raise self._error(entry, "settings", f"{llm.name!r} cannot use its `settings`: {error}") from None

    def _route(self, entry: Entry, members: list[BaseLlm]) -> BaseLlm | None:
        route: BaseLlm
        if entry.fallback:
            route = FallbackLlm(members)
        elif entry.hedge:
            route = HedgeLlm(members, entry.hedge_after or 0)
        elif entry.balance:
            weights = entry.balance.values() if isinstance(entry.balance, dict) else [1.0] * len(members)
            if not any(weights):
                return None
            route = BalanceLlm(dict(zip(members, weights, strict=True)), cooldown=entry.cooldown)
        elif entry.router:
            if entry.choose is None:
                return None
            route = RouterLlm(dict(zip(entry.router, members, strict=True)), self._chooser(entry, entry.choose))
        else:
            route = Wrapper(members[0])
        return self._limited(
            entry, self._configure(route, Policy(name=entry.name, owner=entry.owner, tenant=entry.tenant))
        )

    def _configure(self, llm: BaseLlm, policy: Policy) -> BaseLlm:
        return llm.configure(policy, runtime=self._state.runtime, observers=self._observers)

    def _limited(self, entry: Entry, llm: BaseLlm) -> BaseLlm:
        return LimitedLlm(llm, self._limiters[entry.name]) if entry.limits else llm

    def _chooser(self, entry: Entry, path: str) -> Any:
        try:
            chooser = resolve_name(path)
        except Exception as error:
            cause = f"cannot import {path}: {type(error).__name__}: {error}"
            raise self._error(entry, "choose", cause, "Install its module, or put it on PYTHONPATH.") from None
        if not callable(chooser):
            raise self._error(
                entry, "choose", f"{path} is no function", "Name a function from a request to a member's name."
            )
        return chooser

    def _error(self, entry: Entry, key: str, cause: str, fix: str = "") -> CatalogError:
        return CatalogError([Problem(cause, fix, str(self._catalog.path), entry.line_of(key))])


def _defaults(settings: Settings | None, provider: str, name: str) -> Settings | None:
    """With all its `extra` under the provider, so that a caller's fields win under either key."""
    if settings and settings.extra and name in settings.extra:
        return settings.replace(extra={provider: merged(settings.extra.get(provider, {}), settings.extra[name])})
    return settings
