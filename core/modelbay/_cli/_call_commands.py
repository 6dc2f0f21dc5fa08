"""The commands that call models or sum up calls. Each imports its work when it runs."""

from datetime import datetime
from pathlib import Path
from typing import Any

from ._arguments import CATALOG, JSON, NAME, TAGS, commands, existing_file, html_file, moment, seconds
from ._parser import WrongUsageError, flag, option

_CALL_OPTIONS = (
    option("--system", "-s", metavar="TEXT", help="a system message"),
    option("--max-tokens", type=int, metavar="N", help="the most to generate, reasoning included"),
    option("--temperature", type=float, metavar="X", help="0 is the least random"),
    option("--top-p", type=float, metavar="X", help="sample from this share of the probability"),
    option("--seed", type=int, metavar="N", help="for repeatable sampling"),
    option("--stop", action="append", metavar="TEXT", help="stop before this text; repeatable"),
    option("--reasoning-effort", metavar="LEVEL", help="such as none, low, medium or high"),
    option("--timeout", type=seconds, metavar="SECONDS", help="for the whole call"),
    TAGS,
)


@commands.add(
    NAME,
    option("prompt", nargs="*", metavar="PROMPT", help="follows any standard input"),
    option(
        "--attach",
        type=existing_file,
        action="append",
        metavar="FILE",
        help="an image, sound, video or PDF; repeatable",
    ),
    option("--schema", type=existing_file, metavar="FILE", help="print JSON that fits this JSON Schema"),
    *_CALL_OPTIONS,
    flag("--trace", help="print the HTTP exchanges to standard error, without secrets"),
    flag("--dry-run", help="print the request, and do not send it"),
    flag("--verbose", "-v", help="log the real model, tokens and time"),
    flag("--json", dest="as_json", help="print the whole response as JSON, without streaming"),
    *CATALOG,
)
def ask(
    name: str,
    prompt: list[str],
    system: str | None,
    attach: list[Path] | None,
    schema: Path | None,
    timeout: float | None,
    tags: list[tuple[str, str]] | None,
    trace: bool,
    dry_run: bool,
    verbose: bool,
    as_json: bool,
    catalog: Path | None,
    env: str | None,
    **settings: Any,
) -> None:
    """Ask a model, and stream its answer."""
    from modelbay._registry import load

    from ._ask import answer, log_calls, output_from, request_from

    output = output_from(schema) if schema else None
    request = request_from(name, " ".join(prompt), system, attach or (), **settings).replace(output=output)
    options = {"timeout": timeout, "tags": dict(tags or ())}
    if verbose:
        log_calls()
    with load(catalog, env=env) as registry:
        llm = registry.get(name)
        if not (trace or dry_run):
            answer(llm, request, options, as_json=as_json)
            return

        from ._exchanges import OnlyHttp, not_sent, traced

        with not_sent() if dry_run else traced():
            answer(OnlyHttp(llm) if dry_run else llm, request, options, as_json=as_json)


@commands.add(
    NAME,
    option("--file", type=Path, metavar="FILE", help="resume the conversation in it, if any, and save each turn"),
    *_CALL_OPTIONS,
    *CATALOG,
)
def chat(
    name: str,
    file: Path | None,
    system: str | None,
    timeout: float | None,
    tags: list[tuple[str, str]] | None,
    catalog: Path | None,
    env: str | None,
    **settings: Any,
) -> None:
    """Hold a conversation."""
    from modelbay._registry import load

    from ._ask import checked_settings
    from ._chat import Chat

    checked_settings(settings)
    with load(catalog, env=env) as registry:
        Chat(registry, name, system, file, {"timeout": timeout, "tags": dict(tags or ()), **settings}).run()


@commands.add(
    option("files", type=Path, nargs="+", metavar="FILE", help="usage logs, plain or .gz; - is standard input"),
    option(
        "--by",
        default="name,model",
        metavar="KEYS",
        help="any of name, provider, model, owner, tenant, tag:NAME (default: name,model)",
    ),
    option("--since", type=moment, metavar="DATE", help="only calls from this day or time on, in UTC"),
    option("--before", type=moment, metavar="DATE", help="only calls before this day or time"),
    JSON,
    flag("--csv", dest="as_csv", help="print CSV that is safe to open in a spreadsheet"),
    option("--html", type=html_file, nargs="?", const="-", metavar="FILE", help="write one page, or else print it"),
)
def usage(
    files: list[Path],
    by: str,
    since: datetime | None,
    before: datetime | None,
    as_json: bool,
    as_csv: bool,
    html: str | None,
) -> None:
    """Sum up calls, tokens and cost from usage logs."""
    from ._usage import Summary

    if as_json + as_csv + bool(html) > 1:
        raise WrongUsageError("choose one of --json, --csv and --html")
    summary = Summary(files, by, since, before, over_time=bool(html))
    if html:
        summary.write_page(html)
    elif as_json:
        summary.show_json()
    elif as_csv:
        summary.show_csv()
    else:
        summary.show_table()
