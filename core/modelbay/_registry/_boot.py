"""The steps from a catalog file to a registry, which go on past problems so that one error can list them all."""

import datetime
import os
from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any

from modelbay._calls import Observer
from modelbay._catalog import Entry, ModelCatalog, catalog_error, catalog_path
from modelbay._values import Problem
from modelbay.secrets import SecretResolver

from ._builder import Builder
from ._permitted import Permitted
from ._registry import LlmRegistry

RETIREMENT_NOTICE_DAYS = 60


class Boot:
    """A catalog, checked as far as it can be. `modelbay.load` is the short way to use it.

    Args:
        offline: Check structure and options, but read no secret, need no variable and build no model.

    Attributes:
        options: The validated options of each provider entry, by the entry's name.
        problems: What is wrong. `raise_problems` raises them.
        warnings: Retirements that are near and, offline, variables that are unset.
        retired: Retirements that are past. They fail `modelbay check`, but never a boot.
        registry: Has every name registered. Offline, it is not to be asked for a model.
    """

    def __init__(
        self,
        path: str | os.PathLike[str] | None = None,
        *,
        env: str | None = None,
        offline: bool = False,
        plugins: Mapping[str, object] | None = None,
        observers: Iterable[Observer] = (),
    ) -> None:
        self.catalog = catalog = ModelCatalog(catalog_path(path, env))
        self.problems = catalog.problems
        self.warnings: list[Problem] = []
        self.retired: list[Problem] = []
        self.options: dict[str, Any] = {}
        self._secrets = SecretResolver(catalog.path.absolute().parent, offline=offline)
        self.permitted = Permitted(catalog, self._secrets, plugins or {})
        self._check_options()
        (self.warnings if offline else self.problems).extend(catalog.variables.unset())
        self._check_retirements()
        self.registry = LlmRegistry()
        self._register([*self.permitted.observers, *observers])

    def raise_problems(self) -> None:
        if self.problems:
            self.registry.close()
            raise catalog_error(self.problems)

    def _check_options(self) -> None:
        catalog, factories = self.catalog, self.permitted.factories
        shared: dict[tuple[str, str | None], Any] = {}
        for entry in catalog.entries:
            if entry.provider is None or entry.provider not in factories:
                continue
            key = (entry.provider, entry.tenant)
            options = None if entry.opts else shared.get(key)
            if options is None:
                where = f"the options of {entry.provider!r}"
                opts = catalog.options_of(entry)
                if "tenants" not in entry.node and "{tenant}" in repr(opts):
                    cause = f"{where} have {{tenant}}, but {entry.name!r} has no `tenants`"
                    catalog.checker.report(opts.line, cause, "Add them, or give the entry its own value in `opts`.")
                    continue
                options = catalog.checker.model(factories[entry.provider].options, opts, self._secrets, where)
            if options is not None and (entry.target or entry.is_prefix):
                self.options[entry.name] = options
            if not entry.opts:
                shared[key] = options
        unread = SecretResolver(self._secrets.folder, offline=True)
        for name in sorted(factories.keys() - {entry.provider for entry in catalog.entries}):
            if defaults := catalog.providers[name].opts:
                catalog.checker.model(
                    factories[name].options, defaults, unread, f"the options of {name!r}", keys_only=True
                )

    def _check_retirements(self) -> None:
        today = datetime.date.today()
        for entry in self.catalog.entries:
            if entry.retires and (entry.retires - today).days <= RETIREMENT_NOTICE_DAYS:
                past = entry.retires < today
                cause = f"{entry.name!r} {'retired' if past else 'retires'} on {entry.retires}"
                notice = Problem(cause, "Move it to a newer model.", str(self.catalog.path), entry.line_of("retires"))
                (self.retired if past else self.warnings).append(notice)

    def _register(self, observers: list[Observer]) -> None:
        registry, permitted = self.registry, self.permitted
        registry.catalog = self.catalog
        registry.observers = tuple(observers)
        for service in (*observers, *permitted.stores, permitted.limit_store):
            if service is not None:
                registry.on_close(service.close)
        builder = Builder(self.catalog, permitted, self.options, registry.state, observers)
        for name in self.catalog.names:
            entry: Entry = self.catalog.names[name]
            registry.register(name, partial(builder.on_demand, entry))
            if not (entry.is_prefix or self._secrets.offline):
                builder.at_boot(name)
