"""The commands and their options. Each imports its work when it runs, so that none pays for another's."""

from datetime import datetime
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

app = typer.Typer(
    help="A reviewed catalog between an application and its LLM providers.",
    no_args_is_help=True,
    add_completion=False,
    # Plain help needs no import of rich, and a plain traceback shows no locals, which may hold secrets.
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)

Catalog = Annotated[
    Path | None,
    Option(metavar="FILE", help="The catalog. Without it: --env, MODELBAY_CATALOG, MODELBAY_ENV, catalog.yaml."),
]
Env = Annotated[str | None, Option(metavar="NAME", help="Use catalog-NAME.yaml.")]
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]
Name = Annotated[str, Argument(metavar="NAME", help="A name from the catalog.")]


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        typer.echo(f"modelbay {version('modelbay')}")
        raise typer.Exit


@app.callback()
def _root(
    _: Annotated[bool, Option("--version", callback=_show_version, is_eager=True, help="Print the version.")] = False,
) -> None:
    pass


@app.command()
def ask(
    name: Name,
    prompt: Annotated[list[str] | None, Argument(metavar="PROMPT", help="Follows any standard input.")] = None,
    system: Annotated[str | None, Option("--system", "-s", metavar="TEXT", help="A system message.")] = None,
    attach: Annotated[
        list[Path] | None,
        Option(metavar="FILE", exists=True, dir_okay=False, help="An image, sound, video or PDF. Repeatable."),
    ] = None,
    max_tokens: Annotated[int | None, Option(metavar="N", help="The most to generate, reasoning included.")] = None,
    temperature: Annotated[float | None, Option(metavar="X", help="0 is the least random.")] = None,
    top_p: Annotated[float | None, Option(metavar="X", help="Sample from this share of the probability.")] = None,
    seed: Annotated[int | None, Option(metavar="N", help="For repeatable sampling.")] = None,
    stop: Annotated[list[str] | None, Option(metavar="TEXT", help="Stop before this text. Repeatable.")] = None,
    reasoning_effort: Annotated[str | None, Option(metavar="LEVEL", help="Such as none, low, medium or high.")] = None,
    timeout: Annotated[float | None, Option(metavar="SECONDS", min=0, help="For the whole call.")] = None,
    verbose: Annotated[bool, Option("--verbose", "-v", help="Log the real model, tokens and time.")] = False,
    catalog: Catalog = None,
    env: Env = None,
    as_json: Annotated[bool, Option("--json", help="Print the whole response as JSON, without streaming.")] = False,
) -> None:
    """Ask a model, and stream its answer."""
    from modelbay.registry import load

    from ._ask import log_calls, request_from, show_response, show_stream

    request = request_from(
        " ".join(prompt or ()),
        system,
        attach or (),
        max_tokens=max_tokens,
        temperature=temperature,
        top_p=top_p,
        seed=seed,
        stop=stop or None,
        reasoning_effort=reasoning_effort,
    )
    if verbose:
        log_calls()
    with load(catalog, env=env) as registry:
        if as_json:
            show_response(registry.get(name).generate(request, timeout=timeout))
        else:
            show_stream(registry.get(name).stream(request, timeout=timeout))


@app.command()
def check(
    offline: Annotated[bool, Option("--offline", help="Check structure only: read no secret, build no model.")] = False,
    probe: Annotated[bool, Option("--probe", help="Ask each vendor, for free, whether its model is ready.")] = False,
    timeout: Annotated[float, Option(metavar="SECONDS", min=0, help="For each probe.")] = 10,
    agents: Annotated[Path | None, Option(metavar="DIR", help="Check these agent files, or this one, too.")] = None,
    catalog: Catalog = None,
    env: Env = None,
    as_json: AsJson = False,
) -> None:
    """Boot as the application would, and list every problem."""
    if offline and probe:
        raise typer.BadParameter("--probe needs secrets and the network, so it cannot go with --offline")
    from ._check import check

    check(catalog, env, agents, offline=offline, probe_timeout=timeout if probe else None, as_json=as_json)


@app.command()
def models(catalog: Catalog = None, env: Env = None, as_json: AsJson = False) -> None:
    """List the catalog's names."""
    from modelbay.catalog import ModelCatalog

    from ._models import list_models

    list_models(ModelCatalog.from_file(catalog, env=env), as_json)


@app.command()
def explain(name: Name, catalog: Catalog = None, env: Env = None, as_json: AsJson = False) -> None:
    """Show where a name leads, as a tree."""
    from ._explain import explain
    from ._facts import offline_boot

    explain(offline_boot(catalog, env), name, as_json)


@app.command()
def diff(
    old: Annotated[Path, Argument(metavar="A", help="A catalog.")],
    new: Annotated[Path, Argument(metavar="B", help="The catalog that is to replace it.")],
    as_json: AsJson = False,
) -> None:
    """Compare two catalogs; fail if B lacks a name of A."""
    from ._diff import diff
    from ._facts import offline_boot

    diff(offline_boot(old), offline_boot(new), as_json)


@app.command()
def providers(as_json: AsJson = False) -> None:
    """List installed providers and plugins, importing none."""
    from ._providers import list_installed

    list_installed(as_json)


@app.command()
def usage(
    files: Annotated[list[Path], Argument(metavar="FILE", help="Usage logs, plain or .gz; - is standard input.")],
    by: Annotated[str, Option(metavar="KEYS", help="Any of name, provider, model, owner, tenant.")] = "name,model",
    since: Annotated[
        datetime | None, Option(metavar="DATE", help="Only calls from this day or time on, in UTC.")
    ] = None,
    before: Annotated[datetime | None, Option(metavar="DATE", help="Only calls before this day or time.")] = None,
    as_json: AsJson = False,
) -> None:
    """Sum up calls, tokens and cost from usage logs."""
    from ._usage import summarise

    summarise(files, by, since, before, as_json)


@app.command()
def init(
    provider: Annotated[str | None, Option(metavar="NAME", help="By default, the simplest installed.")] = None,
    target: Annotated[str | None, Option(metavar="MODEL", help="The provider's name for the model.")] = None,
    catalog: Catalog = None,
    env: Env = None,
) -> None:
    """Write a first catalog. It never overwrites a file."""
    from modelbay.catalog import catalog_path

    from ._init import init

    init(catalog_path(catalog, env), provider, target)


@app.command()
def schema(catalog: Catalog = None, env: Env = None) -> None:
    """Print the catalog's JSON Schema, for editors."""
    from modelbay.registry import Boot

    from ._output import note, show_json
    from ._schema import catalog_schema

    # A catalog with mistakes is the one that needs an editor's help, so they do not stop this.
    boot = Boot(catalog, env=env, offline=True)
    with boot.registry:
        show_json(catalog_schema(boot))
    if boot.problems:
        note("the catalog has problems, and a plugin that did not load is not in the schema; see `modelbay check`.")


@app.command()
def new_plugin(name: Annotated[str, Argument(metavar="NAME", help="The new provider's name.")]) -> None:
    """Start a provider plugin in a new folder."""
    from modelbay.testing import new_plugin

    from ._output import show

    show(str(new_plugin(name, Path())))
