"""The plugins that a catalog permits, loaded in a fixed order, and what their hooks give."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from modelbay._calls import LimitStore, Observer
from modelbay._catalog import Map, ModelCatalog, Permit
from modelbay._plugins import Plugin, PluginError, PluginLoader, ProviderFactory
from modelbay.secrets import SecretResolver, SecretStore

_REMOVE_ONE = "Take one of them out of the catalog."


class Permitted:
    """Loads providers, then other plugins, each by name, whatever the order of installation or of the file.

    Attributes:
        providers: The provider plugins that loaded.
        plugins: The other plugins that loaded.
        stores: The secret stores that plugins added.
    """

    def __init__(self, catalog: ModelCatalog, secrets: SecretResolver, supplied: Mapping[str, object]) -> None:
        self._catalog = catalog
        self._secrets = secrets
        self.providers: dict[str, Plugin] = {}
        self.plugins: dict[str, Plugin] = {}
        self.factories: dict[str, ProviderFactory[Any]] = {}
        self.shapes: dict[str, tuple[Any, ...]] = {}
        self.stores: list[SecretStore] = []
        self.observers: list[Observer] = []
        self.limit_store: LimitStore | None = None
        #: Who supplies each thing that may have only one supplier.
        self._claims: dict[str, str] = {f"the secret scheme {scheme}:": "modelbay" for scheme in secrets.stores}

        loader = PluginLoader(supplied)
        loaded: dict[int, tuple[Plugin, Permit, Map | None]] = {}
        for name, permit in sorted(catalog.providers.items()):
            with self._reporting(permit):
                plugin = loader.load(name, permit.pin, is_provider=True)
                self.factories[name] = plugin.provider_factory()
                self.providers[name] = plugin
                loaded[id(plugin.namespace)] = plugin, permit, None
        for name, permit in sorted(catalog.plugins.items()):
            with self._reporting(permit):
                plugin = self.plugins[name] = loader.load(name, permit.pin, is_provider=False)
                loaded[id(plugin.namespace)] = plugin, permit, permit.opts
        # Secret stores come first, so that the options of other plugins may refer to them.
        for plugin, permit, opts in sorted(loaded.values(), key=lambda item: not item[0].has_secret_store):
            with self._reporting(permit):
                self._add_shapes(plugin)
                self._add_services(plugin, opts or Map().at(permit.line))

    def _add_shapes(self, plugin: Plugin) -> None:
        for provider in self.providers:
            for shape in plugin.response_shapes(provider):
                self._claim(f"the shape {shape.name} {shape.version} of {provider}", plugin)
                self.shapes[provider] = (*self.shapes.get(provider, ()), shape)

    def _add_services(self, plugin: Plugin, opts: Map) -> None:
        where = f"the options of the plugin {plugin.name!r}"
        options = None
        if model := plugin.options_model():
            options = self._catalog.checker.model(model, opts, self._secrets, where)
            if options is None:
                self._secrets.stores_missing |= plugin.has_secret_store
                return
        else:
            for key in opts:
                self._catalog.checker.unknown_key(opts.lines[key], key, (), where)
        if store := plugin.secret_store(options):
            self._claim(f"the secret scheme {store.scheme}:", plugin)
            self._secrets.stores[store.scheme] = store
            self.stores.append(store)
        if self._secrets.offline:
            return
        if observer := plugin.observer(options):
            self.observers.append(observer)
        if limit_store := plugin.limit_store(options):
            self._claim("the limit store", plugin)
            self.limit_store = limit_store

    def _claim(self, what: str, plugin: Plugin) -> None:
        if what in self._claims:
            raise PluginError(f"{what} is claimed by {self._claims[what]} and by {plugin}", _REMOVE_ONE)
        self._claims[what] = str(plugin)

    @contextmanager
    def _reporting(self, permit: Permit) -> Iterator[None]:
        try:
            yield
        except PluginError as error:
            self._catalog.checker.report(permit.line, error.cause, error.fix)
