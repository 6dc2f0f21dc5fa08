"""The commands and their options. Each imports its work when it runs, so that none pays for another's."""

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
