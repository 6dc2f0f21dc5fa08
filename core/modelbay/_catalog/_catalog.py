"""A catalog file as checked data. Nothing here imports a plugin or reads a secret."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from modelbay._values import CatalogError, Problem, suggestion
from modelbay.secrets import Interpolated

from ._checker import Checker
from ._entries import Entry, Permit, read_entry
from ._names import BadNameError, NameTable
from ._routes import check_routes
from ._variables import Variables, is_unset
from ._yaml import List, Map, read_yaml, rewritten, size_of

MAX_ENTRIES = 100_000
MAX_TENANT_VALUES = 5_000_000
_SECTIONS = ("providers", "plugins", "models", "version")
_WORD = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]*")


def catalog_path(path: str | os.PathLike[str] | None = None, env: str | None = None) -> Path:
    """`path`, else `catalog-<env>.yaml`, else `MODELBAY_CATALOG`, else by `MODELBAY_ENV`, else `catalog.yaml`."""
    if not path and not env:
        path, env = os.environ.get("MODELBAY_CATALOG"), os.environ.get("MODELBAY_ENV")
    if path:
        return Path(path)
    if env and not _WORD.fullmatch(env):
        raise CatalogError([Problem(f"{env!r} is no environment's name", "Write a word such as prod, or give a path.")])
    return Path(f"catalog-{env}.yaml" if env else "catalog.yaml")


class ModelCatalog:
    """Which plugins may be imported, and which names exist.

    Attributes:
        providers: The permitted providers, by name.
        plugins: The other permitted plugins.
        entries: In the file's order, with tenants spelt out.
        problems: What is wrong so far. `from_file` raises them; boot first adds its own.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.problems: list[Problem] = []
        self.providers: dict[str, Permit] = {}
        self.plugins: dict[str, Permit] = {}
        self.entries: list[Entry] = []
        self.names: NameTable[Entry] = NameTable()
        self.checker = Checker(str(path), self.problems)
        self.variables = Variables(str(path), self.problems)
        self._tenant_values = 0
        if not os.path.exists(path):
            fix = "Give its path, or write a first one with `modelbay init`."
            others = [other.name for other in path.parent.glob("*.y*ml")] if os.path.isdir(path.parent) else []
            raise CatalogError([Problem("there is no such catalog", suggestion(path.name, others) or fix, str(path))])
        self._read(read_yaml(path, self.problems, self.variables.expand))
        check_routes(self.entries, self.names, self.checker)
        self._check_extra_scopes()

    @classmethod
    def from_file(cls, path: str | os.PathLike[str] | None = None, *, env: str | None = None) -> ModelCatalog:
        """The catalog that `catalog_path` picks, with its structure checked but not its providers' options."""
        catalog = cls(catalog_path(path, env))
        if catalog.problems:
            raise catalog_error(catalog.problems)
        return catalog

    def find(self, name: str) -> Entry | None:
        """The entry that answers for `name`."""
        match = self.names.match(name)
        return self.names[match] if match else None

    def options_of(self, entry: Entry) -> Map:
        """An entry's `opts` over its provider's. Mappings merge key by key, and `null` takes a default away."""
        defaults = self.providers[entry.provider or ""].opts
        if defaults and entry.tenant:
            defaults = _for_tenant(defaults, entry.tenant)
        options = _overlaid(defaults or Map(), entry.opts or Map())
        options.line = entry.line_of("opts")
        return options

    def _read(self, document: Any) -> None:
        report = self.checker.report
        is_bare = isinstance(document, List)
        models = document
        if isinstance(document, Map) and "name" not in document:
            for key in document:
                # As in other tools, a key that starts with "x-" is a place to keep anchors.
                if key not in _SECTIONS and not key.startswith("x-"):
                    self.checker.unknown_key(document.lines[key], key, _SECTIONS)
            if document.get("version", 1) != 1:
                report(document.lines["version"], "this release reads catalogs of version 1", "Upgrade modelbay.")
            for section, permits in (("providers", self.providers), ("plugins", self.plugins)):
                for name, permit in self._permits(document, section):
                    if permits.setdefault(name, permit) is not permit:
                        report(permit.line, f"{name[:80]!r} is listed twice under `{section}`", "Keep one.")
            models = document.get("models")
        if not (isinstance(models, List) and models):
            fix = "Write a list of entries, each starting with `- name:`, alone or under `models`."
            report(getattr(models, "line", 1), "the catalog has no list of models", fix)
            return
        for index, node in enumerate(models):
            if not isinstance(node, Map):
                report(models.lines[index], "an entry must be a mapping", "Write `- name: ...` with its keys below it.")
                continue
            for spelt_out in self._tenants(node):
                self._permit(spelt_out, is_bare)
                if entry := read_entry(spelt_out, self.checker):
                    self._add(entry)

    def _permits(self, document: Map, section: str) -> Iterator[tuple[str, Permit]]:
        listed = document.get(section) or List()
        if not isinstance(listed, List | Map):
            self.checker.report(
                document.lines[section], f"`{section}` is a list of names, or a mapping", f"Write [{listed}]."
            )
            return
        for index, item in enumerate(listed if isinstance(listed, List) else [listed]):
            if isinstance(item, str):
                yield str(item), _permit_at(listed.lines[index])
                continue
            if not isinstance(item, Map):
                self.checker.report(listed.lines[index], f"`{section}` lists names", "Write a name here.")
                continue
            for name, node in item.items():
                permit = self.checker.struct(Permit, node, f"{section}.{name}") if isinstance(node, Map) else None
                if not isinstance(node, Map | None):
                    self.checker.report(
                        item.lines[name], f"{section}.{name} must be a mapping", "Write `from`, `opts` or nothing."
                    )
                yield name, _permit_at(item.lines[name], permit)

    def _tenants(self, node: Map) -> Iterator[Map]:
        tenants = node.get("tenants")
        if not (isinstance(tenants, List) and tenants):
            yield node
            return
        if "{tenant}" not in str(node.get("name")):
            self.checker.report(node.lines["tenants"], "`tenants` needs {tenant} in the name", 'Write "{tenant}/fast".')
            return
        template = Map().at(node.line)
        for key in node:
            if key != "tenants":
                template.take(node, key)
        permit = self.providers.get(str(node.get("provider")))
        self._tenant_values += len(tenants) * size_of([template, permit and permit.opts])
        if self._tenant_values > MAX_TENANT_VALUES:
            cause = f"the catalog grows through tenants by over {MAX_TENANT_VALUES:,} values"
            self.checker.report(node.lines["tenants"], cause, "Shorten the entries that are repeated, or split it.")
            raise catalog_error(self.problems)
        for index, tenant in enumerate(tenants):
            tenant = tenants.written.get(index, tenant)
            if not (isinstance(tenant, str) and _WORD.fullmatch(tenant)):
                self.checker.report(
                    tenants.lines[index], "a tenant's name has letters, digits, '.', '_' and '-' only", "Rename it."
                )
                continue
            spelt_out = _for_tenant(template, tenant)
            spelt_out["tenants"], spelt_out.lines["tenants"] = [str(tenant)], node.lines["tenants"]
            yield spelt_out

    def _permit(self, node: Map, is_bare: bool) -> None:
        provider = node.written.get("provider", node.get("provider"))
        if not isinstance(provider, str) or provider in self.providers or is_unset(provider):
            return
        if is_bare:
            self.providers[str(provider)] = _permit_at(node.lines["provider"])
        else:
            fix = suggestion(provider, self.providers) or "Add it under `providers`."
            self.checker.report(node.lines["provider"], f"the provider {provider[:80]!r} is not permitted", fix)

    def _add(self, entry: Entry) -> None:
        if len(self.entries) == MAX_ENTRIES:
            self.checker.report(entry.line_of(), f"the catalog has over {MAX_ENTRIES:,} entries", "Split it.")
            raise catalog_error(self.problems)
        self.entries.append(entry)
        try:
            self.names.add(entry.name, entry)
        except BadNameError as error:
            other = self.names.clash(entry.name)
            where = f" (also on line {self.names[other].line_of()})" if other else ""
            if not is_unset(entry.node["name"]):
                self.checker.report(entry.line_of(), error.cause + where, error.fix)

    def _check_extra_scopes(self) -> None:
        for entry in self.entries:
            if entry.provider and entry.settings and not is_unset(entry.node["provider"]):
                for scope in entry.settings.extra or ():
                    if scope != entry.provider and scope not in self.providers and not self.find(scope):
                        cause = f"`settings.extra` has fields for {scope[:80]!r}, which is no provider or entry here"
                        self.checker.report(entry.line_of("settings"), cause, f"Put them under {entry.provider!r}.")


def catalog_error(problems: list[Problem]) -> CatalogError:
    """Each problem once, file by file, in the order of their lines."""
    files = {file: index for index, file in enumerate(dict.fromkeys(problem.file for problem in problems))}
    return CatalogError(sorted(dict.fromkeys(problems), key=lambda problem: (files[problem.file], problem.line or 0)))


def _permit_at(line: int, permit: Permit | None = None) -> Permit:
    permit = permit or Permit()
    permit.__dict__["line"] = line
    return permit


def _for_tenant(node: Map, tenant: str) -> Map:
    def fill_in(text: str) -> str:
        if "{tenant}" not in text:
            return text
        filled = type(text)(text.replace("{tenant}", tenant))
        if isinstance(text, Interpolated):
            filled.__dict__.update(text.__dict__, written=text.written.replace("{tenant}", tenant))
        return filled

    filled: Map = rewritten(node, fill_in)
    return filled


def _overlaid(base: Map, top: Map) -> Map:
    result: Map = Map().at(getattr(top, "line", 0))
    for key in base:
        result.take(base, key)
    for key, value in top.items():
        result.take(top, key)
        if isinstance(value, Map) and isinstance(base.get(key), Map):
            result[key] = _overlaid(base[key], value)
        elif value is None and key in base:
            del result[key], result.lines[key]
    return result
