"""The plugins that a catalog permits, loaded in a fixed order, and what their hooks give."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from modelbay._calls import LimitStore, Observer
from modelbay._catalog import Map, ModelCatalog, Permit, plain
from modelbay._plugins import Plugin, PluginError, PluginLoader, ProviderFactory, RouteFactory, WrapperFactory
from modelbay.secrets import SecretResolver, SecretStore, secrets_in

from . import _builtin_routes
from ._lifetime import Closer, Lifetime

_REMOVE_ONE = "Take one of them out of the catalog."
_SERVICE_HOOKS = ("modelbay_observer", "modelbay_limit_store", "modelbay_wrapper", "modelbay_route")


@dataclass
class Services:
    """What plugins give that may hold state. A reload keeps all of it, unless a plugin or its options have changed.

    Attributes:
        made_from: A digest of those plugins and options.
        wrappers: By name. Of those that cover every call, the first is outermost.
        closers: Also those of the secret stores that the services' options read from.
    """

    made_from: bytes
    observers: list[Observer] = field(default_factory=list)
    limit_store: LimitStore | None = None
    wrappers: dict[str, WrapperFactory[Any]] = field(default_factory=dict)
    routes: dict[str, RouteFactory[Any]] = field(default_factory=dict)
    closers: list[Closer] = field(default_factory=list)


class Permitted:
    """Loads providers, then other plugins, each by name, whatever the order of installation or of the file.

    Attributes:
        providers: The provider plugins that loaded.
        plugins: The other plugins that loaded, with their options.
        is_complete: Whether all is well with every plugin, so that a wrapper or route that is missing is a mistake.
    """

    def __init__(
        self, catalog: ModelCatalog, secrets: SecretResolver, supplied: Mapping[str, object], lifetime: Lifetime
    ) -> None:
        self._catalog = catalog
        self._secrets = secrets
        self._lifetime = lifetime
        self.loader = PluginLoader(supplied)
        self.hooks = self.loader.hooks
        self.providers: dict[str, Plugin] = {}
        self.plugins: dict[str, Plugin] = {}
        self.factories: dict[str, ProviderFactory[Any]] = {}
        self.options_models: dict[str, Any] = {}
        self.shapes: dict[str, dict[Any, Plugin]] = {}
        self.is_complete = True
        self._permits: dict[Plugin, Permit] = {}
        self._stores: list[SecretStore] = []
        #: Who supplies each thing that may have only one supplier.
        self._claims: dict[str, str] = {f"the secret scheme {scheme}:": "modelbay" for scheme in secrets.stores}

        self.hooks.register(Plugin("built-in routes", _builtin_routes, None))
        self._import_all()
        self._for_each(self.hooks.implementers("modelbay_hookspecs"), self.hooks.add_hookspecs)
        self._for_each(self._distinct(), self.hooks.refuse_unknown_hooks)
        self._for_each(list(self.providers.values()), self._add_provider)
        # Secret stores come first, so that the options of other plugins may refer to them.
        with_stores = self.hooks.implementers("modelbay_secret_store")
        self._for_each([*with_stores, *(p for p in self._distinct() if p not in with_stores)], self._set_up)
        self._for_each(self.hooks.implementers("modelbay_response_shapes"), self._add_shapes)

    def call_hook(self, hook: str, /, **arguments: object) -> list[Any]:
        return [] if self._secrets.offline else self.hooks.call(hook, **arguments)

    def services(self, earlier: Services | None) -> Services:
        """Those of the catalog that is being replaced if they still fit, or else new ones."""
        services = Services(self._digest(), closers=[store.close for store in self._stores])
        if earlier is not None and earlier.made_from == services.made_from:
            for closer in earlier.closers:
                self._lifetime.own(closer)
            return earlier
        self._ask(services, "modelbay_route", self._add_routes)
        self._ask(services, "modelbay_wrapper", self._add_wrappers)
        if not self._secrets.offline:
            self._ask(services, "modelbay_observer", self._add_observer)
            self._ask(services, "modelbay_limit_store", self._add_limit_store)
        return services

    def report(self, plugin: Plugin, error: PluginError) -> None:
        permit = self._permits.get(plugin)
        self._catalog.checker.report(permit.line if permit else None, error.cause, error.fix)

    def _import_all(self) -> None:
        catalog = self._catalog
        providers = {name: permit for name, permit in catalog.providers.items() if name not in catalog.idle_providers}
        for permits, loaded in ((providers, self.providers), (catalog.plugins, self.plugins)):
            for name, permit in sorted(permits.items()):
                try:
                    loaded[name] = self.loader.load(name, permit.pin, is_provider=loaded is self.providers)
                    self._permits[loaded[name]] = permit
                except PluginError as error:
                    self.is_complete = False
                    catalog.checker.report(permit.line, error.cause, error.fix)

    def _distinct(self) -> list[Plugin]:
        """One for each module, which may serve under several names."""
        return list({id(plugin.namespace): plugin for plugin in self._permits}.values())

    def _for_each(self, plugins: list[Plugin], step: Callable[[Plugin], object]) -> None:
        for plugin in plugins:
            if self.hooks.has(plugin):
                with self._dropped_if_broken(plugin):
                    step(plugin)

    @contextmanager
    def _dropped_if_broken(self, plugin: Plugin) -> Iterator[None]:
        try:
            yield
        except PluginError as error:
            self.report(plugin, error)
            self._drop(plugin)

    def _drop(self, plugin: Plugin) -> None:
        self.is_complete = False
        if plugin in self._permits:
            self.hooks.unregister(plugin)

    def _add_provider(self, plugin: Plugin) -> None:
        self.factories[plugin.name] = self.loader.provider_factory(plugin)

    def _opts_of(self, plugin: Plugin) -> Map:
        """A provider's `opts` are for its entries, so as a plugin it has none."""
        permit = self._permits[plugin]
        opts = permit.opts if self.plugins.get(plugin.name) is plugin else None
        return opts or Map().at(permit.line)

    def _set_up(self, plugin: Plugin) -> None:
        """Validate its options, and add its secret store."""
        checker, opts = self._catalog.checker, self._opts_of(plugin)
        where = f"the options of the plugin {plugin.name!r}"
        model = self.hooks.one(plugin, "modelbay_plugin_options", type)
        if model is None:
            for key in opts:
                checker.unknown_key(opts.lines[key], key, (), where)
        else:
            self.options_models[plugin.name] = plugin.check_model(model)
            plugin.options = checker.model(model, opts, self._secrets, where)
            if plugin.options is None:
                self._secrets.stores_missing |= plugin in self.hooks.implementers("modelbay_secret_store")
                self._drop(plugin)
                return
        store = self.hooks.one(plugin, "modelbay_secret_store", SecretStore)  # type: ignore[type-abstract]
        if store is not None:
            self._lifetime.own(store.close)
            self._claim(f"the secret scheme {store.scheme}:", plugin)
            self._secrets.stores[store.scheme] = store
            self._stores.append(store)

    def _add_shapes(self, plugin: Plugin) -> None:
        from modelbay.wire import ResponseShape

        for provider in self.factories:
            for shape in self.hooks.many(plugin, "modelbay_response_shapes", type, provider=provider):
                is_named = getattr(shape, "name", None) and getattr(shape, "version", None)
                if not (issubclass(shape, ResponseShape) and is_named) or shape.__abstractmethods__:
                    raise plugin.broken("must give ResponseShape classes, each with a name, a version and `read`")
                self._claim(f"the shape {shape.name} {shape.version} of {provider}", plugin)
                self.shapes.setdefault(provider, {})[shape] = plugin

    def _digest(self) -> bytes:
        serving = {plugin for hook in _SERVICE_HOOKS for plugin in self.hooks.implementers(hook)}
        digest = hashlib.sha256()
        for plugin in self._distinct():
            if plugin in serving or plugin.name in self.plugins:
                # The secrets' values count too, so that a reload takes a rotated one into use.
                secrets = (secret.values_to_redact()[:1] for secret in secrets_in(plugin.options))
                digest.update(ascii([plugin.name, plugin.options, plain(self._opts_of(plugin)), *secrets]).encode())
        return digest.digest()

    def _ask(self, services: Services, hook: str, add: Callable[[Services, Plugin], None]) -> None:
        self._for_each(self.hooks.implementers(hook), lambda plugin: add(services, plugin))

    def _add_routes(self, services: Services, plugin: Plugin) -> None:
        for factory in self.hooks.many(plugin, "modelbay_route", RouteFactory, call_hook=self.call_hook):
            plugin.check_model(factory.options)
            self._claim(f"the route {factory.name!r}", plugin)
            services.routes[factory.name] = factory

    def _add_wrappers(self, services: Services, plugin: Plugin) -> None:
        for factory in self.hooks.many(plugin, "modelbay_wrapper", WrapperFactory, call_hook=self.call_hook):
            if factory.close is not None:
                self._keep(services, factory.close)
            if not factory.covers_every_call:
                plugin.check_model(factory.options)
            self._claim(f"the wrapper {factory.name!r}", plugin)
            services.wrappers[factory.name] = factory

    def _add_observer(self, services: Services, plugin: Plugin) -> None:
        observer = self.hooks.one(plugin, "modelbay_observer", Observer)
        if observer is not None:
            self._keep(services, observer.close)
            services.observers.append(observer)

    def _add_limit_store(self, services: Services, plugin: Plugin) -> None:
        store = self.hooks.one(plugin, "modelbay_limit_store", LimitStore)  # type: ignore[type-abstract]
        if store is not None:
            self._keep(services, store.close)
            self._claim("the limit store", plugin)
            services.limit_store = store

    def _keep(self, services: Services, closer: Closer) -> None:
        self._lifetime.own(closer)
        services.closers.append(closer)

    def _claim(self, what: str, plugin: Plugin) -> None:
        if what in self._claims:
            raise PluginError(f"{what} is claimed by {self._claims[what]} and by {plugin}", _REMOVE_ONE)
        self._claims[what] = str(plugin)
