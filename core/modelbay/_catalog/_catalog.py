"""A catalog file as checked data. Nothing here imports a plugin or reads a secret."""

from __future__ import annotations

import os
import re
import unicodedata
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

from modelbay._values import CatalogError, Problem, suggestion

from ._checker import Checker, catalog_error
from ._entries import Entry, Permit, ProviderPermit, read_entry
from ._layers import CatalogData, Layer, read_layers
from ._merging import for_tenant, overlaid, with_defaults
from ._names import BadNameError, NameTable
from ._permits import provider_of, read_permits
from ._variables import Variables, is_unset
from ._yaml import DATA, List, Map, size_of

MAX_ENTRIES = 100_000
MAX_REPEATED_VALUES = 5_000_000
_WORD = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]*")
#: What an entry keeps when the program replaces its model.
_KEPT_BY_OVERRIDE = ("name", "owner", "tenants", "settings", "timeout", "retries", "price", "limits", "wrap", "space")

Source = str | os.PathLike[str] | CatalogData | None


def catalog_path(path: str | os.PathLike[str] | None = None, env: str | None = None) -> Path:
    """`path`, else `catalog-<env>.yaml`, else `MODELBAY_CATALOG`, else by `MODELBAY_ENV`, else `catalog.yaml`."""
    if not path and not env:
        path, env = os.environ.get("MODELBAY_CATALOG"), os.environ.get("MODELBAY_ENV")
    if path:
        return Path(path)
    if env and not _WORD.fullmatch(env):
        raise CatalogError([Problem(f"{env!r} is no environment's name", "Write a word such as prod, or give a path.")])
    return Path(f"catalog-{env}.yaml" if env else "catalog.yaml")


def chosen_source(source: Source, env: str | None = None) -> Path | CatalogData:
    """The data itself, or else the file that `catalog_path` picks."""
    return catalog_path(source, env) if isinstance(source, str | os.PathLike | None) else source


class ModelCatalog:
    """Which plugins may be imported, and which names exist.

    Args:
        source: A path, or the catalog as data. Without it, the file is chosen as in `modelbay.load`.
        env: Picks `catalog-<env>.yaml`.
        replaced: Names whose models the program supplies.

    Attributes:
        providers: The permitted providers, by name.
        plugins: The other permitted plugins.
        idle_providers: Providers that no entry uses any more, after `replaced` or `extends`. They are not imported.
        entries: In the files' order, with tenants spelt out and their providers' defaults filled in.
        problems: What is wrong so far. `from_file` raises them; boot first adds its own.

    Raises:
        CatalogError: The file or a base cannot be read, or the catalog is past a size limit.
    """

    def __init__(self, source: Source = None, *, env: str | None = None, replaced: Collection[str] = ()) -> None:
        chosen = chosen_source(source, env)
        self.path, data = (chosen, None) if isinstance(chosen, Path) else (Path(DATA), chosen)
        self.problems: list[Problem] = []
        self.entries: list[Entry] = []
        self.names: NameTable[Entry] = NameTable()
        self.checker = Checker(str(self.path), self.problems)
        self._variables = Variables(str(self.path), self.problems)
        self._repeated_values = 0
        self._nodes: list[Map] = []
        layers = read_layers(self.path, data, self.checker, self._variables)
        self.has_bases = len(layers) > 1
        self.providers = read_permits(ProviderPermit, "providers", layers, self.checker)
        self.plugins = read_permits(Permit, "plugins", layers, self.checker)
        self._read_entries(layers)
        self.idle_providers = self._inherited_providers(layers)
        self._replace(replaced)
        if self.idle_providers:
            self.idle_providers -= {provider_of(node) for node in self._nodes}
        if any(entry.members for entry in self.entries):
            from ._routes import check_routes

            check_routes(self.entries, self.names, self.checker)
        self._check_extra_scopes()

    @classmethod
    def from_file(cls, path: str | os.PathLike[str] | None = None, *, env: str | None = None) -> ModelCatalog:
        """Read a catalog and check its structure. Its options are not checked, since that takes its plugins.

        Args:
            path: The file. Without it, it is chosen as in `modelbay.load`.
            env: Picks `catalog-<env>.yaml`.

        Raises:
            CatalogError: With every problem found.
        """
        catalog = cls(path, env=env)
        if catalog.problems:
            raise catalog_error(catalog.problems)
        return catalog

    def find(self, name: str) -> Entry | None:
        """The entry of that name, else the prefix entry that covers it, else `None`."""
        match = self.names.match(name)
        return self.names[match] if match else None

    def options_of(self, entry: Entry) -> Map:
        """An entry's `opts` over its provider's. Mappings merge key by key, and `null` takes a default away."""
        defaults = self.providers[entry.provider].opts if entry.provider in self.providers else None
        if defaults and entry.tenant:
            defaults = for_tenant(defaults, entry.tenant)
        options = overlaid(defaults or Map(), entry.opts or Map())
        options.line = entry.line_of("opts")
        return options

    def provider_names_behind(self, name: str) -> list[str]:
        """The names of the provider entries that a call to `name` can reach, the primary first."""
        found, seen, pending = [], set(), [name]
        while pending:
            name = pending.pop()
            entry = None if name in seen else self.find(name)
            if entry:
                seen.add(name)
                if entry.provider:
                    found.append(name)
                pending += reversed(entry.members)
        return found

    def unset_variables(self, *, plugins_only: bool = False) -> list[Problem]:
        """A problem for each unset variable, except in replaced entries and idle providers."""
        nodes = [permit.node for permit in self.plugins.values()]
        if not plugins_only:
            nodes += [permit.node for name, permit in self.providers.items() if name not in self.idle_providers]
            nodes += self._nodes
        return self._variables.unset(nodes)

    def _read_entries(self, layers: list[Layer]) -> None:
        """Fill `entries`. An entry of a later layer replaces one of the same name in an earlier layer."""
        # Each entry so far: its name as written, with any {tenant}, and its keys.
        merged: list[tuple[str, Map]] = []
        for layer in layers:
            own = [(str(node.get("name")), each) for node in self._models(layer) for each in self._tenants(node)]
            if layer.is_bare:
                self._permit_named_providers([node for _, node in own])
            names = {name for written, node in own for name in (written, str(node.get("name")))}
            merged = [(written, node) for written, node in merged if names.isdisjoint((written, str(node.get("name"))))]
            self._refuse_look_alikes([node for _, node in merged], [node for _, node in own])
            merged += own
        # A host that keeps its catalog as data starts with providers and no models.
        may_be_empty = self.path == Path(DATA) and not layers[-1].is_bare and layers[-1].models == []
        if not (may_be_empty or any(layer.models for layer in layers)):
            self._report_no_models(layers[-1])
        defaults = {name: permit.node.without("from", "opts") for name, permit in self.providers.items()}
        for _, node in merged:
            self._nodes.append(self._with_defaults(node, defaults))
            entry = read_entry(self._nodes[-1], self.checker)
            if entry:
                self._add(entry)

    def _refuse_look_alikes(self, inherited: list[Map], own: list[Map]) -> None:
        """Report a name such as `Fast` beside a base's `fast`, which it was probably meant to replace."""
        if not inherited:
            return
        by_folded = {_folded(node.get("name")): node["name"] for node in inherited if "name" in node}
        for node in own:
            other = by_folded.get(_folded(node.get("name")))
            if other is not None and "name" in node:
                cause = f"{node['name']!r} looks like the base's {other!r}, but does not replace it"
                self.checker.report(node.lines["name"], cause, "Spell it the same, or choose a distinct name.")

    def _models(self, layer: Layer) -> Iterator[Map]:
        if layer.models and not isinstance(layer.models, List):
            self._report_no_models(layer)
            return
        for index, node in enumerate(layer.models or ()):
            if isinstance(node, Map):
                yield node
            else:
                fix = "Write `- name: ...` with its keys below it."
                self.checker.report(layer.models.lines[index], "an entry must be a mapping", fix)

    def _report_no_models(self, layer: Layer) -> None:
        fix = "Write a list of entries, each starting with `- name:`, alone or under `models`."
        line = getattr(layer.models, "line", layer.sections.lines.get("models", 1))
        self.checker.report(line, "the catalog has no list of models", fix)

    def _tenants(self, node: Map) -> Iterator[Map]:
        """A copy of the entry for each of its tenants, or the entry itself if it has none."""
        tenants = node.get("tenants")
        if not (isinstance(tenants, List) and tenants):
            yield node
            return
        line = node.lines["tenants"]
        if "{tenant}" not in str(node.get("name")):
            self.checker.report(line, "`tenants` needs {tenant} in the name", 'Write "{tenant}/fast".')
            return
        template = node.without("tenants")
        permit = self.providers.get(str(node.get("provider")))
        self._count_repeats(len(tenants) * size_of([template, permit and permit.opts]), "tenants", line)
        for index, tenant in enumerate(tenants):
            tenant = tenants.written.get(index, tenant)
            if not (isinstance(tenant, str) and _WORD.fullmatch(tenant)):
                self.checker.problems += self._variables.unset_in(tenant, tenants.lines[index])
                self.checker.report(
                    tenants.lines[index], "a tenant's name has letters, digits, '.', '_' and '-' only", "Rename it."
                )
                continue
            spelt_out = for_tenant(template, tenant)
            spelt_out["tenants"], spelt_out.lines["tenants"] = [str(tenant)], line
            yield spelt_out

    def _count_repeats(self, values: int, how: str, line: int) -> None:
        self._repeated_values += values
        if self._repeated_values > MAX_REPEATED_VALUES:
            cause = f"the catalog grows through {how} by over {MAX_REPEATED_VALUES:,} values"
            self.checker.report(line, cause, "Shorten what is repeated, or split the catalog.")
            raise catalog_error(self.problems)

    def _permit_named_providers(self, nodes: list[Map]) -> None:
        for node in nodes:
            provider = provider_of(node)
            if provider is not None and provider not in self.providers:
                self.providers[provider] = ProviderPermit(node=Map().at(node.lines["provider"]))

    def _with_defaults(self, node: Map, by_provider: Mapping[str, Map]) -> Map:
        provider = provider_of(node)
        if provider is None:
            return node
        if provider not in by_provider:
            fix = suggestion(provider, self.providers) or "Add it under `providers`."
            self.checker.report(node.lines["provider"], f"the provider {provider[:80]!r} is not permitted", fix)
            return node
        defaults = by_provider[provider]
        if not defaults:
            return node
        self._count_repeats(size_of(defaults), "its providers' defaults", node.line)
        # `_tenants` leaves a plain list of one tenant. A `List` here is from the file, and has been reported.
        if type(node.get("tenants")) is list:
            defaults = for_tenant(defaults, node["tenants"][0])
        return with_defaults(node, defaults)

    def _add(self, entry: Entry) -> None:
        if len(self.entries) == MAX_ENTRIES:
            self.checker.report(entry.line_of(), f"the catalog has over {MAX_ENTRIES:,} entries", "Split it.")
            raise catalog_error(self.problems)
        self.entries.append(entry)
        try:
            self.names.add(entry.name, entry)
        except BadNameError as error:
            other = self.names.clash(entry.name)
            where = f" (also {self._place_beside(self.names[other].line_of(), entry.line_of())})" if other else ""
            if not is_unset(entry.node["name"]):
                self.checker.report(entry.line_of(), error.cause + where, error.fix)

    def _place_beside(self, line: int, beside: int) -> str:
        is_same_file = getattr(line, "file", None) == getattr(beside, "file", None)
        return f"on line {line}" if is_same_file else f"at {self.checker.place(line)}"

    def _inherited_providers(self, layers: list[Layer]) -> set[str]:
        """The providers that only a base permits."""
        if len(layers) == 1:
            return set()
        return self.providers.keys() - read_permits(ProviderPermit, "providers", layers[-1:], Checker("", [])).keys()

    def _replace(self, names: Collection[str]) -> None:
        """Leave each of these entries without a kind, and with only the keys that apply to any model."""
        if not names:
            return
        replacements = {}
        for name in names:
            entry = self.names[name] if name in self.names else self.find(name)
            if entry is None:
                self.checker.report(None, f"cannot override {name!r}: it is not in the catalog", self.names.hint(name))
                continue
            node = entry.node.without(*entry.node.keys() - _KEPT_BY_OVERRIDE)
            node["name"] = name
            replacements[name] = self.checker.struct(Entry, node, node=node) or entry
            if entry.provider:
                self.idle_providers.add(entry.provider)
        kept = [entry for entry in self.entries if entry.name not in replacements]
        self._nodes = [node for node in self._nodes if str(node.get("name")) not in replacements]
        self._nodes += [entry.node for entry in replacements.values()]
        self.entries, self.names = [], NameTable()
        for entry in (*kept, *replacements.values()):
            self._add(entry)

    def _check_extra_scopes(self) -> None:
        for entry in self.entries:
            if entry.settings and not is_unset(entry.node.get("provider")):
                for scope in entry.settings.extra or ():
                    if scope != entry.provider and scope not in self.providers and not self.find(scope):
                        cause = f"`settings.extra` has fields for {scope[:80]!r}, which is no provider or entry here"
                        fix = f"Put them under {entry.provider!r}." if entry.provider else "Name a member's provider."
                        self.checker.report(entry.line_of("settings"), cause, fix)


def _folded(name: object) -> str:
    return unicodedata.normalize("NFKC", str(name)).casefold().replace("_", "-")
