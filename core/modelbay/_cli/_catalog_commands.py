"""The commands about catalogs and plugins. Each imports its work when it runs."""

from pathlib import Path

from ._arguments import CATALOG, JSON, NAME, commands, seconds
from ._parser import WrongUsageError, flag, option


@commands.add(
    flag("--offline", help="read no secret and need no variable"),
    flag("--probe", help="ask each vendor, for free, whether its model is ready"),
    option("--timeout", type=seconds, default=10, metavar="SECONDS", help="for each probe (default: 10)"),
    option("--agents", type=Path, metavar="DIR", help="check these agent files, or this one, too"),
    JSON,
    *CATALOG,
)
def check(
    offline: bool,
    probe: bool,
    timeout: float,
    agents: Path | None,
    as_json: bool,
    catalog: Path | None,
    env: str | None,
) -> None:
    """Boot as the application would, and list every problem."""
    if offline and probe:
        raise WrongUsageError("--probe needs secrets and the network, so it cannot go with --offline")
    from ._check import check

    check(catalog, env, agents, offline=offline, probe_timeout=timeout if probe else None, as_json=as_json)


@commands.add(JSON, *CATALOG)
def models(as_json: bool, catalog: Path | None, env: str | None) -> None:
    """List the catalog's names."""
    from modelbay._catalog import ModelCatalog

    from ._models import list_models

    list_models(ModelCatalog.from_file(catalog, env=env), as_json)


@commands.add(NAME, JSON, *CATALOG)
def explain(name: str, as_json: bool, catalog: Path | None, env: str | None) -> None:
    """Show where a name leads, as a tree."""
    from ._explain import explain
    from ._facts import offline_boot

    explain(offline_boot(catalog, env), name, as_json)


@commands.add(
    option("old", type=Path, metavar="A", help="a catalog"),
    option("new", type=Path, metavar="B", help="the catalog that is to replace it"),
    JSON,
)
def diff(old: Path, new: Path, as_json: bool) -> None:
    """Compare two catalogs; fail if B lacks a name of A."""
    from ._diff import diff
    from ._facts import offline_boot

    diff(offline_boot(old), offline_boot(new), as_json)


@commands.add(JSON)
def providers(as_json: bool) -> None:
    """List installed providers and plugins, importing none."""
    from ._providers import list_installed

    list_installed(as_json)


@commands.add(
    option("--provider", metavar="NAME", help="by default, the simplest installed"),
    option("--target", metavar="MODEL", help="the provider's name for the model"),
    *CATALOG,
)
def init(provider: str | None, target: str | None, catalog: Path | None, env: str | None) -> None:
    """Write a first catalog. It never overwrites a file."""
    from modelbay._catalog import catalog_path

    from ._init import init

    init(catalog_path(catalog, env), provider, target)


@commands.add(*CATALOG)
def schema(catalog: Path | None, env: str | None) -> None:
    """Print the catalog's JSON Schema, for editors."""
    from modelbay._registry import Boot

    from ._output import note, show_json
    from ._schema import catalog_schema

    # A catalog with mistakes is the one that needs an editor's help, so they do not stop this.
    with Boot(catalog, env=env, offline=True) as boot:
        show_json(catalog_schema(boot))
    if boot.problems:
        note("the catalog has problems, and a plugin that did not load is not in the schema; see `modelbay check`.")


@commands.add(option("name", metavar="NAME", help="the new provider's name"))
def new_plugin(name: str) -> None:
    """Start a provider plugin in a new folder."""
    from modelbay._installed import installed_providers
    from modelbay.testing import new_plugin

    from ._output import note, show

    folder = new_plugin(name, Path())
    show(str(folder))
    for other in {p.distribution for p in installed_providers() if name == p.name or folder.name == p.distribution}:
        note(f"warning: {other} has this name already, and installing yours would replace it or clash with it.")
    note(f"{folder / 'README.md'} has the next steps.")
