"""The first step of a boot: check a catalog, going on past problems so that one error can list them all."""

import datetime
from collections.abc import Collection, Mapping
from contextlib import ExitStack
from typing import Any, Self

from modelbay._catalog import Entry, Map, ModelCatalog, Source, catalog_error
from modelbay._plugins import RouteFactory, WrapperFactory
from modelbay._values import Problem, suggestion

from ._builtin_routes import options_from_keys
from ._lifetime import Closers, Lifetime
from ._permitted import Permitted, Services
from ._secrets import CatalogSecrets

RETIREMENT_NOTICE_DAYS = 60


class Boot:
    """A catalog with its plugins loaded and all options validated: the plan that `Builder` follows.

    Args:
        offline: Read no secret and need no variable.
        replaced: Names whose models the program supplies.
        closers: Those of the registry that this is for.
        earlier: The plugins' services under the catalog that this one is to replace.

    Attributes:
        options: For each provider entry that is right, by name, its validated options.
        routes: The same for routes, with the factory.
        wrappers: For each entry whose `wrap` is right, the factories and their options.
        problems: What is wrong. `raise_problems` raises them.
        warnings: Retirements that are near and, offline, variables that are unset.
        retired: Retirements that are past. They fail `modelbay check`, but never a boot.
        lifetime: Owns what has been opened. Leaving a `with` block retires it.
    """

    def __init__(
        self,
        source: Source = None,
        *,
        env: str | None = None,
        offline: bool = False,
        plugins: Mapping[str, object] | None = None,
        replaced: Collection[str] = (),
        closers: Closers | None = None,
        earlier: Services | None = None,
    ) -> None:
        self.catalog = catalog = ModelCatalog(source, env=env, replaced=replaced)
        self.problems = catalog.problems
        self.warnings: list[Problem] = []
        self.retired: list[Problem] = []
        self.options: dict[str, Any] = {}
        self.routes: dict[str, tuple[RouteFactory[Any], Any]] = {}
        self.wrappers: dict[str, list[tuple[WrapperFactory[Any], Any]]] = {}
        self.lifetime = Lifetime(closers or Closers())
        self._secrets = CatalogSecrets(catalog.path.absolute().parent, offline=offline)
        with ExitStack() as on_failure:
            on_failure.callback(self.lifetime.retire)
            self.permitted = Permitted(catalog, self._secrets, plugins or {}, self.lifetime)
            self.services = self.permitted.services(earlier)
            self._check_provider_options()
            for entry in catalog.entries:
                self._check_entry(entry)
            on_failure.pop_all()
        (self.warnings if offline else self.problems).extend(catalog.unset_variables())

    @property
    def provider_names(self) -> set[str]:
        """Also those that are only installed, since one program may run on several catalogs."""
        return {*self.catalog.providers, *self.permitted.loader.provider_names}

    def raise_problems(self) -> None:
        if self.problems:
            self.lifetime.retire()
            raise catalog_error(self.problems)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.lifetime.retire()

    def _check_provider_options(self) -> None:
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
        unread = CatalogSecrets(self._secrets.folder, offline=True)
        for name in sorted(factories.keys() - {entry.provider for entry in catalog.entries}):
            if defaults := catalog.providers[name].opts:
                catalog.checker.model(
                    factories[name].options, defaults, unread, f"the options of {name!r}", keys_only=True
                )

    def _check_entry(self, entry: Entry) -> None:
        if entry.wrap:
            self._check_wrappers(entry)
        if entry.kind not in (None, "provider", "alias"):
            self._check_route(entry)
        if entry.retires:
            notice = self.retirement_notice(entry, "retires", repr(entry.name), entry.retires)
            if notice is not None:
                (self.retired if entry.retires < datetime.date.today() else self.warnings).append(notice)

    def retirement_notice(self, entry: Entry, key: str, what: str, day: datetime.date) -> Problem | None:
        """A notice at the entry's `key`, if `day` is near or past."""
        days_left = (day - datetime.date.today()).days
        if days_left > RETIREMENT_NOTICE_DAYS:
            return None
        cause = f"{what} {'retired' if days_left < 0 else 'retires'} on {day}"
        return self.catalog.checker.problem(entry.line_of(key), cause, "Move it to a newer model.")

    def _check_wrappers(self, entry: Entry) -> None:
        factories = self.services.wrappers
        checked = []
        for name, opts in entry.wrappers:
            if name in factories and factories[name].covers_every_call:
                cause = f"the wrapper {name!r} covers every call already"
                self.catalog.checker.report(opts.line, cause, "Take it out of `wrap`.")
            elif found := self._with_options("wrapper", factories, name, opts, opts.line):
                checked.append(found)
        if len(checked) == len(entry.wrappers):
            self.wrappers[entry.name] = checked

    def _check_route(self, entry: Entry) -> None:
        factories = self.services.routes
        found = None
        if entry.route is not None:
            opts = self.catalog.options_of(entry)
            found = self._with_options("route", factories, entry.route, opts, entry.line_of("route"))
        elif entry.kind in factories and (options := options_from_keys(entry)) is not None:
            found = factories[entry.kind], options
        if found:
            self.routes[entry.name] = found

    def _with_options(
        self, kind: str, factories: Mapping[str, Any], name: str, opts: Map, line: int
    ) -> tuple[Any, Any] | None:
        """The wrapper's or route's factory, and its validated options. `None` after a problem."""
        if name in factories:
            where = f"the options of the {kind} {name!r}"
            options = self.catalog.checker.model(factories[name].options, opts, self._secrets, where)
            return None if options is None else (factories[name], options)
        if self.permitted.is_complete and "${" not in name:
            fix = suggestion(name, factories) or "Permit the plugin that has it, under `plugins`."
            self.catalog.checker.report(line, f"there is no {kind} named {name[:80]!r}", fix)
        return None
