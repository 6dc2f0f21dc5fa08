"""The commands that call models or sum up calls. Each imports its work when it runs."""

from datetime import datetime
from pathlib import Path
from typing import Any

from ._arguments import CATALOG, JSON, NAME, commands, existing_file, moment, seconds
from ._parser import flag, option


@commands.add(
    NAME,
    option("prompt", nargs="*", metavar="PROMPT", help="follows any standard input"),
    option("--system", "-s", metavar="TEXT", help="a system message"),
    option(
        "--attach",
        type=existing_file,
        action="append",
        metavar="FILE",
        help="an image, sound, video or PDF; repeatable",
    ),
    option("--max-tokens", type=int, metavar="N", help="the most to generate, reasoning included"),
    option("--temperature", type=float, metavar="X", help="0 is the least random"),
    option("--top-p", type=float, metavar="X", help="sample from this share of the probability"),
    option("--seed", type=int, metavar="N", help="for repeatable sampling"),
    option("--stop", action="append", metavar="TEXT", help="stop before this text; repeatable"),
    option("--reasoning-effort", metavar="LEVEL", help="such as none, low, medium or high"),
    option("--timeout", type=seconds, metavar="SECONDS", help="for the whole call"),
    flag("--verbose", "-v", help="log the real model, tokens and time"),
    flag("--json", dest="as_json", help="print the whole response as JSON, without streaming"),
    *CATALOG,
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
    option("files", type=Path, nargs="+", metavar="FILE", help="usage logs, plain or .gz; - is standard input"),
    option(
        "--by",
        default="name,model",
        metavar="KEYS",
        help="any of name, provider, model, owner, tenant (default: name,model)",
    ),
    option("--since", type=moment, metavar="DATE", help="only calls from this day or time on, in UTC"),
    option("--before", type=moment, metavar="DATE", help="only calls before this day or time"),
    JSON,
)
def usage(files: list[Path], by: str, since: datetime | None, before: datetime | None, as_json: bool) -> None:
    """Sum up calls, tokens and cost from usage logs."""
    from ._usage import summarise

    summarise(files, by, since, before, as_json)
