"""The commands and their options. Each imports its work when it runs, so that none pays for another's."""

from argparse import ArgumentTypeError
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from ._parser import Commands, WrongUsageError, flag, option

commands = Commands("A reviewed catalog between an application and its LLM providers.")

_CATALOG = (
    option(
        "--catalog", type=Path, metavar="FILE", help="without it: --env, MODELBAY_CATALOG, MODELBAY_ENV, catalog.yaml"
    ),
    option("--env", metavar="NAME", help="use catalog-NAME.yaml"),
)
_JSON = flag("--json", dest="as_json", help="print JSON")
_NAME = option("name", metavar="NAME", help="a name from the catalog")


def _file(text: str) -> Path:
    if not Path(text).is_file():
        raise ArgumentTypeError(f"{text!r} is no file")
    return Path(text)


def _seconds(text: str) -> float:
    if not text.replace(".", "", 1).isdecimal():
        raise ArgumentTypeError(f"{text!r} is no number of seconds, such as 30 or 0.5")
    return float(text)


def _moment(text: str) -> datetime:
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        raise ArgumentTypeError(f"{text!r} is no date such as 2030-01-31 or 2030-01-31T09:00") from None
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


@commands.add(
    _NAME,
    option("prompt", nargs="*", metavar="PROMPT", help="follows any standard input"),
    option("--system", "-s", metavar="TEXT", help="a system message"),
    option("--attach", type=_file, action="append", metavar="FILE", help="an image, sound, video or PDF; repeatable"),
    option("--max-tokens", type=int, metavar="N", help="the most to generate, reasoning included"),
    option("--temperature", type=float, metavar="X", help="0 is the least random"),
    option("--top-p", type=float, metavar="X", help="sample from this share of the probability"),
    option("--seed", type=int, metavar="N", help="for repeatable sampling"),
    option("--stop", action="append", metavar="TEXT", help="stop before this text; repeatable"),
    option("--reasoning-effort", metavar="LEVEL", help="such as none, low, medium or high"),
    option("--timeout", type=_seconds, metavar="SECONDS", help="for the whole call"),
    flag("--verbose", "-v", help="log the real model, tokens and time"),
    flag("--json", dest="as_json", help="print the whole response as JSON, without streaming"),
    *_CATALOG,
)
def ask(
    name: str,
    prompt: list[str],
    system: str | None,
    attach: list[Path] | None,
    timeout: float | None,
    verbose: bool,
    as_json: bool,
    catalog: Path | None,
    env: str | None,
    **settings: Any,
) -> None:
    """Ask a model, and stream its answer."""
    from modelbay._registry import load

    from ._ask import log_calls, request_from, show_response, show_stream

    request = request_from(name, " ".join(prompt), system, attach or (), **settings)
    if verbose:
        log_calls()
    with load(catalog, env=env) as registry:
        if as_json:
            show_response(registry.get(name).generate(request, timeout=timeout))
        else:
            show_stream(registry.get(name).stream(request, timeout=timeout))


@commands.add(
    flag("--offline", help="check structure only: read no secret, build no model"),
    flag("--probe", help="ask each vendor, for free, whether its model is ready"),
    option("--timeout", type=_seconds, default=10, metavar="SECONDS", help="for each probe (default: 10)"),
    option("--agents", type=Path, metavar="DIR", help="check these agent files, or this one, too"),
    _JSON,
    *_CATALOG,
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


@commands.add(_JSON, *_CATALOG)
def models(as_json: bool, catalog: Path | None, env: str | None) -> None:
    """List the catalog's names."""
    from modelbay._catalog import ModelCatalog

    from ._models import list_models

    list_models(ModelCatalog.from_file(catalog, env=env), as_json)


@commands.add(_NAME, _JSON, *_CATALOG)
def explain(name: str, as_json: bool, catalog: Path | None, env: str | None) -> None:
    """Show where a name leads, as a tree."""
    from ._explain import explain
    from ._facts import offline_boot

    explain(offline_boot(catalog, env), name, as_json)


@commands.add(
    option("old", type=Path, metavar="A", help="a catalog"),
    option("new", type=Path, metavar="B", help="the catalog that is to replace it"),
    _JSON,
)
def diff(old: Path, new: Path, as_json: bool) -> None:
    """Compare two catalogs; fail if B lacks a name of A."""
    from ._diff import diff
    from ._facts import offline_boot

    diff(offline_boot(old), offline_boot(new), as_json)


@commands.add(_JSON)
def providers(as_json: bool) -> None:
    """List installed providers and plugins, importing none."""
    from ._providers import list_installed

    list_installed(as_json)


@commands.add(
    option("files", type=Path, nargs="+", metavar="FILE", help="usage logs, plain or .gz; - is standard input"),
    option(
        "--by",
        default="name,model",
        metavar="KEYS",
        help="any of name, provider, model, owner, tenant (default: name,model)",
    ),
    option("--since", type=_moment, metavar="DATE", help="only calls from this day or time on, in UTC"),
    option("--before", type=_moment, metavar="DATE", help="only calls before this day or time"),
    _JSON,
)
def usage(files: list[Path], by: str, since: datetime | None, before: datetime | None, as_json: bool) -> None:
    """Sum up calls, tokens and cost from usage logs."""
    from ._usage import summarise

    summarise(files, by, since, before, as_json)


@commands.add(
    option("--provider", metavar="NAME", help="by default, the simplest installed"),
    option("--target", metavar="MODEL", help="the provider's name for the model"),
    *_CATALOG,
)
def init(provider: str | None, target: str | None, catalog: Path | None, env: str | None) -> None:
    """Write a first catalog. It never overwrites a file."""
    from modelbay._catalog import catalog_path

    from ._init import init

    init(catalog_path(catalog, env), provider, target)


@commands.add(*_CATALOG)
def schema(catalog: Path | None, env: str | None) -> None:
    """Print the catalog's JSON Schema, for editors."""
    from modelbay._registry import Boot

    from ._output import note, show_json
    from ._schema import catalog_schema

    # A catalog with mistakes is the one that needs an editor's help, so they do not stop this.
    boot = Boot(catalog, env=env, offline=True)
    with boot.registry:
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
